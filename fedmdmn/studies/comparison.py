"""Methods by seeds by targets: which runs to make, and what they showed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fedmdmn.errors import UserError, listing
from fedmdmn.methods import method_class
from fedmdmn.reports.words import CALIBRATION
from fedmdmn.results.comparison import Comparison, Standing, counted_targets
from fedmdmn.results.record import FORMAT
from fedmdmn.runs.resolve import ScenarioLike
from fedmdmn.studies import comparison_tables, grid
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.layouts import Layout, layout_notes, layouts_of
from fedmdmn.studies.ranking import BASELINE, LINEAR, standings
from fedmdmn.studies.rows import Row, rows_of
from fedmdmn.studies.statistics import DIGITS, mean, score_for
from fedmdmn.studies.trials import Template, Templates, Trial, check_size
from fedmdmn.tasks.task import Score, Task, task_of
from fedmdmn.values import Json


@dataclass(frozen=True)
class Candidate:
    """One point of the grid for one method and target, with its run for each seed."""

    point: dict[str, Any]
    trials: list[Trial]


Chosen = Mapping[str, Mapping[str, Candidate]]
"""By row, then by target."""
Standings = dict[str, Standing]


def _halved(template: Template, layout: Layout) -> bool:
    """Whether, beside the oracle, half of a target's rows must be held out for every method."""
    held_out = template.resolved.scenario.train.holdout
    return not held_out and not {*layout.targets} <= {*template.inventory.with_tests}


def _candidate(
    template: Template, row: Row, point: Json, layout: Layout, seeds: list[int], oracle: bool
) -> Candidate:
    train = template.resolved.scenario.train
    if oracle and _halved(template, layout):
        train = train.model_copy(update={"holdout": 0.5})
    detail = grid.described(row.variant | point)
    return Candidate(
        point,
        [template.trial(layout.targets, layout.sources, s, detail, train=train) for s in seeds],
    )


def _chosen(candidates: list[Candidate], target: str, rule: grid.Rule, batch: Batch) -> Candidate:
    """The first of greatest merit. One with a failed run is chosen last."""

    def merit(candidate: Candidate) -> float:
        merits = [rule(result, target) for result in batch.runs(candidate.trials)]
        value = mean(merits) if len(merits) == len(candidate.trials) else None
        return -np.inf if value is None else round(value, DIGITS)

    best = max(candidates, key=merit)
    if len(candidates) > 1 and merit(best) == -np.inf and all(map(batch.results.get, best.trials)):
        raise UserError(
            "--select: no source has a validation score to choose by. Give the sources more rows "
            "or recordings, or set data.split: time for recordings."
        )
    return best


def _standings(chosen: Chosen, score: Score, batch: Batch, unranked: Collection[str]) -> Standings:
    tables = {}
    for target in chosen[BASELINE]:
        trials = [trial for by in chosen.values() for trial in by[target].trials]
        tables[target] = np.split(batch.table(trials, target, score.name), len(chosen))
    by_row = {label: [own[i] for own in tables.values()] for i, label in enumerate(chosen)}
    return standings(by_row, list(tables), score.sign, unranked)


def _methods(rows: Mapping[str, Row], chosen: Chosen, score: Score, batch: Batch) -> Standings:
    references = {label: method_class(row.method).reference for label, row in rows.items()}
    entries = _standings(chosen, score, batch, [label for label, why in references.items() if why])
    for label, entry in entries.items():
        trials = dict.fromkeys(trial for c in chosen[label].values() for trial in c.trials)
        results = batch.runs(trials)
        for target, own in chosen[label].items():
            cell = entry.targets[target]
            cell.chosen, cell.runs = own.point, [trial.folder for trial in own.trials]
        entry.method, entry.variant = rows[label].method, rows[label].variant
        entry.reference = references[label]
        entry.unguarded = any(w.kind == "unguarded" for r in results for w in r.warnings)
        entry.seconds = mean([sum(result.seconds.values()) for result in results])
        entry.bytes = mean([sum(sum(s.values()) for s in r.sent.values()) for r in results])
        entry.chose = dict(Counter(r.chosen.method for r in results if r.chosen).most_common())
    return entries


def _add_calibration(entries: Standings, chosen: Chosen, task: Task, batch: Batch) -> None:
    """Over the targets that count for the leading score, so that all columns are of the same."""
    counted = counted_targets(entries)
    for score in (score for score in task.scores if score.name in CALIBRATION):
        for label, own in _standings(chosen, score, batch, ()).items():
            for target, cell in own.targets.items():
                entries[label].targets[target].add_score(score.name, cell.mean)
            means = np.array([own.targets[target].mean for target in counted], dtype=float)
            entries[label].add_score(score.name, mean(means))


def _notes(
    template: Template, layouts: Mapping[str, Layout], oracle: bool, methods: Standings
) -> Iterator[str]:
    scenario, inventory = template.resolved.scenario, template.inventory
    distinct = list(dict.fromkeys(layouts.values()))
    yield from layout_notes(template, distinct)
    if unscored := [t for layout in distinct for t in layout.targets if t not in layouts]:
        yield f"Adapted to but not scored, for lack of labels: {listing(unscored)}."
    if oracle and any(_halved(template, layout) for layout in distinct):
        yield (
            "Because a reference trains on the target's labels, every method adapts to one half "
            "of a target with no test split and is scored on the other (train.holdout: 0.5)."
        )
    elif not scenario.train.holdout and not {*layouts} <= {*inventory.with_tests}:
        yield "A target with no test split is scored on the rows it adapted to, without labels."
    counted = counted_targets(methods)
    blank = [target for target in layouts if target not in counted]
    if blank:
        yield f"Not counted, since the score is not defined there: {listing(blank)}."
    if LINEAR not in {entry.method for entry in methods.values()}:
        yield f"On inputs this large {LINEAR} is slow. For that baseline, add it to --methods."
    for method, entry in methods.items():
        if entry.chose:
            runs = listing(f"{name} in {count}" for name, count in entry.chose.items())
            yield f"{method} chose {runs} of its {sum(entry.chose.values())} runs."
        if entry.reference:
            yield f"{method} is a reference, and is not ranked: {entry.reference}."
        if entry.unguarded:
            yield f"{method} is unguarded: nothing undoes its adapting where that goes wrong."
        if entry.mean is None and counted:
            yield f"{method} has no mean or rank: a run failed, or its score is undefined."


def _against_trivial(chosen: Chosen, score: Score, batch: Batch) -> Iterator[str]:
    """A method can rank first and still be of no use."""
    for method, by in chosen.items():
        pairs = [
            (own, batch.results[trial].targets[target].trivial[score.name])
            for target, candidate in by.items()
            for trial in candidate.trials
            if np.isfinite(own := batch.score(trial, target, score.name))
        ]
        if pairs:
            ours, trivial = np.array(pairs, dtype=float).mean(axis=0)
            if score.sign * round(ours - trivial, DIGITS) <= 0:
                yield (
                    f"On average {method} ({ours:.3f}) does no better than the trivial predictor "
                    f"({trivial:.3f}), which gives every row the same answer."
                )


def compare(
    source: ScenarioLike,
    out: Path | None,
    *,
    methods: Sequence[str] | None,
    seeds: int,
    targets: Sequence[str] | None,
    score: str | None,
    values: grid.Grid,
    vary: grid.Grid,
    select: str,
    overrides: Mapping[str, Any] | None,
    engine: str,
    progress: bool,
    report: bool,
) -> Json:
    named = [methods] if isinstance(methods, str) else list(methods or ())
    for method in named:
        method_class(method, "--methods")
    templates, rule = Templates(source, overrides, named), grid.rule_named(select)
    name, numbers = templates.base.name, templates.seeds(seeds)
    batch = Batch(
        out or Path("runs", f"{name}-compare"), "comparison", templates.base, engine, progress
    )
    asked = named or [templates.base.scenario.method]
    baseline = templates.get(BASELINE)
    rows = rows_of(asked, templates.linear(), values, vary)
    task = task_of(baseline.inventory.labels)
    scored, distinct = score_for(task, score), layouts_of(baseline, targets)
    layouts = {t: by for by in distinct for t in by.targets if t in baseline.inventory.scorable}
    if not layouts:
        raise UserError(
            "targets: none has labels, so there is nothing to compare. Add --targets all to leave "
            "each labelled site out in turn."
        )
    oracle = any(method_class(method).sees_target_labels for method in asked)
    check_size(sum(len(row.points) for row in rows.values()) * len(distinct) * seeds)

    candidates: dict[tuple[str, Layout], list[Candidate]] = {}
    for label, row in rows.items():
        for point in row.points:
            settings = row.variant | point
            choosing = {"options.linear.every_row": False} if len(row.points) > 1 else {}
            template = templates.get(row.method, choosing | settings)
            if template.resolved.sites != baseline.resolved.sites:
                raise UserError(f"{grid.described(settings)}: this may not change the sites.")
            if len(row.points) > 1:
                grid.check_rule(select, template)
            for layout in distinct:
                candidate = _candidate(template, row, point, layout, numbers, oracle)
                candidates.setdefault((label, layout), []).append(candidate)
    batch.complete(c.trials[i] for i in range(seeds) for own in candidates.values() for c in own)

    chosen = {
        label: {t: _chosen(candidates[label, by], t, rule, batch) for t, by in layouts.items()}
        for label in rows
    }
    entries = _methods(rows, chosen, scored, batch)
    _add_calibration(entries, chosen, task, batch)
    asked_first = sorted(rows, key=lambda label: rows[label].method not in asked)
    summary = Comparison(
        format=FORMAT,
        version=version("fedmdmn"),
        name=name,
        task=baseline.inventory.task,
        score=scored.name,
        higher_is_better=scored.sign > 0,
        baseline=BASELINE,
        seeds=numbers,
        targets=list(layouts),
        paired_by="target" if len(counted_targets(entries)) > 1 else "seed",
        grid={key: list(listed) for key, listed in values.items()},
        resampled=True,
        select=select if values else None,
        methods=entries,
        generated=baseline.inventory.generated,
        notes=[
            *_notes(baseline, layouts, oracle, entries),
            *_against_trivial(chosen, scored, batch),
        ],
        failed=batch.failed(),
        representative_run=batch.first_finished(
            t for label in asked_first for c in chosen[label].values() for t in c.trials
        ),
    )
    return batch.conclude(summary, comparison_tables.write, report)
