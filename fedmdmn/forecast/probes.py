"""What a site works out of a finished model for a forecast or a study. Only totals leave."""

from collections.abc import Callable

import torch

from fedmdmn.clients.jackknife import changes
from fedmdmn.clients.scoring import outputs_of
from fedmdmn.clients.site_data import Answers
from fedmdmn.core.exchange import Payload
from fedmdmn.core.site import Site
from fedmdmn.diagnostics import shift
from fedmdmn.forecast.implied import Belief, implied, misfits
from fedmdmn.forecast.recalibration import miscalibration
from fedmdmn.forecast.replies import ANCHOR, Effects, Expectation, Misfits, Truth
from fedmdmn.models.predictor import PREDICTORS, Predictor
from fedmdmn.seeds import thinned
from fedmdmn.values import Json


def _predictor(site: Site, note: Json, inbox: Payload) -> Predictor:
    own = {name: tensor for name, tensor in inbox.items() if not name.startswith(ANCHOR)}
    return PREDICTORS[note["predictor"]](site.network, own)


def calibrate(site: Site, answers: Answers, note: Json, inbox: Payload) -> Json:
    """At a source, on its validation rows."""
    index = answers.scored[thinned(len(answers.scored))]
    if site.name in site.plan.targets or not len(index):
        return Misfits().model_dump()
    outputs = outputs_of(site, _predictor(site, note, inbox), index)
    y = torch.from_numpy(answers.y[index])
    return Misfits(misfits=misfits(site.plan.task, outputs, y)).model_dump()


def imply(site: Site, answers: Answers, note: Json, inbox: Payload) -> Json:
    """At a target. Labels are read only at a source that is `posing` as one."""
    task, tested = site.plan.task, answers.tested
    outputs = outputs_of(site, _predictor(site, note, inbox), tested)
    predicted = task.decode(outputs)
    if anchor := {n.removeprefix(ANCHOR): t for n, t in inbox.items() if n.startswith(ANCHOR)}:
        outputs = outputs_of(site, PREDICTORS["network"](site.network, anchor), tested)
    belief = Belief.calibrated(task, outputs, note["spread"])
    reply = Expectation(n=len(tested), implied=implied(task, belief, predicted))
    if note["posing"] and len(answers.scored):
        known = torch.isin(torch.from_numpy(tested), torch.from_numpy(answers.scored)).numpy()
        y, some = answers.y[tested[known]], thinned(int(known.sum()))
        scores = task.measure(y, predicted[known])
        reply.truth = Truth(
            scores={name: value for name, value in scores.items() if abs(value) < torch.inf},
            miscalibration=miscalibration(
                task, belief.of(known).of(some), torch.from_numpy(y[some])
            ),
        )
    return reply.model_dump()


def jackknife(site: Site, answers: Answers, note: Json, inbox: Payload) -> Json:
    """At a target, on its scored rows."""
    if site.name not in site.plan.targets or not len(answers.scored):
        return {}
    outputs = outputs_of(site, _predictor(site, note, inbox), answers.scored)
    return changes(site.plan.task, answers, site.plan.task.decode(outputs)).model_dump()


def moments(site: Site, answers: Answers, note: Json, inbox: Payload) -> Json:
    return shift.moments(site.features, site.training, answers.rows.group).model_dump()


def effects(site: Site, answers: Answers, note: Json, inbox: Payload) -> Json:
    moves = [shift.Move.model_validate(move) for move in note["moves"]]
    predictor = _predictor(site, note, inbox)
    found = shift.effects(site.plan.task, predictor, site.features, site.training, moves)
    return Effects(effects=found).model_dump()


PROBES: dict[str, Callable[[Site, Answers, Json, Payload], Json]] = {
    probe.__name__: probe for probe in (calibrate, imply, jackknife, moments, effects)
}
