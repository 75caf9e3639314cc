"""The Gaussian mechanism on sums over patients, with OpenDP's sampler and accountant.

A cost is a rho of zero-concentrated differential privacy (Bun and Steinke 2016), so costs add.
Two data sets are neighbours if one has a patient more, with all of that patient's rows.
"""

from collections.abc import Iterable
from functools import cache
from math import log, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.values import Floats

_GRID = 2**20
"""A vector of length one, as integers. Sums of floats round in ways that depend on the rows."""


def deviation(rho: float) -> float:
    """The standard deviation of the noise on each entry of a sum that costs `rho`."""
    return (1 + 1e-9) / sqrt(2 * rho)


def _gaussian(rho: float) -> Any:
    """OpenDP's discrete Gaussian. It draws from the system's entropy, and takes no seed."""
    from opendp import domains, measurements, metrics, mod  # 260 MB, so only for a private run

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(
        integers, metrics.l2_distance(T="f64"), _GRID * deviation(rho)
    )


def noised_sum(patients: Iterable[NDArray[Any]], width: int, rho: float) -> Floats:
    """Cut each patient's vector to length one, add them up, and add the noise that costs `rho`.

    `patients` come in blocks of shape (patients, width). A vector that is not finite counts as 0.
    """
    exact = np.zeros(width, np.int64)
    for block in patients:
        block = block.astype(np.float64)
        with np.errstate(over="ignore"):
            length = np.linalg.norm(block, axis=1, keepdims=True)
        block[~np.isfinite(length[:, 0])] = 0
        block *= (_GRID - 1) / np.fmax(length, 1)
        exact += block.astype(np.int64).sum(axis=0)  # rounds towards zero, so no vector grows
    mechanism = _gaussian(rho)
    assert mechanism.map(float(_GRID)) <= rho
    return np.array(mechanism(exact), np.float64) / (_GRID - 1)


def epsilon_of(rho: float, delta: float) -> float:
    """The epsilon that costs of `rho` in all amount to, at this delta."""
    from opendp import combinators

    if not 0 < rho < 1000:  # the library overflows, so the looser bound of Bun and Steinke
        return rho + 2 * sqrt(rho * log(1 / delta))
    profile = combinators.make_zCDP_to_approxDP(_gaussian(rho)).map(float(_GRID))
    return float(profile.epsilon(delta))


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The most that may be spent within this epsilon and delta."""
    low, high = 1e-16, 1 + epsilon
    while epsilon_of(high, delta) <= epsilon:  # only at a delta near one
        high *= 2
    for _ in range(30):
        middle = sqrt(low * high)
        low, high = (middle, high) if epsilon_of(middle, delta) <= epsilon else (low, middle)
    return low
