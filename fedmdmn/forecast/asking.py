"""The server's side of a forecast's exchanges."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fedmdmn.data import open_reader
from fedmdmn.diagnostics import shift
from fedmdmn.forecast.implied import spread_from
from fedmdmn.forecast.replies import ANCHOR, Effects, Expectation, Misfits
from fedmdmn.models.predictor import Tensors
from fedmdmn.server.federation import Federation, Fitted
from fedmdmn.values import Json


@dataclass(frozen=True)
class StandIn:
    """Whose probabilities stand in for a target's labels."""

    spread: float
    """What calibrates them on the sources' validation rows."""
    anchor: Tensors | None = None
    """An unadapted network's, if not those of the model itself."""


def taught(fitted: Fitted) -> list[str]:
    """The sources whose labels still counted at the end."""
    weights = fitted.fit.server.source_weights()
    return [site for site in fitted.plan.sources if weights[fitted.plan.index[site]] > 0]


def spread_of(federation: Federation, fitted: Fitted) -> float:
    replies = federation.ask(fitted, Misfits, {"exchange": "calibrate"}, taught(fitted))
    # A fitted likelihood, as a linear model's is, needs less of a temperature than a network.
    doubt = 1.0 if fitted.plan.task.has_noise else 0.15 if fitted.model.kind == "linear" else 0.4
    return spread_from(np.sum([reply.misfits for reply in replies.values()], axis=0), doubt)


def expectations(
    federation: Federation, fitted: Fitted, believed: StandIn, posing: bool
) -> dict[str, Expectation]:
    """What each target's rows imply and, if they are sources `posing`, what their labels say."""
    anchor = {ANCHOR + name: tensor for name, tensor in (believed.anchor or {}).items()}
    both = replace(fitted, model=replace(fitted.model, shared=fitted.model.shared | anchor))
    note = {"exchange": "imply", "spread": believed.spread, "posing": posing}
    return federation.ask(both, Expectation, note, fitted.plan.targets)


def _profiles(
    federation: Federation, fitted: Fitted, sites: Collection[str]
) -> dict[str, shift.Profile]:
    plan, described = fitted.plan, fitted.fit.enrolment.descriptions
    reader, found = open_reader(plan.scenario.data), {}
    for site, own in federation.ask(fitted, shift.Moments, {"exchange": "moments"}, sites).items():
        if not len(own.means) == len(own.variances) == plan.inputs.shape[0]:
            raise federation.channel.refuse(site, "it sent the moments of other inputs.")
        inputs, description = reader.explain(plan.inputs, site), described[site]
        found[site] = shift.profile_of(own, inputs, description.summary.missing, description.rows)
    return found


def shifted(
    federation: Federation, fitted: Fitted
) -> tuple[dict[str, list[Json]], shift.Profile | None]:
    """Each target's shifted columns, and the sources' profile. Only vectors have columns."""
    plan = fitted.plan
    if plan.inputs.modality != "vector":
        return {target: [] for target in plan.targets}, None
    profiles = _profiles(federation, fitted, plan.sites)
    rows = [plan.rows[plan.index[site]] for site in plan.sources]
    sources = shift.pooled([profiles[site] for site in plan.sources], rows)
    inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)

    def at(target: str) -> list[Json]:
        def effects(moves: list[shift.Move]) -> list[float]:
            note = {"exchange": "effects", "moves": [move.model_dump() for move in moves]}
            found = federation.ask(fitted, Effects, note, [target])[target].effects
            if len(found) != len(moves):
                raise federation.channel.refuse(target, "it sent the effects of other columns.")
            return found

        return shift.shifted(shift.shifts(inputs, profiles[target], sources), effects)

    return {target: at(target) for target in plan.targets}, sources
