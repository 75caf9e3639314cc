"""A source's part in the baseline hazard of a finished model."""

import numpy as np
import torch

from fedmdmn.clients.scoring import outputs_of
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, Payload, Total, exchange
from fedmdmn.core.site import Source
from fedmdmn.tasks.incidence import CAUSES, STEPS, exposure

_BY_STEP = Total("events and time at risk", (len(CAUSES), STEPS), torch.float64)


@exchange(events=_BY_STEP, time=_BY_STEP)
def at_risk(fit: SiteFit, inbox: Inbox) -> Payload:
    site, horizon = fit.site, fit.plan.labels.horizon
    assert isinstance(site, Source) and horizon
    index = np.union1d(site.training, site.validation)
    outputs = outputs_of(site, fit.predictor(inbox), index)
    sums = np.zeros((2, len(CAUSES), STEPS))
    sums[:, : outputs.shape[1]] = exposure(site.y[index], outputs, horizon, site.patients.of(index))
    return dict(zip(("events", "time"), torch.from_numpy(sums), strict=True))
