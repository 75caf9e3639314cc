"""Label shift: each method's scores as the target's outcomes are made rarer, and commoner."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedmdmn.results.study import ShiftedScore, ShiftPoint
from fedmdmn.studies import paired
from fedmdmn.studies.experiments import Bench
from fedmdmn.studies.statistics import mean
from fedmdmn.studies.trials import Trial
from fedmdmn.tasks.task import Score

FACTORS = (1 / 9, 1 / 3, 1.0, 3.0, 9.0)
"""On the odds of the last class against the first. Even classes become 1 in 10 at the ends."""


class LabelShift:
    """Every method is fitted afresh, to the same resample. `benches` begin with the study's own."""

    def __init__(self, benches: Mapping[str, Bench]) -> None:
        self.bench = next(iter(benches.values()))
        self.runs = {
            factor: {
                method: bench.runs(bench.sources, f"label shift of {factor:.2g}", shift=factor)
                for method, bench in benches.items()
            }
            for factor in FACTORS
        }

    def __iter__(self) -> Iterator[Trial]:
        for by_method in self.runs.values():
            for trials in by_method.values():
                yield from trials

    def curve(self, target: str, scores: Sequence[Score]) -> list[ShiftPoint]:
        return [self._point(factor, target, scores) for factor in self.runs]

    def _point(self, factor: float, target: str, scores: Sequence[Score]) -> ShiftPoint:
        bench, runs = self.bench, self.runs[factor]
        first, results = next(iter(runs.values())), bench.batch.results

        def measured(trials: list[Trial], score: Score) -> ShiftedScore:
            table = bench.batch.table(trials, target, score.name)
            gain = paired.estimate(bench.gain(trials, first, target, score))
            return ShiftedScore(
                score=paired.estimate(table, score.bounds), gain=None if trials is first else gain
            )

        scored = [results[trial].targets[target] for trial in first if trial in results]
        rows = np.array([own.scored for own in scored], dtype=float)
        events = np.array([own.events for own in scored], dtype=float)
        return ShiftPoint(
            factor=factor,
            rows=mean(rows),
            event_share=mean(events / rows.clip(min=1)),
            scores={s.name: {m: measured(own, s) for m, own in runs.items()} for s in scores},
        )
