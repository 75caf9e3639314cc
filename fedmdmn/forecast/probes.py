"""What a site works out of a finished model for a forecast. Only totals leave."""

import torch

from fedmdmn.clients.scoring import groups_of, outputs_of
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, Payload, Total, exchange, record
from fedmdmn.core.site import Source
from fedmdmn.data.features import Index
from fedmdmn.diagnostics import shift
from fedmdmn.forecast.implied import DRAWS, FEW_DRAWS, SPREADS, Belief, implied, misfits
from fedmdmn.forecast.recalibration import miscalibration
from fedmdmn.forecast.replies import Effects, Expectation, Truth
from fedmdmn.models.predictor import PREDICTORS
from fedmdmn.seeds import thinned
from fedmdmn.values import Ints

ANCHOR = "anchor/"
"""Marks the tensors of an unadapted network, sent beside a self-trained one."""
_MISFITS = Total("losses", (len(SPREADS),), torch.float64)


@exchange(misfits=_MISFITS)
def calibrate(fit: SiteFit, inbox: Inbox) -> Payload:
    """At a source, on the rows that it is scored on."""
    return _misfits(fit, inbox, fit.answers.scored)


@exchange(misfits=_MISFITS)
def calibrate_aside(fit: SiteFit, inbox: Inbox) -> Payload:
    """At a source, on its validation rows, which are the same in every method's fit."""
    assert isinstance(fit.site, Source)
    return _misfits(fit, inbox, fit.site.validation)


def _misfits(fit: SiteFit, inbox: Inbox, rows: Index) -> Payload:
    site, answers, index = fit.site, fit.answers, rows[thinned(len(rows))]
    if site.name in fit.plan.targets or not len(index):
        return {"misfits": torch.zeros(len(SPREADS), dtype=torch.float64)}
    outputs, y = outputs_of(site, fit.predictor(inbox), index), torch.from_numpy(answers.y[index])
    return {"misfits": torch.tensor(misfits(fit.plan.task, outputs, y), dtype=torch.float64)}


@record("scores")
def imply(fit: SiteFit, inbox: Inbox, spread: float, posing: bool) -> Expectation:
    """At a target. Labels are read only at a source that is `posing` as one."""
    site, answers, task, tested = fit.site, fit.answers, fit.plan.task, fit.answers.tested
    anchor = {n.removeprefix(ANCHOR): inbox.pop(n) for n in list(inbox) if n.startswith(ANCHOR)}
    predictor = fit.predictor(inbox)
    outputs = outputs_of(site, predictor, tested)
    predicted = task.decode(outputs)
    believed = PREDICTORS["network"](site.network, anchor) if anchor else predictor.unadapted()
    if believed is not predictor:
        outputs = outputs_of(site, believed, tested)
    belief = Belief.calibrated(task, outputs, spread)
    draws = FEW_DRAWS if posing else DRAWS
    reply = Expectation(n=len(tested), implied=implied(task, belief, predicted, draws))
    if posing and len(answers.scored):
        known = torch.isin(torch.from_numpy(tested), torch.from_numpy(answers.scored)).numpy()
        y, some = answers.y[tested[known]], thinned(int(known.sum()))
        patients, groups = (
            answers.rows.patients.of(tested[known]),
            groups_of(answers.rows, tested[known]),
        )
        scores = task.shared(y, predicted[known], patients)

        def intervals(groups: Ints | None) -> dict[str, tuple[float, float]]:
            found = task.intervals(y, predicted[known], groups, patients)
            return {name: found[name] for name in scores if name in found}

        reply.truth = Truth(
            scores=scores,
            intervals=intervals(groups),
            by_row={} if groups is None else intervals(None),
            miscalibration=miscalibration(
                task, belief.of(known).of(some), torch.from_numpy(y[some])
            ),
        )
    return reply


@record("site-level sums")
def moments(fit: SiteFit, inbox: Inbox) -> shift.Moments:
    return shift.moments(fit.site.features, fit.site.training, fit.answers.rows.group)


@record("site-level sums")
def effects(fit: SiteFit, inbox: Inbox, moves: list[shift.Move]) -> Effects:
    site, predictor = fit.site, fit.predictor(inbox)
    return Effects(
        effects=shift.effects(fit.plan.task, predictor, site.features, site.training, moves)
    )
