"""`method: auto`: which fit to make. Only the sources' labels have a say in it.

Classes that stand apart get the blend, less any family that rehearsals show to harm. Where they
overlap, or there are none, the fit is `linear` unless something else clearly wins.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from fedmdmn.core.plan import Plan
from fedmdmn.errors import UserError
from fedmdmn.forecast import asking
from fedmdmn.forecast.auto import BLEND, Auto, AutoOptions, Candidate
from fedmdmn.forecast.contest import Contest
from fedmdmn.forecast.rehearsals import Fold, Rehearsal, Rehearser
from fedmdmn.methods import UNADAPTED, method_class
from fedmdmn.methods.blend import APART, Blended, sits_on_rows
from fedmdmn.methods.linear import Linear
from fedmdmn.models.blend.module import members
from fedmdmn.models.predictor import Model
from fedmdmn.results.run import Chosen, Member
from fedmdmn.scenario import Scenario, validate

LINEAR = Candidate("linear")
TRIAL_ROUNDS = 30
"""A network that is going to beat a linear model clearly has begun to by then."""
CLEAR_MISFIT = 8.0
"""A gain of g in log-likelihood varies by about the root of 2g, so this is two standard errors."""


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    why: str | None = None
    """None if the scenario named the method."""
    rehearsals: list[Rehearsal] = field(default_factory=list)
    stand_in: Candidate | None = None
    """What takes its place in rehearsals, if anything does."""
    folds: list[Fold] = field(default_factory=list)
    """Those in which it has been rehearsed, so that the forecast needs no others."""

    def entry(self) -> Chosen | None:
        """A result's `chosen`, if there was a choice."""
        if not self.why:
            return None
        own = self.candidate
        return Chosen(method=own.method, variant=own.words, why=self.why, **own.data)


def blend_entry(model: Model, site: str | None, method: str, scaling: str) -> list[Member]:
    """A site's place in a result's `blend`. A model that is no blend is its one member."""
    found = [(method, scaling, 1.0)]
    if model.kind == BLEND:
        found = members(model.shared | model.own.get(site or "", {}))
    return [Member(member=name, view=view, weight=round(w, 6)) for name, view, w in found]


def chosen(rehearser: Rehearser, method: str) -> Choice:
    """`method` itself, unless it is `auto`."""
    if method != Auto.name:
        return Choice(Candidate(method))
    plan = rehearser.plan(Candidate(method))
    options = validate(AutoOptions, plan.scenario.options.get(Auto.name, {}), "options.auto")
    if options.candidates:
        return _contested(rehearser, plan, _with_rescaled(plan, _named(plan, options), options))
    if not plan.labels.classes:
        return _for_numbers(rehearser, plan, options)
    whole = Candidate(BLEND).given(site_views=options.rescale)
    if plan.inputs.modality == "counts":
        why = "On word counts a linear model is hard to beat."
        return _or_network(rehearser, plan, [LINEAR], whole, why)
    if not sits_on_rows(plan.scenario, plan.inputs):
        return Choice(whole, "For such rows, the linear models read the network's features.")
    heads = whole.given(network=False, own_means=True)
    if (apart := _separation(rehearser, heads)) >= APART:
        why = f"The classes stand apart: usually by {apart:.1f} standard deviations."
        return _contested(rehearser, plan, [heads, *heads.lesser()], why)
    why = f"The classes overlap: their means lie about {apart:.1f} standard deviations apart."
    candidates = [LINEAR, heads, heads.given(own_means=False)]
    return _or_network(rehearser, plan, candidates, whole.given(features=True), why)


def as_chosen(scenario: Scenario, begun: Scenario) -> Choice:
    """What `auto` chose for a run of `scenario` that other code began."""
    own, scaling = scenario.options.get(begun.method, {}), begun.data.get("scaling")
    method = method_class(begun.method)
    then = validate(method.Options, begun.options.get(method.name, {}), f"options.{method.name}")
    options = tuple(option for option in then if option[0] not in own)
    rescaled = None if scaling == scenario.data.get("scaling") else scaling
    why = "It was chosen when the run began, by another version of fedmdmn."
    return Choice(Candidate(begun.method, rescaled, options), why)


def _for_numbers(rehearser: Rehearser, plan: Plan, options: AutoOptions) -> Choice:
    """Regression and survival have no class means to find."""
    network = Candidate("mdmn")
    if not Linear.suits(plan.scenario, plan.inputs):
        return Choice(network, "The rows are no vectors, so a linear model would not do.")
    return _or_network(rehearser, plan, _with_rescaled(plan, [LINEAR], options), network, "")


def _or_network(
    rehearser: Rehearser, plan: Plan, candidates: list[Candidate], network: Candidate, why: str
) -> Choice:
    """If `linear` holds against the other `candidates`, it meets a network that shows promise."""
    if not plan.scenario.participation.full:
        why = f"Some rounds lack some sources, and linear needs them all, so {UNADAPTED} stands in."
        return _contested(rehearser, plan, [Candidate(UNADAPTED), network], why)
    first = _contested(rehearser, plan, candidates, why)
    if first.candidate.method != LINEAR.method:
        return first
    where = "the sources' validation rows"
    if not _network_promises(rehearser):
        why = f"{first.why} On {where} a network did not clearly beat linear."
        return replace(first, why=why)
    why = f"{first.why} But on {where} a network clearly beat linear."
    if not first.folds:
        return Choice(network, why)
    final = _contested(rehearser, plan, [first.candidate, network], why)
    again = [each for each in first.rehearsals if each.variant != first.candidate.words]
    return replace(final, rehearsals=again + final.rehearsals)


def _contested(
    rehearser: Rehearser, plan: Plan, candidates: list[Candidate], why: str = ""
) -> Choice:
    able = [each for each in candidates if method_class(each.method).can_do(plan.labels.task)]
    each_own = (rehearser.usual_folds(each) for each in able or candidates)
    folds = min(each_own, key=lambda own: len(own[0].posing) if own else 0)
    contest = Contest(rehearser, plan.task, folds)
    kept = contest.winner(candidates)
    verdict = f"In rehearsal, {candidates[0].words} did clearly worse."
    if kept == candidates[0]:
        rivalled = bool(candidates[1:] and contest.rehearsals)
        verdict = f"No rival did clearly better than {kept.words}." * rivalled
    real, said = kept, [why, verdict, contest.account()]
    if not dict(kept.options).get("network", True):
        real = kept.given(network=True)
        said.append("Rehearsals leave the network out, to save time.")
    return Choice(real, " ".join(filter(None, said)), contest.rehearsals, kept, folds)


def _separation(rehearser: Rehearser, heads: Candidate) -> float:
    keys = rehearser.keys(heads.given(site_views=False, own_means=False))
    method = rehearser.federation.fit(**keys).method
    assert isinstance(method, Blended)
    return method.separation


def _network_promises(rehearser: Rehearser) -> bool:
    """Whether one clearly beats `linear` on the sources' validation rows, and so is worth more."""

    def misfit(candidate: Candidate) -> float:
        federation = rehearser.federation
        keys = rehearser.keys(candidate)
        if candidate != LINEAR:
            keys["rounds"] = rehearser.plan(Candidate(Auto.name)).scenario.rounds or TRIAL_ROUNDS
        fit = federation.begin(federation.enrol(**keys))
        with fit.held():
            fit.train()
            return float(asking.validation_misfits(fit).min())

    both = (partial(misfit, each) for each in (LINEAR, Candidate(UNADAPTED)))
    linear, network = rehearser.federation.together(*both)
    return linear - network > CLEAR_MISFIT


def _named(plan: Plan, options: AutoOptions) -> list[Candidate]:
    found = []
    for name in options.candidates or ():
        method = method_class(name, "options.auto.candidates")
        allowed = set(method.needs) <= set(plan.scenario.allow)
        if name == Auto.name or method.reference or not allowed:
            raise UserError(
                f"options.auto.candidates: {name} is no candidate. Each must be a federated "
                "method that needs no more than the scenario's allow."
            )
        if plan.scenario.participation.full or method.allows_absence:
            found.append(Candidate(name))
    if not found:
        raise UserError("options.auto.candidates: each needs every source in every round.")
    return found


def _with_rescaled(plan: Plan, found: list[Candidate], options: AutoOptions) -> list[Candidate]:
    """The second is the first with the other scaling, if the data has one."""
    other = {"shared": "site", "site": "shared"}.get(plan.scenario.data.get("scaling", ""))
    rescaled = [replace(found[0], scaling=other)] * bool(other and options.rescale)
    return [found[0], *rescaled, *found[1:]]
