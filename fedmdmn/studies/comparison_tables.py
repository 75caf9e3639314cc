"""A saved comparison as tables, and their files: CSV, Markdown and LaTeX."""

from fedmdmn.errors import listing
from fedmdmn.folders import Folder
from fedmdmn.predictions import write_csv
from fedmdmn.reports.words import CALIBRATED, CALIBRATION
from fedmdmn.results.comparison import Cell, Comparison, Standing, counted_targets
from fedmdmn.studies import markup
from fedmdmn.studies.grid import described
from fedmdmn.studies.markup import Table, figure, span
from fedmdmn.tasks import score_named

_COLUMNS = ["mean", "spread", "difference", "95% interval", *CALIBRATION.values()]


def _cells(entry: Standing | Cell, score: str) -> list[str]:
    beside = {key: None if key == score else entry.scores.get(key) for key in CALIBRATION}
    return [
        figure(entry.mean) or "not defined",
        figure(entry.spread),
        figure(entry.difference, signed=True),
        span(entry.interval),
        *(figure(value, 3 if key == "brier" else 2) for key, value in beside.items()),
    ]


def _label(method: str, entry: Standing) -> str:
    return method + " (ref.)" * bool(entry.reference) + " (unguarded)" * entry.unguarded


def by_method(comparison: Comparison) -> Table:
    table = [["method", *_COLUMNS, "worse", "rank", "seconds", "MB"]]
    for method, entry in comparison.methods.items():
        counted = sum(target.mean is not None for target in entry.targets.values())
        table.append(
            [
                _label(method, entry),
                *_cells(entry, comparison.score),
                "" if entry.worse is None else f"{entry.worse}/{counted}",
                figure(entry.rank, 2),
                figure(entry.seconds, 1),
                figure(entry.bytes and entry.bytes / 1e6, 1),
            ]
        )
    return table


def by_target(comparison: Comparison) -> Table:
    tuned = bool(comparison.grid)
    table = [["target", "method", *_COLUMNS, *["chosen"] * tuned]]
    for target in comparison.targets:
        for method, entry in comparison.methods.items():
            own = entry.targets[target]
            chosen = [described(own.chosen)] * tuned
            table.append([target, _label(method, entry), *_cells(own, comparison.score), *chosen])
    return table


def caption(comparison: Comparison) -> str:
    targets = counted_targets(comparison.methods) or comparison.targets
    seeds = len(comparison.seeds)
    where = f"{len(targets)} targets" if len(targets) > 1 else targets[0]
    return (
        f"Score: {score_named(comparison.score).brief}"
        f"{'' if comparison.higher_is_better else ' (lower is better)'} at {where}, over "
        f"{seeds} seed{'s' * (seeds > 1)}. Differences are from {comparison.baseline}, paired "
        f"by {comparison.paired_by}."
    )


def remarks(comparison: Comparison) -> list[str]:
    lines = list(comparison.notes)
    if "brier" in comparison.methods[comparison.baseline].scores:
        lines.append(CALIBRATED)
    if comparison.select:
        lines.append(f"Settings were chosen by {comparison.select}, with no target label.")
    if comparison.generated:
        lines.append(f"Generated data: {listing(comparison.generated, 6)}.")
    return lines


def _numbers(entry: Standing | Cell) -> list[float | None]:
    return [entry.mean, entry.spread, entry.difference, *(entry.interval or (None, None))]


def write(folder: Folder, comparison: Comparison) -> None:
    methods, score = comparison.methods, comparison.score
    shared, totals = ["mean", "spread", "difference", "low", "high"], ["worse", "rank"]
    totals += ["seconds", "bytes", "reference"]
    beside = [key for key in CALIBRATION if key in methods[comparison.baseline].scores]
    totals += beside
    write_csv(
        folder.file("comparison.csv"),
        [["method", "score", *shared, *totals]]
        + [[m, score, *_numbers(e), *map(dict(e).get, totals)] for m, e in methods.items()],
    )
    write_csv(
        folder.file("targets.csv"),
        [["method", "target", "score", *shared, "chosen", *beside]]
        + [
            [
                method,
                target,
                score,
                *_numbers(own),
                described(own.chosen),
                *map(own.scores.get, beside),
            ]
            for method, entry in methods.items()
            for target, own in entry.targets.items()
        ],
    )
    tables = by_method(comparison), by_target(comparison)
    markup.write(folder, "comparison", [caption(comparison), *tables, *remarks(comparison)])
