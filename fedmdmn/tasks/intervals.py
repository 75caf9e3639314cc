"""Scores with 95% intervals that hold for few rows. benchmarks/coverage.py measures how often.

`group` numbers each row's independent unit from 0: the row itself, or its patient or recording.
A group's rows enter every interval together, as one sum.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fedmdmn.values import Floats, Ints, Json

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))
_PRIOR_GROUPS = 5
"""A variance estimated from few groups is drawn towards a model's, which counts as this many."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    influence: Floats | None = None
    """What each group adds to the error, to first order. `mean_of` needs it."""

    def over(self, divisor: float) -> "Estimate":
        assert self.interval
        low, high = self.interval
        return Estimate(self.value / divisor, (low / divisor, high / divisor))


def numbered(groups: Ints | None, rows: int) -> Ints:
    return np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]


def effective(sizes: NDArray[Any]) -> float:
    """How many equal groups are worth as much as groups of these sizes (Kish)."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def share(values: NDArray[Any], group: Ints, among: NDArray[np.bool_] | None = None) -> Estimate:
    """The mean of values from 0 to 1. For single rows of 0 or 1, this is Clopper and Pearson's.

    Each end is a quantile of the mean under a Bayesian bootstrap of the groups, with one more
    group that is all 0 or all 1 (Gaffke's bound), taken from the beta distribution that has the
    same mean and variance.
    """
    counted = np.ones(len(group)) if among is None else among
    sizes, sums = np.bincount(group, counted), np.bincount(group, values * counted)
    total, count = sizes.sum(), np.count_nonzero(sizes)
    value, extra = float(sums.sum() / total), total / effective(sizes)

    def end(extreme: int, level: float) -> float:
        mean = (sums.sum() + extra * extreme) / (total + extra)
        squares = ((sums - sizes * mean) ** 2).sum() + (extra * (extreme - mean)) ** 2
        variance = squares / (total + extra) ** 2 * (count + 1) / (count + 2)
        if not (variance and 0 < mean < 1):
            return extreme
        weight = mean * (1 - mean) / variance - 1
        return float(special.betaincinv(weight * mean, weight * (1 - mean), level))

    ends = min(end(0, TAIL), value), max(end(1, 1 - TAIL), value)
    return Estimate(value, ends, (sums - sizes * value) / total)


def share_of_estimates(values: Floats, group: Ints) -> Estimate:
    """A share that is the mean of values with no bounds, such as pseudo-observations.

    The interval is Clopper and Pearson's, for as many rows as give the same variance.
    """
    value = float(values.mean().clip(0, 1))
    influence = np.bincount(group, values - values.mean()) / len(values)
    variance = float(influence @ influence)
    rows = value * (1 - value) / variance if 0 < value < 1 and variance else len(influence)
    return Estimate(value, exact_interval(value, rows), influence)


def exact_interval(value: float, rows: float) -> tuple[float, float]:
    """Clopper and Pearson's, for this share of so many rows."""
    some, rest = rows * value, rows * (1 - value)
    low = special.betaincinv(some, rest + 1, TAIL) if some else 0.0
    return float(low), float(special.betaincinv(some + 1, rest, 1 - TAIL) if rest else 1.0)


def concordance(value: float, influence: Floats, first: float, second: float) -> Estimate:
    """The share of rightly ordered pairs, between `first` groups of one kind and `second` others.

    The interval is every true value from which this one is no surprise (Newcombe 2006, method
    5). Its variance is scaled towards the measured one, which is DeLong's for an AUC.
    """

    def modelled(true: Any) -> Any:
        shared = (1 - true) / (2 - true) + true / (1 + true)
        return true * (1 - true) * (1 + ((first + second) / 2 - 1) * shared) / (first * second)

    # Near 0 or 1, the few pairs that go the other way are all that the variance is measured on.
    known = (min(first, second) - 1) * 2 * min(value, 1 - value)
    ratio = influence @ influence / modelled(value) if known else 1.0
    scale = (known * ratio + _PRIOR_GROUPS) / (known + _PRIOR_GROUPS)
    inside, outside = np.full(2, value), np.array([0.0, 1.0])
    for _ in range(50):
        middle = (inside + outside) / 2
        near = abs(middle - value) - 0.5 / (first * second) <= Z * np.sqrt(scale * modelled(middle))
        inside, outside = np.where(near, middle, inside), np.where(near, outside, middle)
    return Estimate(value, (float(outside[0]), float(outside[1])), influence)


def mean_of(estimates: Iterable[Estimate], least: float = 1.0) -> Estimate:
    """The mean of several shares, with their margins added as variances are (Zou's MOVER).

    Their correlation multiplies the variance by a measured factor, which is `least` or more.
    """
    points, together, apart = [], np.zeros(1), 0.0
    for each in estimates:
        assert each.interval and each.influence is not None
        points.append([each.value, *each.interval])
        together = together + each.influence
        apart += float(each.influence @ each.influence)
    values, ends = np.hsplit(np.array(points), [1])
    correlated = max(least, together @ together / apart) if apart else least
    below, above = np.sqrt(correlated * ((ends - values) ** 2).sum(axis=0)) / len(values)
    value = float(values.mean())
    return Estimate(value, (max(0.0, value - below), min(1.0, value + above)))


def size(values: Floats, group: Ints, usual: float) -> Estimate:
    """The mean of values that are never negative, and may have a long tail: Student's on its log.

    Few rows seldom show the tail, so their variance over their squared mean is drawn towards
    `usual`, and the more firmly the longer that tail is. The degrees of freedom are
    Satterthwaite's, which are few if a few groups dominate.
    """
    value, sizes = float(values.mean()), np.bincount(group)
    count = effective(sizes)
    if len(sizes) < 2 or not value:
        return Estimate(value, None)
    squares = (np.bincount(group, values / value - 1) / len(values)) ** 2
    weight = _PRIOR_GROUPS * usual
    variance = (count * squares.sum() + weight * usual / count) / (count - 1 + weight)
    freedom = min(count - 1, 2 * effective(squares)) if squares.any() else count - 1
    margin = special.stdtrit(freedom + _PRIOR_GROUPS, 1 - TAIL) * sqrt(variance)
    centre = value * np.exp(variance / 2)
    return Estimate(value, (float(centre * np.exp(-margin)), float(centre * np.exp(margin))))


def unscorable(outputs: NDArray[Any]) -> str | None:
    if len(outputs) == 0:
        return "there are no labelled rows to score."
    return None if np.isfinite(outputs).all() else "the model's outputs are not finite."


def entry(found: Mapping[str, Estimate | str], trivial: Mapping[str, float]) -> Json:
    """A site's scores as a result has them. A string says why its score is not defined."""
    known = {name: each for name, each in found.items() if isinstance(each, Estimate)}
    nothing = dict.fromkeys(found)
    spans = {
        name: each.interval and list(map(float, each.interval)) for name, each in known.items()
    }
    return {
        **nothing,
        **{name: each.value for name, each in known.items()},
        "intervals": nothing | spans,
        "trivial": nothing | {name: trivial.get(name) for name in known},
        "undefined": {name: why for name, why in found.items() if name not in known},
    }
