"""Fit a model's outputs to a site with a few of its labels: new offsets, and one new slope."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from scipy.optimize import minimize
from torch import Tensor

from fedmdmn.forecast.implied import Belief
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats


@dataclass(frozen=True)
class Prior:
    """How far a site's offsets, and the logarithm of its slope, usually are from zero."""

    offset: float
    slope: float


_FREE = Prior(offset=3.0, slope=1.0)


@dataclass(frozen=True)
class Recalibration:
    slope: float
    offsets: Tensor

    def of(self, belief: Belief) -> Belief:
        return Belief(self.slope * belief.outputs + self.offsets, belief.noise)


class Miscalibration(BaseModel):
    """How far off a model was at a source that posed as a target."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    offset: float
    """The mean square of the offsets that its labels ask for, less what chance gives."""
    log_slope: float
    drift: float = Field(ge=0)
    """The squared distance of its mean prediction from the sources' class shares."""
    false_drift: float
    """As large as `drift` if its own shares were the sources', and 0 if they were as predicted."""


def recalibrated(
    task: Task, belief: Belief, y: Tensor, centre: Tensor, prior: Prior
) -> Recalibration:
    """The most probable change, given labels. The slope turns about `centre`, the mean output."""

    def penalised(values: Floats) -> tuple[float, Floats]:
        units = torch.tensor(values, requires_grad=True)
        slope, offsets = (prior.slope * units[0]).exp(), prior.offset * units[1:]
        outputs = centre + slope * (belief.outputs - centre) + offsets
        total = task.misfit(outputs, y, belief.noise) + units.square().sum() / 2
        return float(total.detach()), torch.autograd.grad(total, units)[0].numpy()

    start = np.zeros(1 + len(centre))
    bounds = [(-5, 5)] + [(None, None)] * len(centre)
    units = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    slope = float(np.exp(prior.slope * units[0]))
    return Recalibration(slope, prior.offset * torch.tensor(units[1:]) + (1 - slope) * centre)


def miscalibration(task: Task, belief: Belief, y: Tensor) -> Miscalibration:
    centre, usual = belief.outputs.mean(dim=0), task.to_usual(belief.outputs)

    def error(shift: Tensor) -> Tensor:
        """The mean prediction less the mean label, as the gradient in the offsets."""
        shift = shift.clone().requires_grad_()
        return torch.autograd.grad(task.misfit(belief.outputs + shift, y, 1.0) / len(y), shift)[0]

    own = error(torch.zeros_like(usual))
    drift = own - error(usual)
    found = recalibrated(task, belief, y, centre, _FREE)
    offsets, count = found.offsets - (1 - found.slope) * centre, len(centre)
    ones = torch.ones(len(y), 1, dtype=torch.float64)
    curvature = task.curvature(ones, found.of(belief).outputs, y)[:, 0, :, 0] / belief.noise**2
    covariance = torch.linalg.inv(curvature + torch.eye(count) / _FREE.offset**2)
    chance = (covariance @ curvature @ covariance).trace()
    return Miscalibration(
        offset=float(offsets @ offsets - chance) / max(count - 1, 1),
        log_slope=np.log(found.slope),
        drift=float(drift @ drift),
        false_drift=float(drift @ own),
    )
