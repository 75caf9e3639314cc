"""A saved study as tables, and their files: CSV, Markdown and LaTeX."""

from collections.abc import Iterator
from typing import Any

from fedmdmn.errors import listing
from fedmdmn.folders import Folder
from fedmdmn.predictions import write_csv
from fedmdmn.reports.words import DOSES, LABEL_SHIFT, VERDICTS, correlated, counted, factor
from fedmdmn.results.study import (
    Agreement,
    EffectKey,
    Estimate,
    ShiftPoint,
    StudiedSource,
    StudiedTarget,
    Study,
)
from fedmdmn.studies import markup
from fedmdmn.studies.markup import Table, figure, span
from fedmdmn.studies.paired import verdict
from fedmdmn.studies.signals import SUSPECT
from fedmdmn.tasks import score_named

Captioned = tuple[str, Table]
_TESTED = ("p", "smallest_visible")
_HEADINGS = {
    "effects": [
        *("target", "source", "effect", "low", "high", "verdict"),
        *("shapley", "shapley_low", "shapley_high", *SUSPECT, *_TESTED),
        *("brier_effect", "brier_low", "brier_high", "brier_verdict"),
    ],
    "agreement": ["target", "signal", *Agreement.model_fields],
    "transfer": ["source", "target", "score", "low", "high", "distance"],
    "dose": ["target", "site", "kind", "strength", "score", "low", "high"],
    "dose_curves": [
        *("target", "site", "kind", "varies", "method", "dose", "score", "low", "high"),
        *("harm", "harm_low", "harm_high"),
    ],
    "label_shift": [
        *("target", "factor", "rows", "event_share", "measure", "method", "score", "low", "high"),
        *("gain", "gain_low", "gain_high"),
    ],
    "nearest": ["target", "sources", "added", "score", "low", "high"],
}


def _mean(estimate: Estimate | None, signed: bool = False) -> str:
    return figure(estimate.mean, signed=signed) if estimate else ""


def _worst_first(entry: StudiedTarget) -> list[tuple[str, StudiedSource]]:
    return sorted(entry.sources.items(), key=lambda pair: e.mean if (e := pair[1].effect) else 0)


def _effects(entry: StudiedTarget, key: EffectKey) -> Table:
    table = [["source", "effect", "95% interval", "verdict", "smallest visible"]]
    for site, own in _worst_first(entry):
        found, judged = own.judged(key)
        if found:
            word = VERDICTS[judged] if judged else ""
            cells = [span(found.interval), word, figure(found.smallest_visible)]
            table.append([site, _mean(found, signed=True), *cells])
    return table


def _starred(source: StudiedSource | None, key: EffectKey) -> str:
    found, judged = source.judged(key) if source else (None, None)
    return _mean(found, signed=True) + "*" * (judged in ("helpful", "harmful"))


def _shifted(points: list[ShiftPoint], key: str) -> Table:
    table = [["factor", "rows", "share of events", *points[0].scores[key]]]
    for point in points:
        cells = [
            _mean(own.score) + "*" * bool(own.gain and verdict(own.gain) != "unclear")
            for own in point.scores[key].values()
        ]
        facts = factor(point.factor), figure(point.rows, 0), figure(point.event_share, 2)
        table.append([*facts, *cells])
    if all(point.event_share is None for point in points):
        return [row[:2] + row[3:] for row in table]
    return table


def of_target(study: Study, target: str) -> Iterator[Captioned]:
    entry, score = study.targets[target], score_named(study.score).brief
    yield (
        f"{target}: {score} {_mean(entry.score)} with every source, by {study.method}. An "
        "effect above zero means that the source helps.",
        _effects(entry, "effect"),
    )
    yield f"{target}: calibration, as the fall in the Brier score.", _effects(entry, "brier_effect")
    yield f"{target}: Shapley values.", _effects(entry, "shapley")
    told = [
        [site, *(figure(own.signals[signal], 2) for signal in SUSPECT)]
        for site, own in _worst_first(entry)
    ]
    yield (
        f"{target}: signals that use none of its labels, from {study.signal_method}.",
        [["source", "likeness", "distance", "error", "conflict", "trained weight"], *told],
    )
    agreement = [["signal", "Spearman with harm", "AUC, harmful", "AUC, planted"]]
    for signal, agreed in entry.agreement.items():
        if any(cells := [figure(measure, 2) for measure in agreed.measures]):
            agreement.append([signal.replace("matching", "likeness").replace("_", " "), *cells])
    yield f"{target}: how well each signal picked out harm.", agreement
    steps = enumerate(entry.nearest or (), 1)
    nearest = [[str(count), step.added, _mean(step.score)] for count, step in steps]
    yield f"{target}: sources added, nearest first.", [["sources", "added", score], *nearest]
    for harm in entry.dose or ():
        for dose, curves in harm.curves.items():
            rows = [
                [f"{points[0].dose:g}", *(_mean(point.score) for point in points)]
                for points in zip(*curves.values(), strict=True)
            ]
            caption = f"{target}: {score} against {DOSES[dose].format(**dict(harm))}."
            yield caption, [[dose, *curves], *rows]
    for key in entry.label_shift[0].scores if entry.label_shift else ():
        yield (
            f"{target}: {score_named(key).brief} under label shift. A star marks a method whose "
            f"difference from {study.method} has a 95% interval that excludes zero.",
            _shifted(entry.label_shift or [], key),
        )


def matrices(study: Study) -> Iterator[Captioned]:
    """Sources by targets."""
    score = score_named(study.score).brief
    scored = {target: entry.sources for target, entry in study.targets.items() if entry.score}
    kinds: dict[EffectKey, str] = {"effect": score, "brier_effect": "the Brier score"}
    for key, words in kinds.items() if len(scored) > 1 else ():
        rows = []
        for site in study.sources:
            cells = [_starred(sources.get(site), key) for sources in scored.values()]
            rows += [[site, *cells]] * any(cells)
        caption = f"Each source's effect on {words} at each target. Above zero it helps."
        yield f"{caption} A star marks a verdict.", [["source", *scored], *rows]
    if matrix := study.transfer:
        sites = list(dict.fromkeys([*matrix, *(site for row in matrix.values() for site in row)]))
        rows = [[source, *(_mean(row.get(s)) for s in sites)] for source, row in matrix.items()]
        yield f"Each source alone: its {score} at every other site.", [["source", *sites], *rows]


def remarks(study: Study) -> Iterator[str]:
    if any(entry.score and entry.score.interval for entry in study.targets.values()):
        yield (
            f"Intervals allow for {counted(len(study.seeds), 'seed')} and for the target's "
            f"rows, and hold together for all {counted(study.family or 0, 'effect')}. An effect of "
            "the smallest visible size would get a verdict four times in five."
        )
    if any(entry.label_shift for entry in study.targets.values()):
        yield LABEL_SHIFT
    yield from map(" ".join, correlated(study))
    yield from study.notes
    if study.generated:
        yield f"Generated data: {listing(study.generated, 6)}."


def _numbers(estimate: Estimate | None) -> list[float | None]:
    return [estimate.mean, *(estimate.interval or (None, None))] if estimate else [None] * 3


def _lines(study: Study) -> Iterator[tuple[str, list[Any]]]:
    """Each with the name of its CSV file."""
    for target, entry in study.targets.items():
        for source, own in entry.sources.items():
            cells: list[Any] = [*_numbers(own.effect), own.verdict, *_numbers(own.shapley)]
            cells += [*map(own.signals.get, SUSPECT), *map(dict(own.effect or ()).get, _TESTED)]
            cells += [*_numbers(own.brier_effect), own.brier_verdict]
            yield "effects", [target, source, *cells]
        for signal, agreed in entry.agreement.items():
            yield "agreement", [target, signal, *agreed.measures]
        for harm in entry.dose or ():
            where = [target, harm.site, harm.kind]
            for point in harm.points:
                yield "dose", [*where, point.strength, *_numbers(point.score)]
            for dose, curves in harm.curves.items():
                for method, point in ((m, p) for m, points in curves.items() for p in points):
                    cells = [*_numbers(point.score), *_numbers(point.harm)]
                    yield "dose_curves", [*where, dose, method, point.dose, *cells]
        for shift in entry.label_shift or ():
            at = [target, shift.factor, shift.rows, shift.event_share]
            for key, by_method in shift.scores.items():
                for method, found in by_method.items():
                    cells = [*_numbers(found.score), *_numbers(found.gain)]
                    yield "label_shift", [*at, key, method, *cells]
        for count, step in enumerate(entry.nearest or (), 1):
            yield "nearest", [target, count, step.added, *_numbers(step.score)]
    for source, scores in (study.transfer or {}).items():
        far = study.distances.get(source, {})
        for site, score in scores.items():
            yield "transfer", [source, site, *_numbers(score), far.get(site)]


def write(folder: Folder, study: Study) -> None:
    rows: dict[str, list[list[Any]]] = {}
    for name, line in _lines(study):
        rows.setdefault(name, [_HEADINGS[name]]).append(line)
    for name, lines in rows.items():
        write_csv(folder.file(f"{name}.csv"), lines)
    tables = [*matrices(study), *(t for name in study.targets for t in of_target(study, name))]
    parts = [part for caption, table in tables if table[1:] for part in (caption, table)]
    markup.write(folder, "study", [*parts, *remarks(study)])
