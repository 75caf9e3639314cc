"""The rules that choose a point of a grid. Only `oracle` reads a target's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from fedmdmn.core.plan import Plan
from fedmdmn.errors import UserError, suggestion
from fedmdmn.forecast.rehearsals import lifelike_folds
from fedmdmn.results.run import RunResult
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.experiments import Bench
from fedmdmn.studies.signals import source_error
from fedmdmn.studies.statistics import DIGITS, mean
from fedmdmn.studies.trials import Probes, Template, Trial
from fedmdmn.tasks import task_class
from fedmdmn.tasks.task import Score, task_in

SOURCE_VALIDATION, REHEARSAL, ORACLE = "source-validation", "rehearsal", "oracle"


@dataclass(frozen=True)
class Candidate:
    """One point of the grid for one method and target, with its run for each seed."""

    point: dict[str, Any]
    trials: list[Trial]
    rehearsals: list[Trial] = field(default_factory=list)


Rule = Callable[[Batch, Candidate, str, Score], list[float]]
"""A candidate's merits at a target, of which higher is better. NaN is one that is not known."""


def _by_run(
    merit: Callable[[RunResult, str], float],
    batch: Batch,
    candidate: Candidate,
    target: str,
    score: Score,
) -> list[float]:
    results = map(batch.results.get, candidate.trials)
    return [merit(own, target) if isinstance(own, RunResult) else np.nan for own in results]


def _source_validation(result: RunResult, target: str) -> float:
    """The leading score or, where the privacy gate withholds it at every source, less error."""
    lead = task_in(result).scores[0]
    scores = [own.value for e in result.sources.values() if (own := e.measure(lead.name))]
    if scores:
        return lead.sign * fmean(scores)
    errors = [e for source in result.sources if (e := source_error(result, source)) is not None]
    return -fmean(errors) if errors else np.nan


def _target_confidence(result: RunResult, target: str) -> float:
    return result.targets[target].confidence or np.nan


def _rehearsal(batch: Batch, candidate: Candidate, target: str, score: Score) -> list[float]:
    return [
        score.sign * batch.score(trial, posing, score.name)
        for trial in candidate.rehearsals
        for posing in trial.resolved.scenario.targets
    ]


def _oracle(batch: Batch, candidate: Candidate, target: str, score: Score) -> list[float]:
    return [score.sign * batch.score(trial, target, score.name) for trial in candidate.trials]


RULES: dict[str, Rule] = {
    SOURCE_VALIDATION: partial(_by_run, _source_validation),
    "target-confidence": partial(_by_run, _target_confidence),
    REHEARSAL: _rehearsal,
    ORACLE: _oracle,
}


def require_known(rule: str) -> None:
    if rule not in RULES:
        raise UserError(f'--select: "{rule}" is unknown. {suggestion(rule, RULES, "Rules")}')


def require_suited(rule: str, template: Template, probes: Probes) -> None:
    """Refuse, before any run, a rule that would have nothing to go on."""
    if rule == "target-confidence" and task_class(template.inventory.task).numeric:
        raise UserError("--select: target-confidence needs classes. Use source-validation.")
    if rule == "target-confidence" and probes.unseen:
        raise UserError(
            "--select: target-confidence reads the target's rows, and under --setting "
            "generalisation there are none. Use rehearsal or source-validation."
        )
    if rule == "source-validation" and not template.resolved.scenario.train.validation:
        raise UserError("--select: source-validation needs rows. Set train.validation above 0.")


def rehearsals(bench: Bench, probes: Probes) -> list[Trial]:
    """Fits in which sources pose as the targets, with any planted harm. The real ones are out."""
    known, scenario = bench.template.inventory, bench.template.resolved.scenario
    able = [s for s in bench.sources if s in known.scorable and s not in known.sitting_out]
    if len(able) < 2:
        raise UserError(
            "--select: a rehearsal needs two sources, one to pose as the target and one to train. "
            "Use source-validation."
        )
    sites, trials = (*able, *bench.layout.targets), []
    for seed in bench.seeds:
        plan = Plan(
            scenario=scenario.model_copy(update={"seed": seed, "targets": bench.layout.targets}),
            sites=sites,
            rows=tuple(known.training[site] for site in sites),
            inputs=known.inputs,
            labels=known.labels,
        )
        for fold in lifelike_folds(plan):
            trial = bench.run(bench.sources, seed, "in rehearsal", targets=fold.posing)
            trials.append(trial.probed(Probes(unseen=probes.unseen)))
    return trials


def chosen(
    rule: str, candidates: Sequence[Candidate], target: str, score: Score, batch: Batch
) -> Candidate:
    """The first of greatest mean merit. One that lacks a merit which others have is chosen last."""
    if len(candidates) == 1:
        return candidates[0]
    merits = np.array([RULES[rule](batch, each, target, score) for each in candidates])
    known = np.isfinite(merits).any(axis=0)
    if not (known.any() or batch.faults or rule == ORACLE):
        mend = "rows or recordings, or set data.split: time for recordings"
        what = "validation score" if rule != REHEARSAL else f"{score.words} in rehearsal"
        raise UserError(
            f"--select: no source has a {what} to choose by. Give the sources more {mend}."
        )
    means = [-np.inf if (own := mean(row[known])) is None else own for row in merits]
    return candidates[int(np.round(means, DIGITS).argmax())]
