"""A random-effects meta-analysis of one score over the sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import chdtrc, expit, logit, ndtr, stdtrit

from fedmdmn.results.validation import Pooled
from fedmdmn.tasks.intervals import TAIL
from fedmdmn.tasks.task import Score
from fedmdmn.values import Floats


@dataclass(frozen=True)
class Scale:
    """The one on which a score has no bounds, and is about normal between sites."""

    name: Literal["logit", "log", "plain"]

    @classmethod
    def of(cls, score: Score) -> "Scale":
        return cls("logit" if score.bounds[1] == 1 else "log" if score.bounds[0] == 0 else "plain")

    def to(self, value: float) -> float:
        return float({"logit": logit, "log": np.log, "plain": np.positive}[self.name](value))

    def back(self, value: float) -> float:
        if self.name == "log":
            return float(np.exp(min(value, 700)))
        return float(expit(value)) if self.name == "logit" else value

    def slope(self, value: float) -> float:
        return 1 / {"logit": value * (1 - value), "log": value, "plain": 1}[self.name]

    def around(self, centre: float, reach: float) -> tuple[float, float]:
        return self.back(centre - reach), self.back(centre + reach)


def _given(taus: Floats, values: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """For each spread between sites: its restricted deviance, the mean, and the mean's weight."""
    weights = 1 / (variances + taus[:, None] ** 2)
    totals = weights.sum(axis=1)
    means = weights @ values / totals
    terms = weights * (values - means[:, None]) ** 2 - np.log(weights)
    return terms.sum(axis=1) + np.log(totals), means, totals


def between_sites(values: Floats, variances: Floats) -> float:
    """The variance of the sites' true scores, by restricted maximum likelihood (REML)."""

    def deviance(tau: float) -> float:
        return float(_given(np.array([tau]), values, variances)[0][0])

    # With sites of very unequal size there can be two minima, so a grid finds the lower one first.
    grid = np.ptp(values) * np.linspace(0, 1, 41) ** 2
    best = int(_given(grid, values, variances)[0].argmin())
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    tau = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8 * bounds[1]}).x
    return float(tau**2) if deviance(tau) < deviance(0) - 1e-12 else 0.0


def _reach_if_unsure(values: Floats, variances: Floats, centre: float) -> float:
    """How far from `centre` a new site may lie, over every spread that the sites leave possible.

    The spreads are weighed by their confidence distribution, as by Nagashima, Noma and Furukawa
    (2019). Here it comes from the generalised Q, which is chi-squared at the true spread.
    """
    taus = np.sqrt(values.var() + variances.min()) * np.geomspace(1e-3, 1e2, 400)
    _, means, totals = _given(taus, values, variances)
    q = ((values - means[:, None]) ** 2 / (variances + taus[:, None] ** 2)).sum(axis=1)
    chances = np.diff(chdtrc(len(values) - 1, q[:-1]), prepend=0, append=1)
    spreads = np.sqrt(taus**2 + 1 / totals)

    def excess(reach: float) -> float:
        below, above = (ndtr((centre + side * reach - means) / spreads) for side in (-1, 1))
        return float(chances @ (above - below)) - (1 - 2 * TAIL)

    return float(brentq(excess, 0, 10 * spreads.max()))


def pooled(scale: Scale, sites: Sequence[tuple[float, float]]) -> Pooled:
    """Pool each site's score and standard error, which are on the `scale`.

    The interval is Hartung and Knapp's, but never narrower than the sites' own errors allow. The
    prediction interval takes Student's t with two degrees of freedom fewer than there are sites.
    That one is too narrow where the spread between sites is ill known, and is then widened.
    """
    count = len(sites)
    found = dict.fromkeys(("estimate", "low", "high", "tau", "i2", "prediction"))
    if count == 1:
        ((value, error),) = sites
        low, high = scale.around(value, stdtrit(np.inf, 1 - TAIL) * error)
        found |= {"estimate": scale.back(value), "low": low, "high": high}
    elif count:
        values, errors = np.array(sites).T
        between, own = between_sites(values, errors**2), errors**-2.0
        weights = 1 / (errors**2 + between)
        mean = float(np.average(values, weights=weights))
        variance = max(weights @ (values - mean) ** 2 / (count - 1), 1) / weights.sum()
        within = (count - 1) / (own.sum() - own @ own / own.sum())  # at a typical site
        low, high = scale.around(mean, stdtrit(count - 1, 1 - TAIL) * variance**0.5)
        found |= {"estimate": scale.back(mean), "low": low, "high": high}
        found |= {"tau": between**0.5, "i2": between / (between + within)}
        if count > 2:
            reach = stdtrit(count - 2, 1 - TAIL) * (between + variance) ** 0.5
            reach = max(reach, _reach_if_unsure(values, errors**2, mean))
            found["prediction"] = scale.around(mean, reach)
    return Pooled.model_validate(found | {"sites": count, "scale": scale.name})
