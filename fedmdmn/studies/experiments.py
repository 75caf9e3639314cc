"""The experiments of a study. Each lists its fits, and later reads what they showed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedmdmn.methods import METHODS, method_class
from fedmdmn.results.study import Effect, Estimate, Matrix, NearestStep
from fedmdmn.scenario import Harm
from fedmdmn.seeds import seed_of
from fedmdmn.studies import paired
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.layouts import Layout
from fedmdmn.studies.trials import Template, Trial
from fedmdmn.tasks.task import Score
from fedmdmn.values import Floats, Json


@dataclass(frozen=True)
class Bench:
    """One method for some targets, with any subset of their sources."""

    template: Template
    layout: Layout
    seeds: list[int]
    score: Score
    batch: Batch
    pool: tuple[str, ...]
    """Every source of the study. Their sizes set the schedule, whichever of them train."""

    @property
    def sources(self) -> tuple[str, ...]:
        return self.layout.sources

    @property
    def harm(self) -> list[Harm]:
        return [harm for harm in self.template.resolved.scenario.harm if harm.site in self.sources]

    @cached_property
    def _schedule(self) -> Json:
        scenario = self.template.resolved.scenario
        filled = self.template.filled(scenario, self.pool)
        sized = filled.train.model_dump(include={"fewest_rounds", "local_steps", "weight_decay"})
        return {"rounds": filled.rounds, "train": scenario.train.model_copy(update=sized)}

    @property
    def ignores_targets(self) -> bool:
        """Whether a target's model is the same whichever other sites are targets.

        That must be known before any fit is made, so a plug-in's word is not taken for it.
        """
        scenario = self.template.resolved.scenario
        method = method_class(scenario.method)
        normalises = scenario.options[method.name].get("local_norm")
        uses = method.adapts or method.sees_target_labels or normalises
        return scenario.method in METHODS and not uses

    def run(self, sources: Collection[str], seed: int, detail: str = "", **keys: Any) -> Trial:
        targets = keys.pop("targets", self.layout.targets)
        trial = self.template.trial(targets, sources, seed, detail, **self._schedule, **keys)
        return replace(trial, bare=True)

    def runs(self, sources: Collection[str], detail: str = "", **keys: Any) -> list[Trial]:
        return [self.run(sources, seed, detail, **keys) for seed in self.seeds]

    def estimate(self, trials: Sequence[Trial], target: str) -> Estimate | None:
        table = self.batch.table(trials, target, self.score.name)
        return paired.estimate(table, self.score.bounds)

    def gain(
        self, these: Sequence[Trial], those: Sequence[Trial], target: str, score: Score
    ) -> Floats:
        """How much better `these` score than `those`, as a table for `paired`."""
        first, second = np.split(self.batch.table([*these, *those], target, score.name), 2)
        return score.sign * (first - second)


class LeaveOut:
    """`in_turn` are the sites that are each the only target of some such experiment."""

    def __init__(self, bench: Bench, in_turn: Collection[str] = ()) -> None:
        self.bench, self.whole = bench, bench.runs(bench.sources)
        self.without: dict[str, list[Trial]] = {}
        for site in bench.sources if len(bench.sources) > 1 else ():
            # The fit without a for b is then also the fit without b for a.
            shared = site in in_turn and bench.ignores_targets
            targets = sorted([*bench.layout.targets, site]) if shared else bench.layout.targets
            rest = {*bench.sources} - {site}
            self.without[site] = bench.runs(rest, f"without {site}", targets=targets)

    def __iter__(self) -> Iterator[Trial]:
        for trials in (self.whole, *self.without.values()):
            yield from trials

    def effect(self, target: str, source: str, score: Score, family: int) -> Effect | None:
        if source not in self.without:
            return None
        gain = self.bench.gain(self.whole, self.without[source], target, score)
        return paired.effect(gain, family)


class Shapley:
    """Each random order of the sources has a seed of its own, so the orders are independent."""

    def __init__(self, bench: Bench, count: int) -> None:
        self.bench = bench
        self.orders: list[tuple[list[str], list[Trial]]] = []
        for seed in range(bench.seeds[0], bench.seeds[0] + count):
            order = sorted(bench.sources, key=lambda site: seed_of("shapley", seed, site))
            trials = [
                bench.run(order[:k], seed, f"{k} sources of a random order")
                for k in range(1, len(order) + 1)
            ]
            self.orders.append((order, trials))

    def __iter__(self) -> Iterator[Trial]:
        for _, trials in self.orders:
            yield from trials

    def values(self, target: str, family: int) -> dict[str, Effect | None]:
        batch, score = self.bench.batch, self.bench.score
        tables = np.split(batch.table(list(self), target, score.name), len(self.orders))
        gains: dict[str, list[Floats]] = {site: [] for site in self.bench.sources}
        for (order, trials), table in zip(self.orders, tables, strict=True):
            whole, start = batch.results.get(trials[-1]), np.zeros_like(table[:1])
            trivial = whole.targets[target].trivial.get(score.name) if whole else None
            start[0, 0] = np.nan if trivial is None else trivial
            table[[trial in batch.untrained for trial in trials]] = start
            for site, step in zip(order, np.diff(table, axis=0, prepend=start), strict=True):
                gains[site].append(score.sign * step)
        return {site: paired.effect(np.array(steps), family) for site, steps in gains.items()}


class Transfer:
    def __init__(self, bench: Bench) -> None:
        self.bench, scorable = bench, bench.template.inventory.scorable
        self.alone = {
            site: bench.runs([site], f"{site} alone", targets=others)
            for site in bench.pool
            if (others := [other for other in scorable if other != site])
        }

    def __iter__(self) -> Iterator[Trial]:
        for trials in self.alone.values():
            yield from trials

    def matrix(self) -> Matrix:
        return {
            site: {t: self.bench.estimate(trials, t) for t in trials[0].resolved.scenario.targets}
            for site, trials in self.alone.items()
        }


class Nearest:
    def __init__(self, bench: Bench, target: str, distances: dict[str, float]) -> None:
        self.bench, self.target = bench, target
        order = sorted(distances, key=distances.__getitem__)
        self.steps = {
            site: bench.runs(order[:k], f"the {k} nearest to {target}")
            for k, site in enumerate(order, 1)
        }

    def __iter__(self) -> Iterator[Trial]:
        for trials in self.steps.values():
            yield from trials

    def curve(self) -> list[NearestStep]:
        return [
            NearestStep(added=site, score=self.bench.estimate(trials, self.target))
            for site, trials in self.steps.items()
        ]
