"""How many rows a model of an event needs, by the criteria of Riley et al. (2020)."""

from math import ceil, exp, log

SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05
MODEST = 0.15
"""The share of the largest possible R-squared that is assumed, as if no model had been fitted."""


def rows_needed(parameters: int, share: float, timed: bool, explained: float | None = None) -> int:
    """Enough for little overfitting, and to know the `share` with the event to within `MARGIN`.

    `explained` is the Cox-Snell R-squared that is expected. The formulas are those of R's
    pmsampsize, which for times to an event sets no margin.
    """
    rest = -share if timed else (1 - share) * log(1 - share)
    most = 1 - exp(2 * (share * log(share) + rest))
    explained = explained or MODEST * most
    kept = max(SHRINKAGE, explained / (explained + OPTIMISM * most))
    unshrunk = parameters / ((kept - 1) * log(1 - explained / kept))
    return ceil(max(unshrunk, 0 if timed else (1.96 / MARGIN) ** 2 * share * (1 - share)))
