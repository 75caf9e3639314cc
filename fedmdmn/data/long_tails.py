"""A long-tailed column is used as `arcsinh(x / knee)`, if the sources' labels go better with that.

It is a logarithm that also takes zero and negative values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from pydantic import BaseModel

from fedmdmn.data.label_sample import LabelSample, standard
from fedmdmn.data.outliers import ENOUGH
from fedmdmn.values import Floats

_SAMPLE = 2_500
CLEAR_GAIN = 4
"""The log likelihood ratio from which logarithms suit a column better."""
_WIDE, _SKEWED = 0.6, 2
"""A long tail: the least spread of a column's logarithms, and the skew that goes with it."""


class Logs(BaseModel):
    """Of the sizes of a column's values that are not zero."""

    mean: float
    spread: float
    zeros: float = 0
    negatives: float = 0
    """Shares of all its values, to the nearest twentieth."""


class Bend(NamedTuple):
    knee: float
    mean: float
    scale: float


def logs_of(values: Floats) -> Logs | None:
    """None for a few distinct values, which these figures would help to work out."""
    values = values[:: -(-len(values) // _SAMPLE) or 1]
    sizes = np.log(np.abs(values[values != 0]))
    if len(np.unique(sizes)) <= ENOUGH:
        return None
    low, high = np.quantile(sizes, [0.01, 0.99], method="nearest")
    sizes = sizes.clip(low, high)
    zeros, negatives = (round(20 * float(rows.mean())) / 20 for rows in (values == 0, values < 0))
    mean, spread = round(float(sizes.mean()), 3), round(float(sizes.std()), 3)
    return Logs(mean=mean, spread=spread, zeros=zeros, negatives=negatives)


def _knee(logs: Logs) -> float:
    """The size above which `arcsinh(x / knee)` is a logarithm. Most values lie there."""
    return float(f"{np.exp(logs.mean - logs.spread * (1 if logs.negatives else 2)):.2g}")


def is_skewed(values: Floats) -> bool:
    return bool((standard(np.abs(values)) ** 3).mean() >= _SKEWED)


def gain_from_logs(values: Floats, logs: Logs, labels: LabelSample, reach: float = np.inf) -> int:
    """At a source: how much better the logarithms go with the label than values up to `reach` do.

    It is a log likelihood ratio, which adds up over sites.
    """
    values, told = values[labels.index], labels.quantity is not None or len(labels.rows) > 1
    if logs.spread < _WIDE or not told or len(values) < ENOUGH or not is_skewed(values):
        return 0
    plain, bent = (
        1 - min(labels.explained(standard(x)), 0.999)
        for x in (values.clip(-reach, reach), np.arcsinh(values / _knee(logs)))
    )
    return round(len(values) / 2 * float(np.log(plain / bent)))


def bend_of(sites: Sequence[tuple[int, Logs]]) -> Bend:
    """From each site's rows and logs. The scale is that of log-normal values: about right."""
    shares = np.array([rows for rows, _ in sites]) / sum(rows for rows, _ in sites)
    figures = np.array([list(logs.model_dump().values()) for _, logs in sites])
    knee = _knee(Logs(**dict(zip(Logs.model_fields, shares @ figures, strict=True))))
    (centre, spread, zeros, negatives), (nodes, weights) = figures.T[..., None], hermegauss(15)
    bent = np.arcsinh(np.exp(centre + spread * nodes) / knee)
    mean, square = (
        float(shares @ each @ weights / weights.sum())
        for each in ((1 - zeros - 2 * negatives) * bent, (1 - zeros) * bent**2)
    )
    return Bend(knee, mean, max(square - mean**2, 1e-6) ** 0.5)
