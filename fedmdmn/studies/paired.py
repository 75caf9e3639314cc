"""Estimates that allow both for chance in training and for which rows a target happens to hold.

A table has a row for each seed. Its first column is the score, or a difference between two fits'
scores, and each other column is how that changes when one part of the target's rows is left out.
NaN stands for what is not known.
"""

from collections.abc import Sequence
from math import hypot, sqrt

import numpy as np
from scipy import stats

from fedmdmn.results.record import Interval
from fedmdmn.results.study import Effect, Estimate, Verdict
from fedmdmn.studies.statistics import DIGITS, interval, number
from fedmdmn.tasks.intervals import Z
from fedmdmn.values import Floats

LEVEL, POWER = 0.05, 0.8


def _error(table: Floats) -> tuple[float, float] | None:
    """The mean's standard error and its degrees of freedom.

    Seeds and rows are crossed, as readers and cases are for Obuchowski and Rockette. What the
    seeds' scatter misses is the part of the rows' variance that all seeds share.
    """
    seeds, parts = len(table), table.shape[1] - 1
    if seeds < 2 or parts < 2 or not np.isfinite(table).all():
        return None
    by_seed = table[:, 0].var(ddof=1) / seeds
    covariance = np.cov(table[:, 1:], ddof=0) * (parts - 1)
    by_rows = covariance.mean()
    variance = by_seed + max(0.0, (covariance.sum() - covariance.trace()) / (seeds * (seeds - 1)))
    variance = max(variance, by_rows)
    # Satterthwaite's. A few seeds can agree by luck, so their share is not taken below what the
    # rows alone would give it.
    seeds_share = max(by_seed, by_rows - (variance - by_seed))
    doubt = seeds_share**2 / (seeds - 1) + by_rows**2 / (parts - 1)
    return sqrt(variance), max(min(seeds, parts) - 1, variance**2 / doubt) if doubt else seeds - 1


def effect(table: Floats, family: int = 1) -> Effect | None:
    """A gain, tested against zero, from the seeds that have a value.

    The intervals of a `family` of effects hold at 95% together, and `p` is corrected likewise
    (Bonferroni). A true effect of `smallest_visible` would get a verdict four times in five.
    """
    known = table[np.isfinite(table[:, 0])]
    if not len(known):
        return None
    mean = float(known[:, 0].mean())
    values = list(map(number, table[:, 0]))
    found = Effect(mean=mean, interval=None, values=values, p=None, smallest_visible=None)
    if measured := _error(known):
        error, freedom = measured
        critical = float(stats.t.isf(LEVEL / 2 / family, freedom))
        found.interval = mean - critical * error, mean + critical * error
        if round(error, DIGITS):
            found.p = min(1.0, 2 * family * float(stats.t.sf(abs(mean) / error, freedom)))
            found.smallest_visible = (critical + float(stats.t.ppf(POWER, freedom))) * error
    return found


def estimate(table: Floats, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Estimate | None:
    """With a 95% interval of its own."""
    if not (found := effect(table)):
        return None
    clipped = found.interval and np.clip(found.interval, *bounds).tolist()
    return Estimate(mean=found.mean, interval=clipped, values=found.values)


def over_targets(tables: Sequence[Floats]) -> Interval | None:
    """Student's 95% interval for the mean over targets, from a table at each.

    A few targets can agree by luck, so it is never narrower than their own errors allow.
    """
    means = [table[:, 0].mean() for table in tables]
    if not (found := interval(means)):
        return None
    errors = [measured[0] for table in tables if (measured := _error(table))]
    centre, least = float(np.mean(means)), Z * hypot(*errors) / len(tables)
    return min(found[0], centre - least), max(found[1], centre + least)


def verdict(found: Estimate) -> Verdict:
    low, high = np.round(found.interval or (0, 0), DIGITS)
    return "helpful" if low > 0 else "harmful" if high < 0 else "unclear"
