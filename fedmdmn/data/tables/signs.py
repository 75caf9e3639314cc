"""At a site: the coarse figures from which the server tells dirty columns from honest ones.

Each rests on many rows, and is rounded.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fedmdmn.data.outliers import ENOUGH, SHARED
from fedmdmn.data.tables.columns import Column
from fedmdmn.privacy.counts import Patients
from fedmdmn.values import Floats, Ints

_WIDE, _SKEWED = 0.6, 2
"""A long tail: the least spread of a column's logarithms, and the skew that goes with it."""
_SAMPLE = 5_000
_MOST_CLASSES = 12
_MOST_CATEGORIES = 8


class Logs(BaseModel):
    """Of the sizes of a column's values that are not zero."""

    mean: float
    spread: float
    zeros: float = 0
    negatives: float = 0
    """Shares of all its values, to the nearest twentieth."""


class Trends(BaseModel):
    """How a source's classes differ in each column and each common category."""

    rows: dict[str, int] = {}
    """The patients of each class that is large enough to describe."""
    scores: dict[str, list[int]] = {}
    """By column, each class's mean rank in whole standard errors from the site's."""
    overlap: float = 1
    """How many times over the columns tell the same thing."""


def logs_of(values: Floats) -> Logs | None:
    """None for a few distinct values, which these figures would help to work out."""
    sizes = np.log(np.abs(values[values != 0]))
    if len(np.unique(sizes)) <= ENOUGH:
        return None
    low, high = np.quantile(sizes, [0.01, 0.99], method="nearest")
    sizes = sizes.clip(low, high)
    zeros, negatives = (round(20 * float(rows.mean())) / 20 for rows in (values == 0, values < 0))
    mean, spread = round(float(sizes.mean()), 3), round(float(sizes.std()), 3)
    return Logs(mean=mean, spread=spread, zeros=zeros, negatives=negatives)


def knee_of(logs: Logs) -> float:
    """The size above which `arcsinh(x / knee)` is a logarithm. Most values lie there."""
    return float(f"{np.exp(logs.mean - logs.spread * (1 if logs.negatives else 2)):.2g}")


def _standard(values: NDArray[Any]) -> Floats:
    """Zero where missing, and of mean square one."""
    known = ~np.isnan(values)
    centred = np.where(known, values - values[known].mean(), 0) if known.any() else known * 0.0
    return np.asarray(centred / (np.sqrt((centred**2).mean()) or 1))


def _ranks(values: Floats) -> Floats:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (counts.cumsum() - counts / 2)[place])


class Outcome:
    """A sample of a source's labels, to set its columns against."""

    def __init__(self, labels: NDArray[Any], patients: Patients) -> None:
        if labels.ndim > 1:
            labels = np.select([labels[:, 1] > 0, labels[:, 1] == 0], ["event", "censored"], "")
        numbers = labels.dtype.kind == "f"
        known = np.flatnonzero(~np.isnan(labels) if numbers else labels != "")
        self.sample, self.least = np.random.default_rng(0).permutation(known), patients.least
        if patients.group is not None:  # one row of each, so that the rows are independent
            first = np.unique(patients.group[self.sample], return_index=True)[1]
            self.sample = self.sample[np.sort(first)]
        self.sample = self.sample[:_SAMPLE]
        labels = labels[self.sample]
        self.quantity = _standard(labels) if numbers and len(labels) else None
        names, counts = np.unique(labels[: 0 if numbers else None], return_counts=True)
        common = [
            i for i in np.argsort(-counts, kind="stable") if counts[i] >= max(self.least, SHARED)
        ]
        self.rows = {str(names[i]): int(counts[i]) for i in sorted(common[:_MOST_CLASSES])}
        self.members = np.array([labels == name for name in self.rows], float)

    def _explained(self, x: Floats) -> float:
        """The share of a standardised column's variance that the label explains."""
        if self.quantity is not None:
            return float((x * self.quantity).mean() ** 2)
        return float(((self.members @ x) ** 2 / self.members.sum(axis=1)).sum() / len(x))

    def gain_from_logs(self, values: Floats, logs: Logs, reach: float) -> int:
        """How much better the logarithms go with the label than values up to `reach` do.

        It is a log likelihood ratio, which adds up over sites.
        """
        told = self.quantity is not None or len(self.rows) > 1
        if logs.spread < _WIDE or not told or len(self.sample) < ENOUGH:
            return 0
        values = values[self.sample]
        if (_standard(np.abs(values)) ** 3).mean() < _SKEWED:
            return 0
        plain, bent = (
            1 - min(self._explained(_standard(x)), 0.999)
            for x in (values.clip(-reach, reach), np.arcsinh(values / knee_of(logs)))
        )
        return round(len(values) / 2 * float(np.log(plain / bent)))

    def trends(self, columns: dict[str, Column]) -> Trends:
        if len(self.rows) < 2:
            return Trends()
        sizes = self.members.sum(axis=1)
        scores, together, apart = {}, np.zeros(self.members.shape), 0.0
        for key, column in columns.items():
            for name, values in self._views(key, column[self.sample]).items():
                x = _standard(values)
                z = self.members @ x / np.sqrt(sizes)
                together, apart = together + z[:, None] * x, apart + float(z @ z)
                if (whole := z.round().astype(int)).any():
                    scores[name] = whole.tolist()
        overlap = float(together.var(axis=1).sum()) / (apart or 1)
        return Trends(rows=self.rows, scores=scores, overlap=round(max(1.0, overlap), 1))

    def _views(self, key: str, column: Column) -> dict[str, Floats]:
        """A number's ranks, or whether each row has each category that many have and lack."""
        many = 2 * max(self.least, 5)
        if column.identifier or column.present().sum() < many:
            return {}
        present = column.present()
        counts: Ints = np.unique(column.values[present], return_counts=True)[1]
        if counts.sum() - counts.max() < many:
            return {}
        if column.kind != "category":
            return {key: _ranks(column.values)}
        counts = np.bincount(column.values[present])
        return {
            f"{key}\n{column.words[i].casefold()}": np.where(present, column.values == i, np.nan)
            for i in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
            if counts[i] >= many
        }
