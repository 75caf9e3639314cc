"""A method's mean score against its rounds, its bytes, and the labels that a target hands over."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedmdmn.results.comparison import CurvePoint
from fedmdmn.results.run import RoundPoint, RunResult
from fedmdmn.studies.statistics import mean, spread
from fedmdmn.values import Floats

Runs = Mapping[str, Sequence[RunResult]]
"""By target, a run for each seed."""


def _point(scores: Floats, counted: Floats, **where: float) -> CurvePoint:
    """From (targets, seeds) scores, of which the same ones are `counted` all along a curve."""
    by_target = [mean(row[own]) for row, own in zip(scores, counted, strict=True) if own.any()]
    whole = scores[counted.any(axis=1)][:, counted[counted.any(axis=1)].all(axis=0)]
    found = mean(np.array(by_target, dtype=float))
    scatter = None if found is None else spread(whole.mean(axis=0))
    return CurvePoint(mean=found, spread=scatter).model_copy(update=where)


def _after(result: RunResult, rounds: int) -> RoundPoint:
    """A run that has ended stays where it ended."""
    return [point for point in result.round_curve if point.round <= rounds][-1]


def _counted(runs: Runs, score: str) -> Floats:
    """Where the finished model's score is defined."""
    scores = [[run.targets[t].scores[score] for run in own] for t, own in runs.items()]
    return np.asarray(np.isfinite(np.array(scores, dtype=float)))


def by_round(runs: Runs, score: str) -> Iterator[CurvePoint]:
    results = [result for own in runs.values() for result in own]
    rounds = {point.round for result in results for point in result.round_curve[:-1]}
    rounds |= {max(result.rounds for result in results)}
    for done in sorted(rounds):
        scores = [[_after(run, done).scores[t][score] for run in own] for t, own in runs.items()]
        sent = float(np.mean([_after(result, done).bytes for result in results]))
        yield _point(np.array(scores, dtype=float), _counted(runs, score), round=done, bytes=sent)


def by_labels(runs: Runs, score: str) -> Iterator[CurvePoint]:
    for number, point in enumerate(next(iter(runs.values()))[0].label_curve):
        scores = [
            [run.label_curve[number].scores[t].get(score) for run in own] for t, own in runs.items()
        ]
        yield _point(np.array(scores, dtype=float), _counted(runs, score), labels=point.labels)
