"""At a site: the values of a column that are wild, and those that look like codes for no value."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmdmn.privacy.counts import Patients
from fedmdmn.values import Floats

ENOUGH = 10
"""Fewer values than this do not show what is usual."""
SHARED = 3
"""A site names a value only if this many of its rows have it, or it is a well-known code."""
CLIP = 4.0
"""In standard deviations of the other values: where a column with wild values is clipped."""

_LONG_CODES = (777, 888, 997, 998, 999, 999.9, 8888, 9998, 9999, 9999.9, 99999, 999999)
WELL_KNOWN = (*_LONG_CODES, *(-code for code in _LONG_CODES), -77, -88, -97, -98, -99, -99.9)
"""The codes for no value that are told even from one cell, if it lies far from the others."""

_SURE_CODE = re.compile(r"-?(9{2,}[6-9]|7{3,}|8{3,}|9{2,}\.9+)|-(9[6-9]|77|88)")
_SHORT_CODE = re.compile(r"-[1-9]|0|9|9[7-9]|77|88")
_SWAMPED = 1.5
"""Values are wild only if they make the standard deviation this many times the others'."""
_LEAP = 5
"""A slip is this many times as far out as any true value. A long tail has no such leap."""


class Codes(NamedTuple):
    clear: list[float]
    """They stand apart from all other values, and no measurement would be written so."""
    doubtful: list[float]
    """They only stand out, or may be real, as 0 may."""


def missing_codes(values: Floats) -> Codes:
    """Values such as -999 that stand apart from a column's others. `values` has no NaN."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1 and _SURE_CODE.fullmatch(f"{distinct[0]:.15g}"):
        return Codes([float(distinct[0])], [])
    if len(values) < ENOUGH:
        return Codes([], [])
    ends = np.unique(np.r_[:3, -3:0] % len(distinct))
    spike = [int(counts.argmax())] if _is_spike(counts) else []
    spike += [
        i for i in np.flatnonzero(np.isin(distinct, (88, 99))).tolist() if _is_pile(counts, i)
    ]
    found = Codes([], [])
    for i in {*ends.tolist(), *spike}:
        sure = bool(_SURE_CODE.fullmatch(text := f"{distinct[i]:.15g}"))
        if not sure and counts[i] < SHARED:
            continue
        # A neighbour such as 998 beside 999 is another code, and does not close the gap.
        rest = np.abs(distinct - distinct[i]) > (2 if abs(distinct[i]) > 90 else 0)
        rest |= (distinct % 1 != distinct[i] % 1) | (np.abs(distinct) % 10 < 6)
        rest &= ~(np.isin(distinct, WELL_KNOWN) & np.isin(np.arange(len(rest)), ends))
        rest[i] = False
        if distinct[i] < 0 and distinct[i] % 1 == 0 and not _is_signed_scale(distinct):
            rest &= ~np.isin(distinct, -np.arange(1, 10))
        if rest.sum() < 2:
            continue
        gap, others = np.abs(distinct[rest] - distinct[i]).min(), np.repeat(distinct, counts * rest)
        low, high = _usual(others)
        detached = gap > 3 * np.median(np.diff(distinct[rest]))
        apart = detached and 2 * gap > high - low
        if sure or _SHORT_CODE.fullmatch(text):
            outside = not others[0] < distinct[i] < others[-1]
            alone_below_zero = distinct[i] < 0 <= others[0] and counts[i] >= SHARED
            stands_out = i in spike and len(text) > 1
            is_code = (apart and outside) or alone_below_zero or stands_out
            clear = (alone_below_zero and detached) or (sure and stands_out)
            # A long tail may well end in 9, but not in several nines and nothing near them.
            clear |= apart and outside and text != "0" and (sure or gap > high - low)
        else:
            measured = rest.sum() > ENOUGH or distinct[i] < 0  # and not a few wards' numbers
            piled = counts[i] >= max(ENOUGH, len(values) / 25) and gap > high - low
            piled &= distinct[i] % 1 == 0
            is_code = measured and apart and (piled or gap > 10 * (high - low))
            clear = distinct[i] < 0 <= others[0]
        if is_code:
            (found.clear if clear else found.doubtful).append(float(distinct[i]))
    return Codes(sorted(found.clear), sorted(found.doubtful))


def _is_signed_scale(distinct: Floats) -> bool:
    """Whether small values run evenly through zero, as from -3 to 3, so that none is a code."""
    near = distinct[np.abs(distinct) <= 9]
    unbroken = len(near) >= 5 and (np.diff(near) == 1).all()
    return bool(unbroken and abs(near[0] + near[-1]) <= 1)


def _is_spike(counts: NDArray[np.int64]) -> bool:
    """Whether one of many values is far commoner than any other."""
    return len(counts) > 2 * ENOUGH and bool(counts.max() >= 5 * np.partition(counts, -2)[-2])


def _is_pile(counts: NDArray[np.int64], at: int) -> bool:
    """Whether one of many values is common, and far commoner than the values beside it."""
    beside = max(np.delete(counts, at)[max(at - 2, 0) : at + 2], default=0)
    common = counts[at] >= max(ENOUGH, counts.sum() / 50)
    return len(counts) > 2 * ENOUGH and bool(common and counts[at] >= 5 * beside)


def wild(values: Floats, codes: list[float]) -> NDArray[np.bool_]:
    """The values that would flatten the rest if a standard deviation took them in; often none.

    They lie past the first or ninth decile by three times the distance between the two, which is
    nine standard deviations of a normal column. With few values they must lie farther.
    """
    rest = np.sort(values[~np.isin(values, codes)])
    if not len(rest) or len(values) < ENOUGH:
        return np.isin(values, codes)
    low, high = _usual(rest)
    reach = (3 + 60 / len(rest)) * (high - low)
    far = (values < low - reach) | (values > high + reach)
    return np.asarray(far & (values.std() > _SWAMPED * values[~far].std() > 0))


def slips(values: Floats) -> Floats:
    """The few wild values that a leap parts from all the others."""
    far = wild(values, [])
    if not far.any():
        return values[far]
    distance = np.abs(values - np.median(values))
    order = np.argsort(-distance)[: min(int(far.sum()), max(3, len(values) // 100)) + 1]
    # Where the others have a long tail, their own last leaps are large too.
    upper, top = np.quantile(distance[distance > 0], [0.5, 0.95], method="lower")
    least = max(_LEAP, top / upper * (1 + 30 / len(values)))
    leaps = distance[order[:-1]] > least * distance[order[1:]]
    return values[order[: np.flatnonzero(leaps).max(initial=-1) + 1]]


def may_have_faults(values: Floats) -> bool:
    """A quick look, with no sorting: whether a few of the values could be codes or wild."""
    if len(values) < ENOUGH:
        return False
    ends, squares = np.array([values.min(), values.max()]), len(values) * values.var()
    texts = [f"{end:.15g}" for end in ends if end]
    coded = any(_SURE_CODE.fullmatch(text) or _SHORT_CODE.fullmatch(text) for text in texts)
    swamping = 100 * ((ends - values.mean()) ** 2).max() > squares
    return coded or bool(swamping or 0 < (values < 0).mean() < 0.1)


def without_lone_wild(values: Floats, patients: Patients) -> Floats:
    """Wild values of too few patients are drawn in to the others' range. NaN stays."""
    filled = ~np.isnan(values)
    if not may_have_faults(known := values[filled]):
        return values
    usual = ~np.isin(known, missing_codes(known).clear)
    far = np.isin(values, known[usual][wild(known[usual], [])])
    if not patients.few(far):
        return values
    others = known[usual & ~far[filled]]
    return np.where(far, values.clip(others.min(), others.max()), values)


def _usual(ordered: Floats) -> tuple[float, float]:
    """The first and ninth deciles: of the other values, where most rows share one, such as 0."""
    middle = ordered[len(ordered) // 2]
    if 2 * (ordered == middle).sum() > len(ordered) and (ordered != middle).any():
        ordered = ordered[ordered != middle]
    trim = min(max(1, len(ordered) // 10), (len(ordered) - 1) // 2)
    return float(min(ordered[trim], middle)), float(max(ordered[-1 - trim], middle))
