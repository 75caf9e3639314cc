"""Tables of counts, with what describes too few patients withheld, merged or rounded."""

from collections.abc import Sequence

import numpy as np

from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.values import Ints


def confusion(true: Ints, named: Ints, size: int, patients: Patients) -> list[list[int | None]]:
    """Rows by true and named class, with None for a cell that is withheld.

    If any cell is too small, the empty ones are withheld too. The total and the accuracy are
    known, so on the diagonal and off it there is never just one cell withheld.
    """
    cell = true * size + named
    counts = np.bincount(cell, minlength=size**2)
    hidden = patients.holders(cell, np.ones(len(cell), bool), size**2) < patients.least
    if not counts[hidden].any():
        hidden[:] = False
    elif size == 2:  # with the classes' totals, any cell gives the others
        hidden[:] = True
    diagonal = np.eye(size, dtype=bool).ravel()
    for side in (diagonal, ~diagonal):
        if (hidden & side).sum() == 1:
            shown = np.flatnonzero(side & ~hidden)
            hidden[shown[counts[shown].argmin()]] = True
    return [*np.where(hidden, np.array(None), counts).reshape(size, size).tolist()]


def merged(bins: Ints, event: Mask, patients: Patients) -> Ints:
    """Join neighbouring bins until none has too few patients with the event, or without it."""

    def small(inside: Mask) -> bool:
        return patients.few(inside & event) or patients.few(inside & ~event)

    joined, number = bins.copy(), 0
    for old in range(int(bins.max()) + 1):
        joined[bins == old] = number
        number += not small((joined == number) & (bins <= old))
    while joined.max() and small(joined == joined.max()):
        joined[joined == joined.max()] -= 1
    return joined


def rounded(shares: Sequence[float], patients: int, least: int) -> list[float]:
    """Shares of some patients, each to the nearest `least` of them, and summing to 1."""
    steps = np.round(np.asarray(shares) * patients / least)
    if least == 1:
        return list(shares)
    if not steps.any():
        steps += 1
    return [*(steps / steps.sum()).round(4).tolist()]
