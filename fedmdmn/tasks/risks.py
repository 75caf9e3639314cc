"""How well predicted risks order the rows, and whether they are of the right size."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.privacy.tables import merged
from fedmdmn.tasks.intervals import TAIL, Estimate, Z, concordance, effective, share
from fedmdmn.values import Floats, Ints, Json

Events = NDArray[np.bool_]

FEWEST_IN_A_BIN = 20
"""No total of fewer rows, or of fewer patients, leaves a site for a plot."""
MOST_BINS = 10
_MOST_STEPS = 100


def _placements(risk: Floats, event: Events) -> Floats:
    """The share of the other class that each row is rightly ordered against. A tie counts half."""
    _, rank = np.unique(risk, return_inverse=True)
    tied = np.bincount(2 * rank + event, minlength=2 * (rank.max() + 1)).reshape(-1, 2)
    below = (tied.cumsum(axis=0) - tied / 2) / tied.sum(axis=0)
    return np.asarray(np.where(event, below[rank, 0], 1 - below[rank, 1]))


def plain_auc(risk: Floats, event: Events) -> float:
    others, own = np.sort(risk[~event]), np.sort(risk[event])
    below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
    return float(below.mean() / (2 * len(others)))


def auc(risk: Floats, event: Events, group: Ints) -> Estimate:
    value = plain_auc(risk, event)
    errors = (_placements(risk, event) - value) / np.where(event, event.sum(), (~event).sum())
    sides = (effective(np.bincount(group, side)) for side in (event, ~event))
    return concordance(value, np.bincount(group, errors).astype(float), *sides)


def log_odds(risk: Floats, rest: Floats) -> Floats:
    """From both classes' probabilities, since 1 - risk rounds to 0 long before `rest` does."""
    tiny = np.finfo(np.float64).tiny
    return np.asarray(np.log(np.maximum(risk, tiny)) - np.log(np.maximum(rest, tiny)))


def recalibration(odds: Floats, event: Events) -> tuple[float, Floats] | None:
    """The slope of a logistic regression of the events on log odds, and its fitted risks.

    None if the classes do not overlap, since the likelihood then has no highest point.
    """
    own, others = odds[event], odds[~event]
    if not (len(own) and len(others) and own.min() < others.max() and others.min() < own.max()):
        return None
    x, sign = np.stack([np.ones(len(odds)), (odds - odds.mean()) / odds.std()]), 2.0 * event - 1
    weights, best = np.array([special.logit(event.mean()), 0.0]), -np.inf
    step = np.zeros(2)
    for _ in range(_MOST_STEPS):  # Newton's, halved whenever one overshoots
        fitted = special.expit((weights + step) @ x)
        likelihood = np.log(np.maximum(~event + sign * fitted, 1e-300)).sum()
        if likelihood < best - 1e-9:
            step /= 2
            continue
        weights, best = weights + step, likelihood
        gradient = x @ (event - fitted)
        step = np.linalg.lstsq((x * (fitted * (1 - fitted))) @ x.T, gradient)[0]
        if gradient @ step < 1e-12:
            return float(weights[1] / odds.std()), fitted
    return None


def calibration_slope(odds: Floats, event: Events, group: Ints) -> Estimate | str:
    """With Wald's interval. With groups, it is widened to the jackknifed sandwich estimate."""
    if not (found := recalibration(odds, event)):
        return "the risks of the two classes do not overlap, or are all the same."
    slope, fitted = found
    weight = fitted * (1 - fitted)
    centred = odds - np.average(odds, weights=weight)
    information = np.bincount(group, weight * centred**2)
    margin = Z / sqrt(information.sum())
    if len(information) < len(group):
        others = information.sum() - information
        if not others.min() > 0:
            return Estimate(slope, None)
        moves = np.bincount(group, centred * (event - fitted)) / others
        freedom = max(1.0, effective(information) - 1)
        margin = max(margin, special.stdtrit(freedom, 1 - TAIL) * sqrt(moves @ moves))
    return Estimate(slope, (slope - margin, slope + margin))


def bins_of(risk: NDArray[Any], group: Ints, most: int) -> Ints | None:
    """Number bins of about equal size from the lowest risk up; None if even one is too small."""
    groups = int(group.max()) + 1
    for count in range(min(most, groups // FEWEST_IN_A_BIN), 0, -1):
        edges = np.quantile(risk, np.arange(1, count) / count)
        bins = np.unique(np.searchsorted(edges, risk), return_inverse=True)[1]
        if np.bincount(np.unique(bins * groups + group) // groups).min() >= FEWEST_IN_A_BIN:
            return bins
    return None


def calibration_bins(
    risk: Floats, event: Events, group: Ints, patients: Patients = UNGATED
) -> list[Json]:
    """For each bin of risk: its rows, their mean risk, and the share that had the event."""
    if (bins := bins_of(risk, group, MOST_BINS)) is None:
        return []
    found, bins = [], merged(bins, event, patients)
    for inside in (bins == number for number in range(bins.max() + 1)):
        observed = share(event, group, inside)
        found.append(bin_entry(risk[inside], observed))
    return found


def bin_entry(risk: Floats, observed: Estimate) -> Json:
    """One bin of a calibration plot, from its rows' risks and what was observed among them."""
    return {
        "rows": len(risk),
        "expected": round(float(risk.mean()), 4),
        "observed": round(observed.value, 4),
        "interval": [round(end, 4) for end in observed.interval or ()],
    }
