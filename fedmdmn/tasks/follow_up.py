"""How well risks order censored times, and survival curves for groups of like risk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.privacy.tables import merged
from fedmdmn.tasks.intervals import Estimate, concordance, effective, exact_interval
from fedmdmn.tasks.risks import Events, bins_of
from fedmdmn.values import Floats, Ints, Json

MOST_CURVES, MOST_TIMES = 3, 10
FEWEST_AT_RISK = 5
"""A curve ends before fewer patients than this are left, so no point rests on one of them."""


def _rank(values: NDArray[Any]) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _turns(time: Floats, event: Events) -> Ints:
    """An event's row is known to precede just the rows with a higher number."""
    moments = np.unique(time[event])
    return np.asarray(2 * np.searchsorted(moments, time, "right") - event)


def _against_later(turn: Ints, rank: Ints, asking: Events, others: Events) -> tuple[Floats, Floats]:
    """For each asking row: the `others` with a later turn, and those of lower rank less higher.

    Two turns first differ in one bit, so one sort for each bit finds every pair.
    """
    span, later, balance = int(rank.max()) + 1, np.zeros(len(turn)), np.zeros(len(turn))
    for bit in range(int(turn.max()).bit_length()):
        block, high = turn >> bit + 1, (turn >> bit & 1).astype(bool)
        key, low = block * span + rank, np.flatnonzero(asking & ~high)
        above = np.sort(key[others & high])
        start, end, left, right = np.searchsorted(
            above, [block[low] * span, (block[low] + 1) * span, key[low], key[low] + 1]
        )
        later[low] += end - start
        balance[low] += (left - start) - (end - right)
    return later, balance


def plain_c_index(risk: Floats, time: Floats, event: Events) -> float:
    """Harrell's: a tie in risk counts half. NaN if no pair's order is known."""
    pairs, balance = _against_later(_turns(time, event), _rank(risk), event, np.ones_like(event))
    return float(0.5 + balance.sum() / (2 * pairs.sum())) if pairs.any() else np.nan


def c_index(risk: Floats, time: Floats, event: Events, group: Ints) -> Estimate | str:
    turn, rank, everyone = _turns(time, event), _rank(risk), np.ones_like(event)
    pairs, balance = np.add(
        _against_later(turn, rank, event, everyone),
        _against_later(turn.max() - turn, rank.max() - rank, everyone, event),
    )
    if not pairs.any():
        return "no row outlasts an event." if event.any() else "no scored row has the event."
    count, lead = pairs.sum() / 2, balance.sum() / pairs.sum()  # a pair was met from both ends
    influence = np.bincount(group, balance - lead * pairs) / (2 * count)
    events, compared = effective(np.bincount(group, event)), effective(np.bincount(group))
    others = max(1.0, count / event.sum() * compared / len(group))
    return concordance(float(0.5 + lead / 2), influence, events, others)


def _round_times(time: Floats) -> Floats:
    """Multiples of 1, 2 or 5 times a power of ten, which say little of any row's own time."""
    if not (end := float(np.quantile(time, 0.9))):
        return np.zeros(0)
    steps = np.array([1, 2, 5, 10]) * 10.0 ** np.floor(np.log10(end / MOST_TIMES))
    step = steps[steps * MOST_TIMES >= end * (1 - 1e-6)][0]
    return np.array([float(f"{step * count:.3g}") for count in range(1, MOST_TIMES + 1)])


def kaplan_meier(time: Floats, event: Events, group: Ints, until: float) -> Estimate:
    """The share with no event up to `until`, which some row must reach.

    The interval is Clopper and Pearson's, for as many rows as give the same variance. For single
    rows that variance is Greenwood's.
    """
    moment, ended = _rank(time), event & (time <= until)
    events, at_risk = np.bincount(moment, ended), np.bincount(moment)[::-1].cumsum()[::-1]
    value, left = float(np.prod(1 - events / at_risk)), np.maximum(at_risk - events, 1)
    moves = value * ((events / at_risk / left).cumsum()[moment] - ended / left[moment])
    if 0 < value < 1 and (variance := (np.bincount(group, moves) ** 2).sum()):
        rows = min(value * (1 - value) / variance, len(np.unique(group)))
    else:
        rows = len(np.unique(group[ended | (time >= until)]))
    return Estimate(value, exact_interval(value, rows))


def curves(
    risk: Floats, time: Floats, event: Events, group: Ints, patients: Patients = UNGATED
) -> list[Json]:
    """Survival at a few round times, for groups of rows from the lowest risk up.

    A time is passed over if too few `patients` had the event, or were censored, since the last.
    """
    if (bins := bins_of(risk, group, MOST_CURVES)) is None:
        return []
    found, times, bins = [], _round_times(time), merged(bins, event, patients)
    for inside in (bins == number for number in range(bins.max() + 1)):
        points, last = [], -1.0
        for until in times.tolist():  # a Python float is compared in the precision of `time`
            reached = inside & (time >= until)
            if len(np.unique(group[reached])) < FEWEST_AT_RISK:
                break
            struck, left = inside & event & (time > last), inside & ~reached & (time >= last)
            parts = struck & (time <= until), struck & (time > until), left & ~event, left, reached
            if any(map(patients.few, parts)):
                continue
            last = until
            free = kaplan_meier(time[inside], event[inside], group[inside], until)
            points.append(
                {
                    "time": until,
                    "at_risk": int(reached.sum()),
                    "survival": round(free.value, 4),
                    "interval": [round(end, 4) for end in free.interval or ()],
                }
            )
        found.append({"rows": int(inside.sum()), "events": int(event[inside].sum()), "at": points})
    return found
