"""A saved comparison as tables, and their files: CSV, Markdown and LaTeX."""

from fedmdmn.errors import listing
from fedmdmn.folders import Folder
from fedmdmn.predictions import write_csv
from fedmdmn.reports.words import CALIBRATED, CALIBRATION, how_chosen
from fedmdmn.results.comparison import Cell, Comparison, Standing, counted_targets
from fedmdmn.studies import markup
from fedmdmn.studies.grid import described
from fedmdmn.studies.markup import Table, figure, span
from fedmdmn.tasks import score_named

_COLUMNS = ["mean", "spread", "difference", "95% interval", *CALIBRATION.values()]
_ORACLE = "oracle (ref.)"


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


def _megabytes(count: float | None) -> str:
    return "" if count is None else figure(count / 1e6, 1 if count >= 1e6 else 3)


def _oracle(cell: Cell) -> tuple[float | None, str]:
    return (cell.oracle.mean, described(cell.oracle.chosen)) if cell.oracle else (None, "")


def by_method(comparison: Comparison) -> Table:
    table = [["method", *_COLUMNS, "worse", "rank", _ORACLE, "seconds", "MB up", "MB down"]]
    for method, entry in comparison.methods.items():
        counted = sum(target.mean is not None for target in entry.targets.values())
        table.append(
            [
                _label(method, entry),
                *_cells(entry, comparison.score),
                "" if entry.worse is None else f"{entry.worse}/{counted}",
                figure(entry.rank, 2),
                figure(entry.oracle.mean) if entry.oracle else "",
                figure(entry.seconds, 1),
                *map(_megabytes, (entry.bytes_up, entry.bytes_down)),
            ]
        )
    return table


def by_target(comparison: Comparison) -> Table:
    table = [["target", "method", *_COLUMNS, "chosen", _ORACLE, "oracle chose"]]
    for target in comparison.targets:
        for method, entry in comparison.methods.items():
            own = entry.targets[target]
            best, point = _oracle(own)
            chosen = [described(own.chosen), figure(best), point]
            table.append([target, _label(method, entry), *_cells(own, comparison.score), *chosen])
    return table


def by_labels(comparison: Comparison) -> Table:
    lines = {m: own.label_curve for m, own in comparison.methods.items() if own.label_curve}
    rows = [
        [str(points[0].labels), *(figure(point.mean) for point in points)]
        for points in zip(*lines.values(), strict=True)
    ]
    return [["target labels", *lines], *rows] if rows else []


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
    lines += how_chosen(comparison)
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
    totals += [*beside, "bytes_up", "bytes_down"]
    write_csv(
        folder.file("comparison.csv"),
        [["method", "score", *shared, *totals, "oracle"]]
        + [
            [m, score, *_numbers(e), *map(dict(e).get, totals), e.oracle and e.oracle.mean]
            for m, e in methods.items()
        ],
    )
    write_csv(
        folder.file("targets.csv"),
        [["method", "target", "score", *shared, "chosen", *beside, "oracle", "oracle_chosen"]]
        + [
            [
                method,
                target,
                score,
                *_numbers(own),
                described(own.chosen),
                *map(own.scores.get, beside),
                *_oracle(own),
            ]
            for method, entry in methods.items()
            for target, own in entry.targets.items()
        ],
    )
    along = ["round", "bytes", "labels", "mean", "spread"]
    if points := [
        [method, score, *map(point.plain().get, along)]
        for method, entry in methods.items()
        for point in (*entry.round_curve, *entry.label_curve)
    ]:
        write_csv(folder.file("curves.csv"), [["method", "score", *along], *points])
    tables = filter(None, (by_method(comparison), by_target(comparison), by_labels(comparison)))
    markup.write(folder, "comparison", [caption(comparison), *tables, *remarks(comparison)])
