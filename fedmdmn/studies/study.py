"""Which source helps and which hurts: measured effects, beside signals that need no label."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from fedmdmn.errors import UserError, listing
from fedmdmn.methods import method_class
from fedmdmn.reports.words import counted
from fedmdmn.results.record import FORMAT
from fedmdmn.results.run import RunResult
from fedmdmn.results.study import Fault, StudiedSource, StudiedTarget, Study
from fedmdmn.runs.resolve import ScenarioLike
from fedmdmn.studies import doses, paired, signals, study_tables
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.experiments import Bench, LeaveOut, Nearest, Shapley, Transfer
from fedmdmn.studies.label_shift import FACTORS, LabelShift
from fedmdmn.studies.layouts import layout_notes, layouts_of
from fedmdmn.studies.ranking import BASELINE
from fedmdmn.studies.statistics import score_for
from fedmdmn.studies.trials import Template, Templates, Trial, check_size
from fedmdmn.tasks import score_named, task_class
from fedmdmn.tasks.task import Score, task_of
from fedmdmn.values import Json

GUARDED = "mdmn-plus"


@dataclass(frozen=True)
class Extras:
    """The experiments asked for, beyond leaving each source out."""

    shapley: int = 0
    transfer: bool = False
    dose: bool = False
    nearest: bool = False
    label_shift: bool = False
    dose_methods: Sequence[str] = ()
    """Those that get curves, over doses or over label shift."""


@dataclass(frozen=True)
class _Design:
    """What all the targets of a study share."""

    extras: Extras
    witness: Template
    """Its runs give the signals."""
    curved: Mapping[str, Template]
    """The methods that get curves."""
    in_turn: Sequence[str]
    scores: Sequence[Score]
    """Those that effects are measured on: the leading one, and perhaps the Brier score."""
    pairs: int
    """Of a labelled target and one of its sources."""

    @property
    def family(self) -> int:
        return self.pairs * len(self.scores)

    def most_runs(self, bench: Bench) -> int:
        count, extras = len(bench.sources), self.extras
        points = extras.dose * len(bench.harm) * (len(doses.STRENGTHS) + len(doses.counts(count)))
        points += extras.label_shift * len(FACTORS)
        a_seed = 2 + count * (1 + extras.nearest) + points * len(self.curved)
        return len(bench.seeds) * a_seed + extras.shapley * count


class _Question:
    """The experiments for one layout of targets and sources."""

    def __init__(self, bench: Bench, design: _Design) -> None:
        self.bench, self.design, extras = bench, design, design.extras
        self.labelled = [t for t in bench.layout.targets if t in bench.template.inventory.scorable]
        witnesses = replace(bench, template=design.witness).runs(bench.sources)
        self.witnesses = [replace(trial, bare=False) for trial in witnesses]
        measured = bool(self.labelled)
        self.leave_out = LeaveOut(bench, design.in_turn) if measured else None
        self.shapley = Shapley(bench, extras.shapley) if extras.shapley and measured else None
        benches = {method: replace(bench, template=own) for method, own in design.curved.items()}
        self.dose = doses.Dose(benches) if extras.dose and measured else None
        self.shift = LabelShift(benches) if extras.label_shift and measured else None
        self.nearest: dict[str, Nearest] = {}

    def __iter__(self) -> Iterator[Trial]:
        experiments = self.leave_out, self.shapley, self.dose, self.shift
        return chain(self.witnesses, *(each or () for each in experiments))

    @property
    def results(self) -> list[RunResult]:
        return self.bench.batch.runs(self.witnesses)

    @property
    def later(self) -> int:
        """The most fits that `by_distance` adds."""
        steps = max(len(self.bench.sources) - 1, 0) * len(self.bench.seeds)
        return self.design.extras.nearest * len(self.labelled) * steps

    def by_distance(self) -> Iterator[Trial]:
        for target in self.labelled if self.design.extras.nearest and self.results else ():
            far = {s: signals.distance(self.results, target, s) or 0 for s in self.bench.sources}
            self.nearest[target] = Nearest(self.bench, target, far)
            yield from self.nearest[target]

    def entry(self, target: str) -> StudiedTarget:
        """A target's part of `study.json`."""
        bench, design, labelled = self.bench, self.design, target in self.labelled
        leave_out, shift = (self.leave_out, self.shift) if labelled else (None, None)
        shapley = self.shapley.values(target, design.pairs) if self.shapley and labelled else {}
        sources = {}
        for source in bench.sources:
            effect, *brier = (
                leave_out.effect(target, source, score, design.family) if leave_out else None
                for score in design.scores
            )
            own = sources[source] = StudiedSource(
                effect=effect,
                verdict=paired.verdict(effect) if effect else None,
                shapley=shapley.get(source),
                signals=signals.signals(self.results, target, source),
            )
            for found in brier:
                own.brier_effect, own.brier_verdict = (
                    found,
                    paired.verdict(found) if found else None,
                )
        return StudiedTarget(
            labelled=labelled,
            score=bench.estimate(leave_out.whole, target) if leave_out else None,
            bound=signals.bound(self.results, target),
            sources=sources,
            agreement=signals.agreement(sources, {h.site for h in bench.harm if h.strength}),
            nearest=self.nearest[target].curve() if target in self.nearest else None,
            dose=self.dose.entries(target) if self.dose and labelled else None,
            label_shift=shift.curve(target, design.scores) if shift else None,
        )


def _notes(entries: Mapping[str, StudiedTarget], seeds: int) -> Iterator[str]:
    scant = []
    for target, entry in entries.items():
        if not entry.labelled:
            yield f"{target} has no labels, so it gets the signals alone, and no effects."
        elif entry.score is None:
            yield f"At {target} the score is not defined, or its runs failed."
        elif len(entry.sources) == 1:
            yield f"{target} has one source, which cannot be left out."
        elif not entry.score.interval:
            scant.append(target)
    if scant and seeds == 1:
        yield "One seed gives no interval, so the study cannot tell any effect. Raise --seeds."
    elif scant:
        yield f"Too few rows, groups, events or finished runs for an interval: {listing(scant)}."


def _curved(templates: Templates, method: str, extras: Extras) -> dict[str, Template]:
    """By default the study's method, the scenario's, and the linear baseline."""
    scenario = templates.base.scenario
    if not (extras.dose or extras.label_shift):
        return {}
    if extras.dose and not scenario.harm:
        raise UserError("--dose: no harm is planted. Add a `harm` entry to the scenario.")
    usual = [scenario.method, *(templates.linear() if scenario.participation.full else ())]
    names = (method, *(extras.dose_methods or usual))
    return {name: templates.get(name) for name in names}


def study(
    source: ScenarioLike,
    out: Path | None,
    *,
    method: str | None,
    seeds: int,
    targets: Sequence[str] | None,
    score: str | None,
    extras: Extras,
    overrides: Mapping[str, Any] | None,
    engine: str,
    progress: bool,
    report: bool,
) -> Json:
    if extras.shapley < 0:
        raise UserError(f"--shapley: give a number of orders, not {extras.shapley}.")
    if method:
        method_class(method, "--method")
    for each in extras.dose_methods:
        method_class(each, "--dose-methods")
    templates = Templates(source, overrides, [*filter(None, [method]), *extras.dose_methods])
    base, numbers = templates.base, templates.seeds(seeds)
    batch = Batch(out or Path("runs", f"{base.name}-study"), "study", base, engine, progress)
    unguarded = method is None and base.scenario.method == GUARDED
    method = BASELINE if unguarded else method or base.scenario.method
    template = templates.get(method)
    inventory, layouts = template.inventory, layouts_of(template, targets)
    task = task_of(inventory.labels)
    scored, brier = score_for(task, score), score_named("brier")
    # Every run measures distances; the guard adds label conflict, which needs classes.
    witness = method if task_class(inventory.task).numeric else GUARDED
    pool = tuple(site for site in base.sites if any(site in own.sources for own in layouts))
    design = _Design(
        extras,
        templates.get(witness),
        _curved(templates, method, extras),
        [own.targets[0] for own in layouts if targets and own.targets[0] in pool],
        [scored, brier] if brier in task.scores and not score else [scored],
        sum(len(own.sources) for own in layouts for t in own.targets if t in inventory.scorable),
    )
    benches = [Bench(template, layout, numbers, scored, batch, pool) for layout in layouts]
    alone = extras.transfer or targets == "all"
    check_size(sum(map(design.most_runs, benches)) + alone * seeds * len(pool))

    questions = [_Question(bench, design) for bench in benches]
    transfer = Transfer(benches[0]) if alone else None
    batch.complete(chain(*questions, transfer or ()), sum(each.later for each in questions))
    batch.complete(chain(*(each.by_distance() for each in questions)))

    entries = {t: each.entry(t) for each in questions for t in each.bench.layout.targets}
    results = [result for each in questions for result in each.results]
    matrix = transfer.matrix() if transfer else None
    notes = [*layout_notes(template, layouts), *_notes(entries, seeds)]
    if batch.untrained:
        notes.append(
            "Sources with one class or no event between them train no model. That leaves "
            f"{counted(len(batch.untrained), 'fit')} without a score, and a Shapley value takes "
            "the trivial prediction's in its place."
        )
    if unguarded and design.pairs:
        notes.append(
            f"Effects are measured with {BASELINE}, since the guard of {GUARDED} would hide a "
            f"source's harm. For those under the guard, add --method {GUARDED}."
        )
    summary = Study(
        format=FORMAT,
        version=version("fedmdmn"),
        name=base.name,
        task=inventory.task,
        score=scored.name,
        higher_is_better=scored.sign > 0,
        method=method,
        signal_method=witness,
        seeds=numbers,
        sources=list(pool),
        harm=[Fault(**h.model_dump(mode="json")) for h in base.scenario.harm if h.site in pool],
        family=design.family,
        targets=entries,
        transfer=matrix,
        distances=(far := signals.distances(results)),
        correlations=signals.correlations(far, entries, matrix, scored.sign),
        warnings=signals.warnings(results),
        signal_runs=len(results),
        generated=inventory.generated,
        notes=notes,
        failed=batch.failed(),
        representative_run=batch.first_finished(t for each in questions for t in each.witnesses),
    )
    return batch.conclude(summary, study_tables.write, report)
