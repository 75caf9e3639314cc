"""From rehearsals, and what a target's own rows imply, to a distribution for one of its scores.

It is a Bayesian random-effects regression, as in a meta-analysis, on a scale with no bounds:

    true - implied = bias + tilt * (implied - its mean) + trust * (usual - implied) + site + chance

`usual` is the implied score if outcomes were as common as at the sources. The coefficients have
normal priors, and the spread between sites a half-Cauchy one, which is summed over on a grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr, softmax

from fedmdmn.forecast.implied import Implied
from fedmdmn.forecast.rehearsals import Rehearsal
from fedmdmn.results.record import Interval
from fedmdmn.tasks.intervals import Z
from fedmdmn.tasks.task import Score
from fedmdmn.values import Floats

_BETWEEN = np.geomspace(0.01, 4, 36)
_TYPICAL_BETWEEN, _BIASES, _TILT, _TRUST = 0.3, (0.04, 0.2, 1.2), 0.15, 0.2
_DOUBT = 0.3
"""How far the `trust` that suits one target may be from that which suits the sources."""
_LEAST_DOUBT = 1 / 3
"""The part of that which is left where no rehearsal showed a false drift."""


@dataclass(frozen=True)
class Link:
    """The scale on which a score of so many rows is about normal."""

    score: Score
    rows: int

    def _inside(self, value: float) -> float:
        return (value * self.rows + 0.5) / (self.rows + 1)

    def of(self, value: float) -> float:
        if self.score.bounds == (0, 1):
            return float(logit(self._inside(value)))
        return float(np.log(max(value, 1e-9))) if self.score.bounds[0] == 0 else value

    def back(self, value: float) -> float:
        if self.score.bounds == (0, 1):
            return float(np.clip((expit(value) * (self.rows + 1) - 0.5) / self.rows, 0, 1))
        return float(np.exp(min(value, 700))) if self.score.bounds[0] == 0 else value

    def _slope(self, value: float) -> float:
        if self.score.bounds == (0, 1):
            return 1 / (self._inside(value) * (1 - self._inside(value)))
        return 1 / max(value, 1e-9) if self.score.bounds[0] == 0 else 1

    def variance(self, implied: Implied) -> float:
        """What chance alone gives, and no less than one row's worth."""
        least = 0.5 / self.rows if self.score.bounds == (0, 1) else 0
        return (max(implied.deviation, least) * self._slope(implied.mean)) ** 2

    def error(self, value: float, interval: Interval, implied: Implied) -> float:
        """A measured score's standard error, from the side of its interval that faces `implied`."""
        low, high = interval
        end = low if (implied.mean < value and low < value) or high == value else high
        return abs(self.of(end) - self.seen(value, implied)) / Z

    def chance(self, rehearsal: Rehearsal, by_row: bool = False) -> float:
        """The variance of a rehearsal's score. With few events it is far above the implied one."""
        name, truth = self.score.name, rehearsal.truth
        intervals = truth.by_row if by_row and truth.by_row else truth.intervals
        if name not in intervals:
            return self.variance(rehearsal.implied[name])
        return self.error(truth.scores[name], intervals[name], rehearsal.implied[name]) ** 2

    def seen(self, value: float, implied: Implied) -> float:
        """A measured score. A ratio of zero, as with no events, counts as half of one event."""
        if value == 0 and self.score.bounds == (0, np.inf):
            value = implied.mean * min(self.variance(implied), 1) / 2
        return self.of(value)

    def surprise(self, value: float, implied: Implied) -> float:
        """How far a few rows' score is from the implied one.

        Near a bound the scale stretches a chance result far beyond its variance. The tangent at
        the implied score, as in a step of Newton's method, does not.
        """
        along_tangent = (value - implied.mean) * self._slope(implied.mean)
        return min(self.of(value) - self.of(implied.mean), along_tangent, key=abs)


@dataclass(frozen=True)
class Mixture:
    """Of normal distributions."""

    weights: Floats
    means: Floats
    variances: Floats

    def quantile(self, share: float) -> float:
        spreads = np.sqrt(self.variances) + 1e-9

        def excess(value: float) -> float:
            return float(self.weights @ ndtr((value - self.means) / spreads)) - share

        ends = (self.means - 5 * spreads).min(), (self.means + 5 * spreads).max()
        return float(brentq(excess, *ends))

    def given(self, seen: float, variance: float) -> "Mixture":
        """After seeing the value with an error of this variance."""
        total = self.variances + variance
        fit = -((seen - self.means) ** 2 / total + np.log(total)) / 2
        pull = self.variances / total
        return Mixture(
            softmax(np.log(self.weights + 1e-300) + fit),
            self.means + pull * (seen - self.means),
            pull * variance,
        )

    def moved(self, by: float) -> "Mixture":
        return Mixture(self.weights, self.means + by, self.variances)


def informative(score: Score, rehearsals: Sequence[Rehearsal]) -> list[Rehearsal]:
    return [r for r in rehearsals if score.name in r.implied and score.name in r.truth.scores]


def _trust(rehearsals: Sequence[Rehearsal]) -> float:
    """How much of a site's seeming drift in class shares was the model's error, in rehearsal.

    It is a slope, drawn to zero by its noise: sources that hardly drift say nothing of it.
    """
    found = [(r.truth.miscalibration, r.n) for r in rehearsals if r.truth.miscalibration.drift]
    if not found:
        return 0.0
    drifts, false, rows = np.array([(each.drift, each.false_drift, n) for each, n in found]).T
    left = (false**2 / drifts).sum() - false.sum() ** 2 / drifts.sum()
    noise = (left + np.mean(0.25 / rows)) / len(found)
    return float(np.clip(false.sum() / (drifts.sum() + noise / _TRUST**2), 0, 1))


def _beyond(values: Floats) -> float:
    """How far the last lies outside all the others."""
    return float(abs(values[-1] - values[-1].clip(values[:-1].min(), values[:-1].max())))


def expected(link: Link, own: Implied, rehearsals: Sequence[Rehearsal]) -> Mixture:
    """The distribution, on the `link`'s scale, of the score at a target whose rows imply `own`."""
    name, known = link.score.name, informative(link.score, rehearsals)
    links = [*(Link(link.score, rehearsal.n) for rehearsal in known), link]
    sites = list(zip(links, [*(rehearsal.implied[name] for rehearsal in known), own], strict=True))
    implied = np.array([scale.of(each.mean) for scale, each in sites])
    drift = np.array([scale.of(each.usual) for scale, each in sites]) - implied
    # The target's chance is that of single rows. So the luck of whole groups must count as the
    # site's in rehearsal too, or it would be explained away there and then missed at the target.
    chance = np.array([*map(partial(Link.chance, by_row=True), links, known), link.variance(own)])
    base = implied + (trust := _trust(known)) * drift
    posed = zip(links, known, strict=False)
    errors = [scale.seen(r.truth.scores[name], r.implied[name]) for scale, r in posed] - base[:-1]
    centred = base - (base[:-1] if known else base).mean()
    doubted = drift * min(_LEAST_DOUBT + trust, 1)
    shared = _TILT**2 * np.outer(centred, centred) + _TRUST**2 * np.outer(doubted, doubted)
    chance += (_DOUBT * doubted) ** 2
    if known:  # no rehearsal vouches for what lies beyond them all, unless case mix explains it
        chance[-1] += min(_beyond(base), _beyond(implied + drift)) ** 2
    prior = np.log(_BETWEEN / (1 + (_BETWEEN / _TYPICAL_BETWEEN) ** 2))  # the grid is geometric
    found = []
    for bias in _BIASES:
        covariance = shared + bias**2 + np.diag(chance)
        values, axes = np.linalg.eigh(covariance[:-1, :-1])  # a spread only adds to the values
        weights = 1 / (values + _BETWEEN[:, None] ** 2)
        seen, towards = errors @ axes, covariance[-1, :-1] @ axes
        evidence = prior - (weights @ seen**2 - np.log(weights).sum(axis=1)) / 2
        variance = covariance[-1, -1] + _BETWEEN**2 - weights @ towards**2
        found.append((evidence, weights @ (towards * seen), variance))
    evidences, means, variances = np.hstack(found)
    return Mixture(softmax(evidences), base[-1] + means, variances)
