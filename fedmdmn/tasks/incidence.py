"""The chance of the event by a horizon, where another event can rule it out.

Each cause has its own proportional hazard. Its baseline is constant over each of `STEPS` equal
steps up to the horizon, and is the sources' events there over their weighted time at risk.
A label's second number is 1 for the event, -1 for a competing one and 0 for censoring.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.values import Floats

BASELINE = "baseline"
"""Among a model's tensors, (causes, steps): the hazard in each step where an output is 0."""
STEPS, CAUSES = 12, (1, -1)
_PRIOR_EVENTS = 4
"""A site's baseline is expected to be within a factor of about exp(1 / sqrt(this)) of the usual."""


def _relative(outputs: Tensor) -> Tensor:
    return outputs.double().clamp(-50, 50).exp()


def risk(outputs: Tensor, baseline: Tensor) -> Tensor:
    """The cumulative incidence of the first cause, from log relative hazards (rows, causes)."""
    hazards = _relative(outputs)[:, :, None] * baseline
    both = hazards.sum(dim=1)
    after = both.cumsum(dim=1)
    ended = (both - after).exp() - (-after).exp()
    return (ended * hazards[:, 0] / (both + 1e-30)).sum(dim=1)


def _steps_lived(time: NDArray[Any], horizon: float) -> Floats:
    """(rows, steps + 1): how much of each step a row was followed, and how many steps after."""
    lived = time.astype(float)[:, None] * STEPS / horizon - np.arange(STEPS + 1)
    return np.asarray(lived.clip(0, [*[1] * STEPS, np.inf]))


def _blocks(ends: NDArray[Any], status: NDArray[Any], patients: Patients) -> list[range]:
    """Runs of steps, in none of which follow-up ends in some way for just a few patients."""
    starts = [0]
    for step in range(1, int(ends.max()) + 1):
        sides = (ends >= starts[-1]) & (ends < step), ends >= step
        if not any(patients.few(side & (status == s)) for side in sides for s in (0, *CAUSES)):
            starts.append(step)
    return [*map(range, starts, [*starts[1:], STEPS + 1])]


def exposure(
    y: NDArray[Any], outputs: Tensor, horizon: float, patients: Patients
) -> tuple[Floats, Floats]:
    """A site's events, and its time at risk weighted by hazard, each (causes, steps).

    Where steps had to be joined, each gets an even share. So no patient's own time leaves.
    """
    lived, causes = _steps_lived(y[:, 0], horizon), CAUSES[: outputs.shape[1]]
    ends = np.maximum((lived > 0).sum(axis=1) - 1, 0)
    reached = max(s for s in range(STEPS) if not s or patients.count(ends >= s) >= patients.least)
    events = np.array([np.bincount(ends, y[:, 1] == cause, STEPS + 1) for cause in causes])
    exact, sent = (
        np.stack([events, _relative(outputs).numpy().T @ lived]),
        np.zeros((2, len(causes), STEPS)),
    )
    for block in _blocks(ends, y[:, 1], patients):
        if shown := [step for step in block if step <= reached]:
            sent[..., shown] = exact[..., block].sum(axis=-1, keepdims=True) / len(shown)
    return sent[0], sent[1]


def relevelled(
    baseline: Tensor, y: NDArray[Any], before: Tensor, after: Tensor, horizon: float
) -> Tensor:
    """The baseline for a new site's model, whose outputs on labelled rows were `before`.

    The events expected of those rows move towards the number that they had.
    """
    lived = torch.from_numpy(_steps_lived(y[:, 0], horizon)[:, :STEPS]) @ baseline.T
    old, new = ((_relative(outputs) * lived).sum(dim=0) for outputs in (before, after))
    seen = old.new_tensor(
        [((y[:, 1] == c) & (y[:, 0] <= horizon)).sum() for c in CAUSES[: len(old)]]
    )
    factor = (seen + _PRIOR_EVENTS) / (old + _PRIOR_EVENTS) * (old / new).nan_to_num(1.0)
    return baseline * factor[:, None]


def struck_by(y: NDArray[Any], horizon: float) -> Mask:
    return np.asarray((y[:, 1] > 0) & (y[:, 0] <= horizon))


def outcomes_by(y: NDArray[Any], horizon: float) -> Floats | None:
    """For each row, what stands for 1 if it had the event by then, and 0 if it had not.

    These are pseudo-observations: their mean is the Aalen-Johansen estimate, and their spread
    gives its error. None if no one was followed for so long.
    """
    time, status = y[:, 0], y[:, 1]
    if time.max() < horizon and not status[time == time.max()].all():
        return None
    moment = np.unique(time, return_inverse=True)[1]
    at_risk = np.bincount(moment)[::-1].cumsum()[::-1]
    struck, ended = struck_by(y, horizon), (status != 0) & (time <= horizon)
    own, either = (np.bincount(moment, each) / at_risk for each in (struck, ended))
    free = np.append(1, np.cumprod(1 - either)[:-1])
    total = float(free @ own)
    later = (total - np.cumsum(free * own)) / np.where(either < 1, 1 - either, 1)
    expected = np.cumsum((free * own - later * either) / at_risk)
    jumps = (free[moment] * struck - later[moment] * ended) / at_risk[moment]
    return np.asarray(total + len(y) * (jumps - expected[moment]))
