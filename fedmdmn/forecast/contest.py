"""Rehearse some candidates, and keep the first that no other clearly beats."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import mean, stdev

from scipy.special import stdtrit

from fedmdmn.errors import UserError
from fedmdmn.forecast.auto import Candidate
from fedmdmn.forecast.rehearsals import Fold, Rehearsal, Rehearser
from fedmdmn.tasks.task import Task

WORTH_IT = 0.005
"""A smaller gain in merit does not pay for leaving the first candidate."""
CONFIDENCE = 0.9
FEWEST_TO_STOP = 4
"""If so many sources pose in the first fit, a candidate that has no hope there goes no further."""


@dataclass(frozen=True)
class Gain:
    """Of one candidate's merit over another's, across the sites that both rehearsed."""

    size: float = 0.0
    margin: float = float("inf")
    """What chance may add to it, with that `CONFIDENCE`."""

    @property
    def clear(self) -> bool:
        return self.size > max(self.margin, WORTH_IT)

    @property
    def hopeless(self) -> bool:
        return self.size + self.margin < WORTH_IT


def merit(task: Task, scores: Mapping[str, float]) -> float | None:
    """The mean of the leading score and of less error, so that ranks and risks both count."""
    lead = task.scores[0]
    errors = [scores.get("brier")]
    if not task.labels.threshold:  # at which accuracy would reward risks that are too low or high
        errors.append(task.error(defaultdict(lambda: None, scores)))
    parts = [lead.sign * scores[lead.name]] if lead.name in scores else []
    parts += [-error for error in errors if error is not None]
    return mean(parts) / task.labels.scale if parts else None


def gain(task: Task, these: Sequence[Rehearsal], those: Sequence[Rehearsal]) -> Gain:
    others = {(r.site, r.lopsided): merit(task, r.truth.scores) for r in those}
    by_site = defaultdict(list)
    for each in these:
        own, other = merit(task, each.truth.scores), others.get((each.site, each.lopsided))
        if own is not None and other is not None:
            by_site[each.site].append(own - other)
    gains = [mean(pair) for pair in by_site.values()]
    if len(gains) < 2:
        return Gain()
    error = stdev(gains) / len(gains) ** 0.5
    return Gain(mean(gains), error * float(stdtrit(len(gains) - 1, CONFIDENCE)))


def first_unbeaten(task: Task, tried: Mapping[Candidate, Sequence[Rehearsal]]) -> Candidate:
    def beaten(candidate: Candidate) -> int:
        return sum(gain(task, other, tried[candidate]).clear for other in tried.values())

    return min(tried, key=beaten)


@dataclass
class Contest:
    """Each candidate poses in `folds`, with the sources as they are and made lopsided."""

    rehearser: Rehearser
    task: Task
    folds: list[Fold]
    tried: dict[Candidate, list[Rehearsal]] = field(default_factory=dict)
    refused: dict[Candidate, str] = field(default_factory=dict)

    def winner(self, candidates: Sequence[Candidate]) -> Candidate:
        """`candidates` are in order of preference."""
        left = [each for each in candidates if self._suits(each)] or list(candidates[:1])
        if self.folds and len(self.folds[0].posing) >= FEWEST_TO_STOP:
            self._rehearse(left, self.folds[:1])
            gains = {each: gain(self.task, self.tried[each], self.tried[left[0]]) for each in left}
            left = [left[0], *(each for each in left[1:] if not gains[each].hopeless)]
        if len(left) > 1 or not self.tried:
            self._rehearse(left, self.folds)
        left = [each for each in left if self.tried[each]] or left
        return first_unbeaten(self.task, {each: self.tried[each] for each in left})

    def _suits(self, candidate: Candidate) -> bool:
        try:
            self.rehearser.plan(candidate)
        except UserError as error:  # it cannot do this task, or this data
            self.refused[candidate] = f"{candidate.words} could not run: {error}"
        return candidate not in self.refused

    def _rehearse(self, candidates: Sequence[Candidate], as_they_are: Sequence[Fold]) -> None:
        rehearser = self.rehearser
        folds = [*as_they_are, *(Fold(fold.posing, lopsided=True) for fold in as_they_are)]
        free = {lesser for each in candidates for lesser in each.lesser()}
        fitted = [each for each in candidates if each not in free]
        rehearser.expect(len(folds) * len(fitted))
        rehearser.memory.recall()
        rehearser.federation.together(*(partial(rehearser.rehearse, c, folds) for c in fitted))
        for candidate in candidates:
            made = rehearser.made(candidate, folds)
            self.tried[candidate] = made.rehearsals
            if made.refused and not made.rehearsals:
                self.refused[candidate] = f"{candidate.words} was not rehearsed: {made.refused}"

    @property
    def rehearsals(self) -> list[Rehearsal]:
        return [rehearsal for own in self.tried.values() for rehearsal in own]

    def account(self) -> str:
        """What was tried, and how each did at the sources where all of them posed."""
        lead, said = self.task.scores[0], []
        scores = {
            each: {r.site: r.truth.scores.get(lead.name) for r in own if not r.lopsided}
            for each, own in self.tried.items()
            if own
        }
        sites = dict.fromkeys(rehearsal.site for rehearsal in self.rehearsals)
        sites = {s: None for s in sites if all(own.get(s) is not None for own in scores.values())}
        if sites:
            means = (
                f"{each.words} {lead.written(mean(own[site] or 0 for site in sites))}"
                for each, own in scores.items()
            )
            said.append(
                f"With {len(sites)} source{'s' * (len(sites) > 1)} posing as the target, the mean "
                f"{lead.words} was: {'; '.join(means)}."
            )
        elif not self.folds:
            said.append("Nothing could be rehearsed, since a rehearsal needs two sources.")
        return " ".join([*said, *self.refused.values()])
