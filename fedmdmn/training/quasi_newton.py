"""The linear model of `newton.py` for wide data: L-BFGS, on summed gradients alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fedmdmn.training.newton import Solution
from fedmdmn.values import Floats

RIDGES = (1e-3, 1e-4, 1e-5, 1e-6)
"""In units of the rows' summed squared distance from their mean; strongest first."""
_STEPS_A_RIDGE, _LAST_STEPS, _STEPS_IF_GIVEN = 30, 100, 300

Gradients = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
"""One exchange, at coefficients and offsets: the misfit, its gradient, and each source's own."""


@dataclass(frozen=True)
class Rows:
    """What is known of the sources' rows."""

    centre: Tensor
    variance: float
    """A row's mean squared distance from the centre."""
    count: int
    scales: Tensor | float = 1.0
    """The ridge is on each slope over its scale."""

    @property
    def unit(self) -> float:
        """About the spread along one of the leading directions."""
        return float((self.variance / 50) ** 0.5)


def _minimised(ask: Gradients, at: Solution, rows: Rows, steps: int) -> Solution:
    """It works on centred inputs, with intercepts in a `unit` that curves them like the slopes."""
    centre, unit, scales = rows.centre, rows.unit, rows.scales
    sizes = [at.coefficients[:, :-1].numel(), len(at.coefficients), at.offsets.numel()]
    with_offsets = at.offset_ridge < torch.inf
    offset_ridge = at.offset_ridge if with_offsets else 0.0

    def unpacked(values: Floats) -> tuple[Tensor, Tensor]:
        slopes, level, offsets = torch.tensor(values).split(sizes)
        slopes = slopes.view(len(level), -1) * scales
        intercepts = unit * level - slopes @ centre
        return torch.cat([slopes, intercepts[:, None]], dim=1), unit * offsets.view_as(at.offsets)

    def penalised(values: Floats) -> tuple[float, Floats]:
        coefficients, offsets = unpacked(values)
        misfit, total, own = ask(coefficients, offsets)
        slopes = coefficients[:, :-1] / scales
        penalty = at.ridge * slopes.square().sum() + offset_ridge * offsets.square().sum()
        parts = (
            (total[:, :-1] - total[:, -1:] * centre) * scales + at.ridge * slopes,
            unit * total[:, -1],
            unit * (own + offset_ridge * offsets) * with_offsets,
        )
        return float(misfit + penalty / 2), torch.cat([p.flatten() for p in parts]).numpy()

    slopes = at.coefficients[:, :-1]
    first = slopes / scales, (at.coefficients[:, -1] + slopes @ centre) / unit, at.offsets / unit
    start = np.concatenate([part.flatten().numpy() for part in first])
    found = minimize(
        penalised, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-8}
    )
    coefficients, offsets = unpacked(found.x)
    return replace(at, coefficients=coefficients, offsets=offsets, misfit=float(found.fun))


def solve(ask: Gradients, start: Solution, rows: Rows) -> Solution:
    """With the ridge that `start` has."""
    return _minimised(ask, start, rows, _STEPS_IF_GIVEN)


def tuned(
    ask: Gradients, validate: Callable[[Tensor, Tensor], float], start: Solution, rows: Rows
) -> Solution:
    """The ridge is weakened for as long as that lowers the validation misfit."""
    best, least = start, np.inf
    for ridge in RIDGES:
        found = replace(best, ridge=ridge * rows.count * rows.variance)
        found = _minimised(ask, found, rows, _STEPS_A_RIDGE)
        misfit = validate(found.coefficients, found.offsets)
        if misfit >= least > 0:
            break
        best, least = found, misfit
        if not misfit and ridge == RIDGES[1]:  # no rows validate, so take a middling one
            break
    return best


def refitted(ask: Gradients, trial: Solution, rows: Rows) -> Solution:
    """With the trial's ridge, on more rows.

    It starts elsewhere, since two gradients at one point would differ by just the further rows.
    """
    start = replace(trial, coefficients=trial.coefficients / 2)
    return _minimised(ask, start, rows, _LAST_STEPS)
