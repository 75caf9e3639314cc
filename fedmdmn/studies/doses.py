"""Dose curves: what a planted fault costs each method as it grows, and as it spreads."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedmdmn.results.study import DoseCurves, DosePoint
from fedmdmn.scenario import Harm
from fedmdmn.seeds import seed_of
from fedmdmn.studies import paired
from fedmdmn.studies.experiments import Bench
from fedmdmn.studies.trials import Trial

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
MOST_COUNTS = 8
Curve = dict[float, list[Trial]]


def counts(sources: int) -> list[int]:
    """The numbers of faulty sources to try: none, one, and evenly on up to all."""
    return sorted({1, *np.linspace(0, sources, MOST_COUNTS).round().astype(int).tolist()})


def _by_strength(bench: Bench, harm: Harm, others: Sequence[Sequence[Harm]]) -> Curve:
    def runs(strength: float) -> list[Trial]:
        dosed = [harm.model_copy(update={"strength": strength})] * bool(strength)
        detail = f"{harm.kind} of {strength:g} at {harm.site}"
        return bench.runs(bench.sources, detail, harm=(*others[0], *dosed, *others[1]))

    return {strength: runs(strength) for strength in STRENGTHS}


def _by_sources(bench: Bench, harm: Harm, others: Sequence[Sequence[Harm]]) -> Curve:
    """It spreads from its own site, in another random order for each seed."""

    def run(count: int, seed: int) -> Trial:
        order = sorted(bench.sources, key=lambda s: (s != harm.site, seed_of("dose", seed, s)))
        dosed = [harm.model_copy(update={"site": site}) for site in order[:count]]
        detail = f"{harm.kind} at {count} sources"
        return bench.run(bench.sources, seed, detail, harm=(*others[0], *dosed, *others[1]))

    return {n: [run(n, seed) for seed in bench.seeds] for n in counts(len(bench.sources))}


class Dose:
    """One planted harm varies at a time; the others stay as the scenario has them.

    `benches` are by method, the study's own first.
    """

    def __init__(self, benches: Mapping[str, Bench]) -> None:
        self.benches, self.harm = benches, next(iter(benches.values())).harm
        self.curves: list[dict[str, dict[str, Curve]]] = []
        for i, harm in enumerate(self.harm):
            others = self.harm[:i], self.harm[i + 1 :]
            ways = {"strength": _by_strength, "sources": _by_sources}
            if any(each.kind == harm.kind for each in self.harm if each is not harm):
                del ways["sources"]  # two swaps at one site would undo each other
            self.curves.append(
                {
                    dose: {method: make(bench, harm, others) for method, bench in benches.items()}
                    for dose, make in ways.items()
                }
            )

    def __iter__(self) -> Iterator[Trial]:
        for by_method in (by for curves in self.curves for by in curves.values()):
            for curve in by_method.values():
                for trials in curve.values():
                    yield from trials

    def _points(self, method: str, curve: Curve, dose: str, target: str) -> list[DosePoint]:
        bench = self.benches[method]
        return [
            DosePoint(
                score=bench.estimate(trials, target),
                harm=paired.estimate(bench.gain(curve[0], trials, target, bench.score)),
            ).model_copy(update={dose: amount})
            for amount, trials in curve.items()
        ]

    def entries(self, target: str) -> list[DoseCurves]:
        entries = []
        for harm, curves in zip(self.harm, self.curves, strict=True):
            found = {
                dose: {method: self._points(method, c, dose, target) for method, c in by.items()}
                for dose, by in curves.items()
            }
            own = next(iter(found["strength"].values()))
            entries.append(DoseCurves(site=harm.site, kind=harm.kind, points=own, curves=found))
        return entries
