"""Which of a site's rows train, validate and are scored. A target's labels have no say."""

from math import cbrt, ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.features import Index
from fedmdmn.data.reader import DataSpec, Inputs, Rows
from fedmdmn.data.signals.spec import WindowSpec
from fedmdmn.values import Ints


def overlapping(spec: DataSpec, inputs: Inputs) -> int | None:
    """How many earlier windows share a sample with a window; None if recordings stay whole."""
    if not isinstance(spec, WindowSpec):
        return 1
    if spec.split == "recording":
        return None
    rate = inputs.preprocessing["rate"]
    length = round(spec.window * rate)
    step = round(spec.step * rate) if spec.step else length // 2
    return max(1, ceil(length / step) - 1)


def cut(
    rows: Rows,
    index: Index,
    share: float,
    seed: int,
    gap: int | None = 1,
    y: NDArray[Any] | None = None,
) -> tuple[Index, Index]:
    """Set `share` of `index` aside at random. A group stays together, and so does a recording.

    With a `gap`, it is instead the end of each recording, and the `gap` windows before each cut
    are dropped, since they overlap both sides. A recording too short for that sets nothing aside.
    `y` are the labels of a site that trains on them.
    """
    if rows.group is not None:
        aside = _whole_groups(rows.group[index], int(share * len(index)), seed)
        return np.sort(index[~aside]), np.sort(index[aside])
    if rows.recording is None:
        order = np.random.default_rng(seed).permutation(index)
        count = int(share * len(index))
        return np.sort(order[count:]), np.sort(order[:count])
    if gap is None:
        recording, classes = rows.recording[index], None if y is None else y[index]
        aside = _whole_recordings(recording, classes, share, seed)
        return index[~aside], index[aside]
    kept, tails = [], []
    for recording in np.unique(rows.recording[index]):
        windows = index[rows.recording[index] == recording]
        edge = len(windows) - int(share * len(windows))
        if edge <= gap:
            edge = len(windows)
        kept.append(windows[: edge - gap * (edge < len(windows))])
        tails.append(windows[edge:])
    return np.concatenate(kept), np.concatenate(tails)


def _whole_groups(group: Ints, count: int, seed: int) -> NDArray[np.bool_]:
    """Random groups with about `count` rows in all: at least one if any row, and never all."""
    _, first, member, sizes = np.unique(group, True, True, True)
    # In order of appearance, so that the draw does not depend on how other sites were coded.
    order = np.random.default_rng(seed).permutation(np.argsort(first))
    taken = int(np.abs(np.cumsum(sizes[order]) - count).argmin()) + 1 if count else 0
    return np.isin(member, order[: min(taken, len(order) - 1)])


def _whole_recordings(
    recording: Index, y: NDArray[Any] | None, share: float, seed: int
) -> NDArray[np.bool_]:
    """Random recordings with about `share` of the rows.

    Where rows are trained on, with classes `y`, they are never the last of a class, nor more than
    a third of the rows unless `share` is. So a site with few recordings may set none aside.
    """
    wanted, aside = share * len(recording), np.zeros(len(recording), dtype=bool)
    if y is None:
        return _whole_groups(recording, int(wanted), seed)
    most, classes = max(wanted, len(y) / 3), len(np.unique(y))
    for code in np.random.default_rng(seed).permutation(np.unique(recording)):
        more = aside | (recording == code)
        if aside.sum() >= wanted or (aside.any() and more.sum() + aside.sum() > 2 * wanted):
            break
        if more.sum() <= most and len(np.unique(y[~more])) == classes:
            aside = more
    return aside


def independent_units(rows: Rows) -> Index | None:
    """A code for each row's group, or stretch of one recording.

    A stretch has about the cube root of the site's windows, as is usual for a block bootstrap.
    None if rows stand alone, or are all of one group.
    """
    if rows.group is not None:
        _, first, member = np.unique(rows.group, return_index=True, return_inverse=True)
        return np.asarray(first[member]) if len(first) > 1 else None
    if rows.recording is None:
        return None
    unit = np.empty(len(rows), dtype=np.int64)
    for recording in np.unique(rows.recording):
        windows = np.flatnonzero(rows.recording == recording)
        for stretch in np.array_split(windows, max(1, round(len(windows) / cbrt(len(rows))))):
            unit[stretch] = stretch[0]
    return unit


def own_split(rows: Rows) -> tuple[Index, Index]:
    """The rows open to training, and the data set's own test rows (often none)."""
    held = np.zeros(len(rows), dtype=bool) if rows.held_out is None else rows.held_out
    return np.flatnonzero(~held), np.flatnonzero(held)
