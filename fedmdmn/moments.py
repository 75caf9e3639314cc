"""Means and spreads from site-level sums."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.values import Floats, Json


def moments(x: NDArray[Any], uses: NDArray[Any] | None = None) -> Json:
    """Each column's count, mean and summed squared deviation, skipping NaN. `x` is (n, columns).

    With `uses`, each row counts so many times.
    """
    times = np.ones((len(x), 1), bool) if uses is None else uses[:, None]
    count = (~np.isnan(x) * times).sum(axis=0)
    total = np.nansum(x if uses is None else x * times, axis=0, dtype=np.float64)
    mean = total / np.maximum(count, 1)
    squares = np.zeros_like(mean)
    for start in range(0, len(x), 65_536):
        part = slice(start, start + 65_536)
        squares += np.nansum((x[part] - mean) ** 2 * times[part], axis=0)
    return {"count": count.tolist(), "mean": mean.tolist(), "squares": squares.tolist()}


def mean_and_variance(parts: Iterable[Json]) -> tuple[Floats, Floats]:
    """What the rows behind some `moments` would have, taken together."""
    parts = list(parts)
    count, means, squares = (
        np.array([part[key] for part in parts], dtype=np.float64)
        for key in ("count", "mean", "squares")
    )
    total = np.maximum(count.sum(axis=0), 1)
    mean = (count * means).sum(axis=0) / total
    return mean, (squares + count * (means - mean) ** 2).sum(axis=0) / total


def mean_and_scale(sites: Iterable[Json]) -> tuple[Floats, Floats]:
    """The mean and standard deviation that the pooled rows would have; 1 for a constant column."""
    mean, variance = mean_and_variance(sites)
    scale = np.sqrt(variance)
    return mean, np.where(scale > 1e-12 * np.abs(mean), scale, 1.0)
