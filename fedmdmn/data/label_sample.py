"""At a source: a sample of its labels, to set its columns against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.outliers import SHARED
from fedmdmn.privacy.counts import Patients
from fedmdmn.values import Floats

_SAMPLE = 2_500
_MOST_CLASSES = 12


def standard(values: NDArray[Any]) -> Floats:
    """Zero where missing, and of mean square one."""
    known = ~np.isnan(values)
    centred = np.where(known, values - values[known].mean(), 0) if known.any() else known * 0.0
    return np.asarray(centred / (np.sqrt((centred**2).mean()) or 1))


class LabelSample:
    """`members` marks the rows of each common class; or else the label is a `quantity`."""

    def __init__(self, labels: NDArray[Any], patients: Patients) -> None:
        if labels.ndim > 1:
            labels = np.select([labels[:, 1] > 0, labels[:, 1] <= 0], ["event", "censored"], "")
        numbers = labels.dtype.kind == "f"
        known = np.flatnonzero(~np.isnan(labels) if numbers else labels != "")
        self.index, self.least = np.random.default_rng(0).permutation(known), patients.least
        if patients.group is not None:  # one row of each, so that the rows are independent
            first = np.unique(patients.group[self.index], return_index=True)[1]
            self.index = self.index[np.sort(first)]
        self.index = self.index[:_SAMPLE]
        labels = labels[self.index]
        self.quantity = standard(labels) if numbers and len(labels) else None
        names, counts = np.unique(labels[: 0 if numbers else None], return_counts=True)
        common = [
            i for i in np.argsort(-counts, kind="stable") if counts[i] >= max(self.least, SHARED)
        ]
        self.rows = {str(names[i]): int(counts[i]) for i in sorted(common[:_MOST_CLASSES])}
        self.members = np.array([labels == name for name in self.rows], float)

    def explained(self, x: Floats) -> float:
        """The share of a standardised column's variance that the label explains."""
        if self.quantity is not None:
            return float((x * self.quantity).mean() ** 2)
        return float(((self.members @ x) ** 2 / self.members.sum(axis=1)).sum() / len(x))
