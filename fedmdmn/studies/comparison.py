"""Methods by seeds by targets: which runs to make, and what they showed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedmdmn.errors import UserError, suggestion
from fedmdmn.forecast.auto import BLEND, Auto
from fedmdmn.methods import method_class
from fedmdmn.reports.words import CALIBRATION
from fedmdmn.results.comparison import Comparison, OracleChoice, Standing, counted_targets
from fedmdmn.results.record import FORMAT
from fedmdmn.runs.resolve import ScenarioLike
from fedmdmn.studies import comparison_notes, comparison_tables, curves, grid, selection
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.comparison_notes import Chosen
from fedmdmn.studies.experiments import Bench
from fedmdmn.studies.layouts import Layout, layouts_of
from fedmdmn.studies.ranking import standings
from fedmdmn.studies.rows import Row, method_in, rows_of
from fedmdmn.studies.selection import ORACLE, REHEARSAL, SOURCE_VALIDATION, Candidate
from fedmdmn.studies.statistics import mean, score_for
from fedmdmn.studies.trials import Probes, Template, Templates, Trial, check_size
from fedmdmn.tasks.task import Score, Task, task_of
from fedmdmn.values import Json

Standings = dict[str, Standing]
_UNSEEN = {"adaptation": False, "generalisation": True, "generalization": True}


def probes_for(setting: str, curves: bool, target_labels: ArrayLike | None) -> Probes:
    """A curve over labels always begins with none."""
    if setting not in _UNSEEN:
        mend = suggestion(setting, list(_UNSEEN)[:2], "Settings")
        raise UserError(f'--setting: "{setting}" is unknown. {mend}')
    given = [] if target_labels is None else np.ravel(target_labels).tolist()
    if not all(str(count).isdecimal() for count in given):
        raise UserError("--target-labels: list whole numbers of labels, such as 10,20,50.")
    counts = sorted({0, *map(int, given)}) if given else []
    return Probes(curves, tuple(counts), _UNSEEN[setting])


def _uses_target_labels(template: Template) -> bool:
    scenario = template.resolved.scenario
    method = method_class(BLEND if scenario.method == Auto.name else scenario.method)
    return method.sees_target_labels or bool(method.labels_asked(scenario))


def _require_suited(template: Template, probes: Probes, select: str | None) -> None:
    scenario = template.resolved.scenario
    method = method_class(scenario.method)
    if scenario.privacy.epsilon and (probes != Probes() or select == REHEARSAL):
        raise UserError(
            "privacy.epsilon: curves, rehearsals and unseen targets need scores that its budget "
            "does not cover. Remove that key."
        )
    needs_one = (method.adapts and method.needs_a_target) or _uses_target_labels(template)
    if probes.unseen and needs_one:
        hint = " If it can train without one, set `adapts = False` in its class."
        raise UserError(
            f"--setting: {scenario.method} learns from the target, which under generalisation is "
            f"absent. Use fedavg, mdmn, linear or auto.{hint * (':' in scenario.method)}"
        )
    if select:
        selection.require_suited(select, template, probes)


@dataclass
class _Bracket:
    """Every row's candidates at every layout, and what their runs showed."""

    rows: Mapping[str, Row]
    layouts: Mapping[str, Layout]
    """By the targets that can be scored."""
    seeds: list[int]
    score: Score
    select: str
    probes: Probes
    batch: Batch
    candidates: dict[tuple[str, Layout], list[Candidate]] = field(default_factory=dict)

    def enter(self, label: str, point: Json, template: Template, layout: Layout) -> None:
        row = self.rows[label]
        detail = grid.described(row.variant | point)
        trials = (template.trial(layout.targets, layout.sources, s, detail) for s in self.seeds)
        candidate = Candidate(point, [trial.probed(self.probes) for trial in trials])
        if self.select == REHEARSAL and len(row.points) > 1:
            bench = Bench(template, layout, self.seeds, self.score, self.batch, layout.sources)
            candidate = replace(candidate, rehearsals=selection.rehearsals(bench, self.probes))
        self.candidates.setdefault((label, layout), []).append(candidate)

    def __iter__(self) -> Iterator[Trial]:
        """Seed by seed, and then the rehearsals."""
        every = [candidate for own in self.candidates.values() for candidate in own]
        yield from (each.trials[i] for i in range(len(self.seeds)) for each in every)
        yield from (trial for each in every for trial in each.rehearsals)

    def chosen(self, rule: str) -> Chosen:
        return {
            label: {
                t: selection.chosen(rule, self.candidates[label, by], t, self.score, self.batch)
                for t, by in self.layouts.items()
            }
            for label in self.rows
        }

    def standings(self, chosen: Chosen, score: Score, unranked: Collection[str] = ()) -> Standings:
        tables = {}
        for target in self.layouts:
            trials = [trial for by in chosen.values() for trial in by[target].trials]
            tables[target] = np.split(self.batch.table(trials, target, score.name), len(chosen))
        by_row = {label: [own[i] for own in tables.values()] for i, label in enumerate(chosen)}
        return standings(by_row, list(tables), score.sign, unranked, baseline=next(iter(chosen)))

    def entries(self, chosen: Chosen, task: Task) -> Standings:
        facts = {label: self._facts(self.rows[label], own) for label, own in chosen.items()}
        references = [label for label, own in facts.items() if own["reference"]]
        ranked = self.standings(chosen, self.score, references)
        entries = {label: entry.model_copy(update=facts[label]) for label, entry in ranked.items()}
        for label, entry in entries.items():
            for target, own in chosen[label].items():
                cell = entry.targets[target]
                cell.chosen, cell.runs = own.point, [trial.folder for trial in own.trials]
        self._add_oracle(entries)
        self._add_calibration(entries, chosen, task)
        return entries

    def _facts(self, row: Row, chosen: Mapping[str, Candidate]) -> Json:
        """What a row's runs say of it, beside their scores."""
        results = self.batch.runs(dict.fromkeys(t for own in chosen.values() for t in own.trials))
        uses = list(dict.fromkeys(use for result in results for use in result.uses))
        unfair = {
            "it was given some of the targets' labels": "target labels" in uses,
            "the targets' labels chose its settings": self.select == ORACLE and len(row.points) > 1,
            "it needs every source in every step, and so ignores participation": row.everyone,
        }
        traffic = [result.traffic for result in results if result.traffic]
        facts: Json = {
            "method": row.method,
            "variant": row.variant,
            "reference": method_class(row.method).reference
            or next((why for why, so in unfair.items() if so), None),
            "uses": uses,
            "unguarded": any(w.kind == "unguarded" for r in results for w in r.warnings),
            "seconds": mean([sum(result.seconds.values()) for result in results]),
            "bytes": mean([each.up + each.down for each in traffic]),
            "bytes_up": mean([each.up for each in traffic]),
            "bytes_down": mean([each.down for each in traffic]),
            "chose": dict(Counter(r.chosen.method for r in results if r.chosen).most_common()),
        }
        runs = {target: self.batch.runs(own.trials) for target, own in chosen.items()}
        if all(len(own) == len(self.seeds) for own in runs.values()):
            if self.probes.curves:
                facts["round_curve"] = list(curves.by_round(runs, self.score.name))
            if self.probes.labels:
                facts["label_curve"] = list(curves.by_labels(runs, self.score.name))
        return facts

    def _add_oracle(self, entries: Standings) -> None:
        """What each tuned row would have scored, had the targets' labels chosen."""
        best = self.chosen(ORACLE)
        for label, own in self.standings(best, self.score).items():
            if self.select != ORACLE and len(self.rows[label].points) > 1:
                entries[label].oracle = OracleChoice(mean=own.mean)
                for target, cell in own.targets.items():
                    point = best[label][target].point
                    entries[label].targets[target].oracle = OracleChoice(
                        mean=cell.mean, chosen=point
                    )

    def _add_calibration(self, entries: Standings, chosen: Chosen, task: Task) -> None:
        """Over the targets that count for the leading score, so all columns are of the same."""
        counted = counted_targets(entries)
        for score in (score for score in task.scores if score.name in CALIBRATION):
            for label, own in self.standings(chosen, score).items():
                for target, cell in own.targets.items():
                    entries[label].targets[target].add_score(score.name, cell.mean)
                means = np.array([own.targets[target].mean for target in counted], dtype=float)
                entries[label].add_score(score.name, mean(means))


def _template_of(templates: Templates, row: Row, point: Json, select: str) -> Template:
    held_back = len(row.points) > 1 and select == SOURCE_VALIDATION
    choosing: Json = {"options.linear.every_row": False} if held_back else {}
    spared: Json = {"participation": {}} if row.everyone else {}
    template = templates.get(row.method, choosing | spared | row.variant | point)
    if template.resolved.sites != templates.base.sites:
        raise UserError(f"{grid.described(row.variant | point)}: this may not change the sites.")
    return template


def compare(
    source: ScenarioLike,
    out: Path | None,
    *,
    methods: Sequence[str] | None,
    baseline: str,
    seeds: int,
    targets: Sequence[str] | None,
    score: str | None,
    values: grid.Grid,
    vary: grid.Grid,
    select: str,
    probes: Probes,
    overrides: Mapping[str, Any] | None,
    engine: str,
    progress: bool,
    report: bool,
) -> Json:
    named = [methods] if isinstance(methods, str) else list(methods or ())
    for method in named:
        method_class(method, "--methods")
    method_class(method_in(baseline), "--baseline")
    templates = Templates(source, overrides, [*named, method_in(baseline)])
    selection.require_known(select)
    base, numbers = templates.base, templates.seeds(seeds)
    batch = Batch(out or Path("runs", f"{base.name}-compare"), "comparison", base, engine, progress)
    asked, first = named or [base.scenario.method], templates.get(method_in(baseline))
    full = base.scenario.participation.full
    rows = rows_of(baseline, asked, templates.linear(), values, vary, full)
    task, distinct = task_of(first.inventory.labels), layouts_of(first, targets)
    layouts = {t: by for by in distinct for t in by.targets if t in first.inventory.scorable}
    bracket = _Bracket(rows, layouts, numbers, score_for(task, score), select, probes, batch)
    if not layouts:
        raise UserError(
            "targets: none has labels, so there is nothing to compare. Add --targets all to leave "
            "each labelled site out in turn."
        )
    check_size(sum(len(row.points) for row in rows.values()) * len(distinct) * seeds)

    tried = [
        (label, point, _template_of(templates, row, point, select))
        for label, row in rows.items()
        for point in row.points
    ]
    # Labels that anything learns from are not scored, and all rows are scored on the same ones.
    halved = []
    if probes.labels or any(_uses_target_labels(template) for *_, template in tried):
        tested = {*first.inventory.with_tests}
        halved = [
            by for by in distinct if not (base.scenario.train.holdout or {*by.targets} <= tested)
        ]
    for label, point, template in tried:
        _require_suited(template, probes, select if len(rows[label].points) > 1 else None)
        for layout in distinct:
            bracket.enter(label, point, template.halved() if layout in halved else template, layout)
    check_size(len(trials := list(bracket)))
    batch.complete(trials)

    chosen = bracket.chosen(select)
    entries = bracket.entries(chosen, task)
    asked_first = sorted(rows, key=lambda label: rows[label].method not in asked)
    summary = Comparison(
        format=FORMAT,
        version=version("fedmdmn"),
        name=base.name,
        task=first.inventory.task,
        score=bracket.score.name,
        higher_is_better=bracket.score.sign > 0,
        baseline=baseline,
        setting="generalisation" if probes.unseen else "adaptation",
        seeds=numbers,
        targets=list(layouts),
        paired_by="target" if len(counted_targets(entries)) > 1 else "seed",
        grid={key: list(listed) for key, listed in values.items()},
        resampled=True,
        select=select if values else None,
        methods=entries,
        generated=first.inventory.generated,
        notes=[
            *comparison_notes.of_targets(first, layouts, probes, bool(halved)),
            *comparison_notes.of_methods(entries),
            *comparison_notes.against_trivial(chosen, bracket.score, batch),
        ],
        failed=batch.failed(),
        representative_run=batch.first_finished(
            t for label in asked_first for c in chosen[label].values() for t in c.trials
        ),
    )
    return batch.conclude(summary, comparison_tables.write, report)
