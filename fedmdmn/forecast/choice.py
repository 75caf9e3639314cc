"""`method: auto`: rehearse the candidates, and keep the simplest that is not clearly beaten."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mean, stdev

from fedmdmn.core.plan import Plan
from fedmdmn.errors import UserError, listing
from fedmdmn.forecast.auto import Auto, AutoOptions, Candidate
from fedmdmn.forecast.rehearsals import (
    FITS,
    TOGETHER_IF_ADAPTING,
    Fold,
    Rehearsal,
    Rehearser,
    folds,
    lifelike_folds,
    unadapted,
)
from fedmdmn.methods import method_class
from fedmdmn.methods.linear import Linear
from fedmdmn.scenario import validate
from fedmdmn.tasks.task import Task
from fedmdmn.values import Json

WORTH_IT = 0.005
"""A smaller gain in merit does not pay for a less simple method."""


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    why: str | None = None
    """None if the scenario named the method."""
    rehearsals: list[Rehearsal] = field(default_factory=list)

    def entry(self) -> Json:
        """A result's `chosen`."""
        candidate = self.candidate
        changes = candidate.data | ({"site_intercepts": False} if candidate.one_intercept else {})
        return {"method": candidate.method, "variant": candidate.words, "why": self.why} | changes


@dataclass(frozen=True)
class Gain:
    """Of one candidate's merit over another's, across the sites that both rehearsed."""

    size: float
    error: float

    @property
    def clear(self) -> bool:
        return self.size > max(self.error, WORTH_IT)

    @property
    def hopeless(self) -> bool:
        """More rehearsals are unlikely to make it clear."""
        return self.size + 2 * self.error < WORTH_IT


def merit(task: Task, scores: Mapping[str, float]) -> float | None:
    """The mean of the leading score and of less error, so that ranks and risks both count."""
    lead = task.scores[0]
    error = task.error(defaultdict(lambda: None, scores))
    if task.labels.threshold:  # at which accuracy would reward risks that are too low or too high
        error = scores.get("brier")
    parts = [lead.sign * scores[lead.name]] if lead.name in scores else []
    parts += [] if error is None else [-error]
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
        return Gain(0.0, 0.0)
    return Gain(mean(gains), stdev(gains) / len(gains) ** 0.5)


def simplest_unbeaten(task: Task, tried: Mapping[Candidate, Sequence[Rehearsal]]) -> Candidate:
    """`tried` is in order of simplicity."""

    def beaten(own: Sequence[Rehearsal]) -> int:
        return sum(gain(task, other, own).clear for other in tried.values())

    return min(tried, key=lambda candidate: beaten(tried[candidate]))


def _reason(task: Task, kept: Candidate, tried: Mapping[Candidate, Sequence[Rehearsal]]) -> str:
    order, sites = list(tried), len({rehearsal.site for rehearsal in tried[kept]})
    simpler, later = order[: order.index(kept)], order[order.index(kept) + 1 :]
    said = [f"{sites} sources posed as the target, as they are and made lopsided."]
    if simpler:
        said.append(f"The simpler {listing(each.words for each in simpler)} did clearly worse.")
    if later:
        others = listing(each.words for each in later)
        said.append(f"The simpler {kept.words} was not clearly beaten by {others}.")
    lead = task.scores[0]
    as_they_are = {
        each: [
            r.truth.scores[lead.name] for r in own if not r.lopsided and lead.name in r.truth.scores
        ]
        for each, own in tried.items()
    }
    means = [f"{each.words} {lead.written(mean(v))}" for each, v in as_they_are.items() if v]
    return " ".join(said) + f" Mean {lead.words} as they are: {'; '.join(means)}." * bool(means)


def candidates_for(plan: Plan) -> list[Candidate]:
    """Simplest first. The second is the first with the other scaling, if there is one."""
    scenario = plan.scenario
    options = validate(AutoOptions, scenario.options.get(Auto.name, {}), "options.auto")
    usual = ("linear",) * Linear.suits(scenario, plan.inputs) + ("fedavg", "mdmn-plus")
    found = [Candidate(name) for name in options.candidates or usual]
    for name in options.candidates or ():
        method = method_class(name, "options.auto.candidates")
        if name == Auto.name or method.reference or not set(method.needs) <= set(scenario.allow):
            raise UserError(
                f"options.auto.candidates: {name} is no candidate. Each must be a federated "
                "method that needs no more than the scenario's allow."
            )
    if not scenario.participation.full:
        found = [each for each in found if method_class(each.method).allows_absence]
    if not found:
        raise UserError("options.auto.candidates: each needs every source in every round.")
    other = {"shared": "site", "site": "shared"}.get(scenario.data.get("scaling", ""))
    variants = [replace(found[0], scaling=other)] * bool(other and options.rescale)
    free = "site_intercepts" not in scenario.options.get("linear", {})
    if found[0].method == "linear" and plan.task.has_intercept and free:
        variants.append(replace(found[0], one_intercept=True))
    return [found[0], *variants, *found[1:]]


def chosen(rehearser: Rehearser, method: str) -> Choice:
    """`method` itself, unless it is `auto`. No real target takes part in the choice."""
    if method != Auto.name:
        return Choice(Candidate(method))
    plan = rehearser.plan(Candidate(method))
    task, candidates = plan.task, candidates_for(plan)
    shared, lifelike = folds(plan, TOGETHER_IF_ADAPTING), lifelike_folds(plan)
    plain = [each for each in candidates if not unadapted(each)]
    costly = [each for each in candidates if unadapted(each)]
    if shared == lifelike or not (plain and costly):
        return _contest(rehearser, task, candidates, lifelike if costly else shared)
    first = _contest(rehearser, task, plain, shared)
    holder, met = first.candidate.words, listing(each.words for each in costly)
    final = _contest(rehearser, task, [first.candidate, *costly], lifelike[-FITS:])  # the largest
    if _has_rival(task, holder, final.rehearsals):
        final = _contest(rehearser, task, [first.candidate, *costly], lifelike)
    again = {"variant": f"{holder}, again beside {met}"}
    later = [r.model_copy(update=again) if r.variant == holder else r for r in final.rehearsals]
    why = f"{first.why} Then {holder} met {met}, in fits more like the real one. {final.why}"
    return Choice(final.candidate, why, first.rehearsals + later)


def _has_rival(task: Task, variant: str, rehearsals: Sequence[Rehearsal]) -> bool:
    by_variant = defaultdict(list)
    for each in rehearsals:
        by_variant[each.variant].append(each)
    own = by_variant.pop(variant, [])
    return not all(gain(task, theirs, own).hopeless for theirs in by_variant.values())


def _contest(
    rehearser: Rehearser, task: Task, candidates: Sequence[Candidate], as_they_are: Sequence[Fold]
) -> Choice:
    """Among candidates that are rehearsed in the same folds."""
    lopsided = [Fold(fold.posing, lopsided=True) for fold in as_they_are]
    tried: dict[Candidate, list[Rehearsal]] = {}
    refused: list[str] = []
    for left, listed in zip(range(len(candidates), 0, -1), candidates, strict=True):
        # Scaling is settled on the first method, which is the cheapest.
        scaling = simplest_unbeaten(task, tried).scaling if tried else None
        candidate = listed if listed.scaling else replace(listed, scaling=scaling)
        rehearser.expect(2 * len(as_they_are) * left)
        try:
            rehearsed = rehearser.rehearse(candidate, as_they_are)
        except UserError as error:  # it cannot do this task, or this data
            refused.append(f" {candidate.words} could not run: {error}")
            continue
        own = rehearsed.rehearsals
        if not own:
            refused += [f" {candidate.words} could not be rehearsed: {rehearsed.refused}"] * bool(
                rehearsed.refused
            )
            continue
        # One that is no better than a simpler one of its scaling will not win on lopsided sites,
        # and self-training can only lose there.
        gains = [gain(task, own, tried[o]) for o in tried if o.scaling == candidate.scaling]
        if all(each.clear if unadapted(candidate) else each.size > 0 for each in gains):
            own += rehearser.rehearse(candidate, lopsided).rehearsals
        tried[candidate] = own
    if not tried:
        cause = "".join(refused[:1]) or " A rehearsal needs two sources."
        return Choice(candidates[0], f"It is the simplest, and nothing could be rehearsed.{cause}")
    finalists = {c: own for c, own in tried.items() if any(r.lopsided for r in own)} or tried
    kept = simplest_unbeaten(task, finalists)
    rehearsals = [rehearsal for own in tried.values() for rehearsal in own]
    return Choice(kept, _reason(task, kept, tried) + "".join(refused), rehearsals)
