"""Calibration and decision curves. Both come from one set of bins, so none can be subtracted."""

from collections.abc import Sequence

import numpy as np

from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.privacy.tables import merged
from fedmdmn.results.validation import NetBenefit, RiskBin
from fedmdmn.tasks.risks import FEWEST_IN_A_BIN, MOST_BINS, bins_of
from fedmdmn.values import Floats, Ints

THRESHOLDS = np.array([1, 2, 3, 4, 5, 7.5, 10, 12.5, 15, *range(20, 100, 5)]) / 100
"""The risks at which a bin may end. They are the same at every site, and so tell of no patient."""


def binned(expected: Floats, kinds: Sequence[Mask], patients: Patients) -> Ints | None:
    """Number a site's rows by prediction. None if even one bin would be too small.

    Risks are cut at `THRESHOLDS`, and quantities, which have no `kinds` of outcome, evenly.
    """
    everyone = np.ones(len(expected), bool)
    large = Patients(patients.group, max(FEWEST_IN_A_BIN, patients.least))
    if large.few(everyone):
        return None
    if not kinds:
        bins = bins_of(expected, np.arange(len(expected)), MOST_BINS)
        return None if bins is None else merged(bins, everyone, large)
    bins = _in_order(np.searchsorted(THRESHOLDS, expected, "right"))
    bins = _in_order(merged(bins, everyone, large))
    for kind in kinds:
        bins = _in_order(merged(bins, kind, patients))
    return bins


def _in_order(numbers: Ints) -> Ints:
    return np.unique(numbers, return_inverse=True)[1]


def _columns(bins: Sequence[RiskBin]) -> Floats:
    """Rows, expected and observed, from the lowest prediction up."""
    ordered = sorted(bins, key=lambda each: each.expected)
    return np.array([(each.rows, each.expected, each.observed) for each in ordered]).T


def calibration_curve(bins: Sequence[RiskBin]) -> list[RiskBin]:
    """Join all the sites' bins into about ten of equal size."""
    if not bins:
        return []
    rows, expected, observed = _columns(bins)
    tenth = _in_order(((rows.cumsum() - rows / 2) / rows.sum() * MOST_BINS).astype(np.int64))
    sizes, *sums = (np.bincount(tenth, rows * each) for each in (1, expected, observed))
    return [
        RiskBin(rows=int(size), expected=one / size, observed=other / size)
        for size, one, other in zip(sizes, *sums, strict=True)
    ]


def decision_curve(bins: Sequence[RiskBin]) -> list[NetBenefit]:
    """The net benefit of treating from each threshold up (Vickers and Elkin 2006).

    A bin that spans a threshold is treated, or not, as its mean risk would be.
    """
    if not bins:
        return []
    rows, expected, observed = _columns(bins)
    found = []
    for threshold in THRESHOLDS.tolist():
        gains = rows / rows.sum() * (observed - threshold) / (1 - threshold)
        model = gains[expected >= threshold].sum()
        found.append(NetBenefit(threshold=threshold, model=model, treat_all=gains.sum()))
    return found
