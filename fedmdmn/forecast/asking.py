"""The server's side of a forecast's exchanges."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from torch import Tensor

from fedmdmn.data import open_reader
from fedmdmn.diagnostics import shift
from fedmdmn.forecast import probes
from fedmdmn.forecast.implied import spread_from
from fedmdmn.forecast.replies import Expectation
from fedmdmn.methods.linear import Linear
from fedmdmn.models.predictor import Model
from fedmdmn.results.sites import ShiftedColumn
from fedmdmn.server.fit import Fit


def taught(fit: Fit) -> list[str]:
    """The sources whose labels still counted at the end."""
    weights = fit.server.source_weights()
    return [site for site in fit.plan.sources if weights[fit.plan.index[site]] > 0]


def _trial(fit: Fit) -> Model | None:
    return fit.method.trial(fit.server) if isinstance(fit.method, Linear) else None


def validation_misfits(fit: Fit) -> Tensor:
    """On the sources' validation rows, at each of `SPREADS`, as if no fit had seen them."""
    trial, method = _trial(fit), fit.method
    found = fit.sum(probes.calibrate_aside, taught(fit), trial or fit.model)["misfits"]
    if isinstance(method, Linear) and fit.plan.every_row and not trial:
        return found + fit.plan.scenario.train.validation * method.optimism(fit.server)
    return found


def spread_of(fit: Fit, model: Model) -> float:
    """What calibrates a model on the sources' rows. A wide one that saw them all has a trial."""
    # A fitted likelihood, as a linear model's is, needs less of a temperature than a network.
    doubt = 1.0 if fit.plan.task.has_noise else 0.15 if model.kind == "linear" else 0.4
    if _trial(fit):
        return spread_from(validation_misfits(fit).numpy(), doubt)
    spread = spread_from(fit.sum(probes.calibrate, taught(fit), model)["misfits"].numpy(), doubt)
    plan, method = fit.plan, fit.method
    if not (isinstance(method, Linear) and plan.every_row and method.options.ridge is None):
        return spread
    # Fitted rows lie closer than new ones will, and would have the tuned ridge undone.
    if not plan.task.has_noise:
        return max(spread, 1.0)
    rows = sum(plan.rows[plan.index[site]] for site in plan.sources)
    return spread * rows / max(rows - method.optimism(fit.server), 1)  # Craven and Wahba 1979


def expectations(
    fit: Fit, model: Model, anchor: Model | None, spread: float, posing: bool
) -> dict[str, Expectation]:
    """What each target's rows imply and, if they are sources `posing`, what their labels say.

    The probabilities of the `anchor`, or else of the model, stand in for a target's labels.
    """
    if anchor:
        beside = {probes.ANCHOR + name: tensor for name, tensor in anchor.shared.items()}
        model = replace(model, shared=model.shared | beside)
    return fit.read(probes.imply, fit.plan.targets, model, spread=spread, posing=posing)


def _profiles(fit: Fit, sites: Collection[str]) -> dict[str, shift.Profile]:
    plan, described = fit.plan, fit.enrolment.descriptions
    reader, found = open_reader(plan.scenario.data), {}
    for site, own in fit.read(probes.moments, sites, None).items():
        if not len(own.means) == len(own.variances) == plan.inputs.shape[0]:
            raise fit.server.caller.refuse(site, "it sent the moments of other inputs.")
        inputs, description = reader.explain(plan.inputs, site), described[site]
        found[site] = shift.profile_of(own, inputs, description.summary.missing, description.rows)
    return found


def shifted(fit: Fit) -> tuple[dict[str, list[ShiftedColumn]], shift.Profile | None]:
    """Each target's shifted columns, and the sources' profile. Only vectors have columns."""
    plan, model = fit.plan, fit.model
    if plan.inputs.modality != "vector":
        return {target: [] for target in plan.targets}, None
    profiles = _profiles(fit, plan.sites)
    rows = [plan.rows[plan.index[site]] for site in plan.sources]
    sources = shift.pooled([profiles[site] for site in plan.sources], rows)
    inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)

    def at(target: str) -> list[ShiftedColumn]:
        def effects(moves: list[shift.Move]) -> list[float]:
            found = fit.read(probes.effects, [target], model, moves=moves)[target].effects
            if len(found) != len(moves):
                raise fit.server.caller.refuse(target, "it sent the effects of other columns.")
            return found

        return shift.shifted(shift.shifts(inputs, profiles[target], sources), effects)

    found = fit.channel.lockstep.together(*(partial(at, target) for target in plan.targets))
    return dict(zip(plan.targets, found, strict=True)), sources
