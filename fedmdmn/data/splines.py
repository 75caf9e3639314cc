"""Restricted cubic splines: cubic between the knots, and straight beyond the outer two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from fedmdmn.values import Floats

USUAL_KNOTS: tuple[float, ...] = tuple(ndtri([0.05, 0.35, 0.65, 0.95]).tolist())
"""In standard deviations. Sums give no quantiles, so these are a normal column's."""


@dataclass(frozen=True)
class Curve:
    """`constant + line * z + sum(cubes * max(z - knots, 0) ** 3)`, of a standardised value z."""

    knots: tuple[float, ...]
    constant: float
    line: float
    cubes: tuple[float, ...]

    def __call__(self, z: Floats) -> Floats:
        """Exactly 0 at the mean, which stands for a missing value."""
        value = self.constant + self.line * z + _cubes(z, self.knots) @ self.cubes
        return np.where(z == 0, 0, value)


def _cubes(z: Floats, knots: Sequence[float]) -> Floats:
    return np.asarray(np.maximum(z[:, None] - knots, 0) ** 3)


@cache
def curves(knots: tuple[float, ...]) -> list[Curve]:
    """What a spline adds to a straight line: two inputs fewer than it has knots.

    For a normal column they are uncorrelated and of variance 1, so a penalty treats them alike.
    """
    if not knots:
        return []
    *inner, before, last = knots
    ends = np.array([(knot - last, before - knot) for knot in inner]).T / (last - before)
    cubes, z = np.vstack([np.eye(len(inner)), ends]), ndtri((np.arange(1000) + 0.5) / 1000)
    basis = np.column_stack([np.ones(len(z)), z, _cubes(z, knots) @ cubes])
    root = np.linalg.cholesky(basis.T @ basis / len(z) + 1e-9 * np.eye(len(knots)))
    found = []
    for _, line, *shares in np.linalg.inv(root)[2:].tolist():
        own = cubes @ shares
        at_mean = float(_cubes(np.zeros(1), knots)[0] @ own)
        found.append(Curve(knots, -at_mean, line, tuple(own.tolist())))
    return found
