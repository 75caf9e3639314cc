"""Means, intervals and ranks of scores. NaN comes in for a missing value, and None goes out."""

from collections.abc import Sequence
from math import isfinite, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from fedmdmn.errors import UserError, suggestion
from fedmdmn.results.record import Interval
from fedmdmn.results.study import Correlation
from fedmdmn.tasks.task import Score, Task
from fedmdmn.values import Floats

DIGITS = 12
"""Means are compared to this many places, so that the order of a sum cannot break a tie."""


def score_for(task: Task, asked: str | None) -> Score:
    scores = {score.name: score for score in task.scores if score.sign}
    if asked and asked not in scores:
        mend = suggestion(asked, scores, "Scores")
        raise UserError(f'--score: "{asked}" is not a score that ranks these runs. {mend}')
    return scores[asked or next(iter(scores))]


def number(value: float | np.floating) -> float | None:
    return float(value) if isfinite(value) else None


def mean(values: ArrayLike) -> float | None:
    """None if there is no value, or one is missing."""
    values = np.asarray(values, dtype=float)
    return number(values.mean()) if values.size else None


def spread(values: ArrayLike) -> float | None:
    """The sample standard deviation."""
    values = np.asarray(values, dtype=float)
    return number(values.std(ddof=1)) if values.size > 1 else None


def interval(values: ArrayLike) -> Interval | None:
    """Student's t interval for the mean of independent values, at 95%."""
    centre, deviation, count = mean(values), spread(values), np.size(values)
    if centre is None or deviation is None:
        return None
    half = float(stats.t.ppf(0.975, count - 1)) * deviation / sqrt(count)
    return centre - half, centre + half


def mean_ranks(merits: Floats) -> Floats:
    """Each method's mean place, from (methods, targets) values of which higher is better."""
    return np.asarray(stats.rankdata(-merits.round(DIGITS), axis=0).mean(axis=1))


def spearman(x: Sequence[float], y: Sequence[float]) -> float | None:
    if len(x) < 3 or len(set(x)) < 2 or len(set(y)) < 2:
        return None
    return float(stats.spearmanr(x, y).statistic)


def mantel(distances: Floats, merits: Floats) -> Correlation | None:
    """Spearman's correlation within each target, averaged, from two (sources, targets) matrices.

    Both are over the same sites, and their diagonals are ignored. Cells that share a site are not
    independent, so `p` comes from shuffling the sites' names (Mantel's test).
    """
    count = len(distances)
    if count < 4:
        return None

    def ranked(matrix: Floats) -> Floats:
        own = np.where(np.eye(count), np.nan, matrix.round(DIGITS))
        ranks = np.nan_to_num(stats.rankdata(own, axis=0, nan_policy="omit") - count / 2)
        return np.asarray(ranks / np.linalg.norm(ranks, axis=0).clip(min=1e-9))

    far, good = ranked(distances), ranked(merits)
    if not (far.any() and good.any()):
        return None
    test = stats.permutation_test(
        [np.arange(count)],
        lambda order: (far[np.ix_(order, order)] * good).sum() / count,
        permutation_type="pairings",
        n_resamples=4999,
        random_state=0,
    )
    return Correlation(spearman=test.statistic, p=test.pvalue, sites=count)


def auc(values: Sequence[float], marked: Sequence[bool]) -> float | None:
    """The chance that a marked value is above an unmarked one; a tie counts half."""
    if len(set(marked)) < 2:
        return None
    x, mask = np.asarray(values), np.asarray(marked)
    return float((np.sign(x[mask][:, None] - x[~mask]).mean() + 1) / 2)
