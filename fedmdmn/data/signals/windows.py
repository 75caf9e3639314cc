"""A site's recordings as rows: each is a window, or the features of one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedmdmn.data.features import Index
from fedmdmn.data.reader import MAX_FEATURES, Rows
from fedmdmn.data.signals.channels import channel_key, must_match
from fedmdmn.data.signals.cutting import Floats, Windows, amplitude, band_pass, band_power
from fedmdmn.data.signals.recordings import Stretch
from fedmdmn.data.signals.spans import Span, label_windows
from fedmdmn.data.signals.spec import WindowSpec
from fedmdmn.errors import UserError
from fedmdmn.moments import moments
from fedmdmn.values import Json


@dataclass(frozen=True)
class Take:
    """One recording of a site."""

    name: str
    """In row ids."""
    stretches: Sequence[Stretch]
    labels: str | list[Span] = ""
    """Its one class ("" if it has none), or its spans."""


@dataclass(frozen=True)
class Cut:
    """A site's windows before scaling: `Rows.x`."""

    where: str
    channels: tuple[str, ...]
    rate: float
    windows: Windows | Floats
    """Raw, or log features (n, channels, k) that are NaN where a channel is flat."""
    selected: bool = False
    """Whether the windows are a choice among those of the recordings."""
    units: frozenset[tuple[str, str]] = frozenset()
    """Each channel's key with each unit that a file states for it."""
    remarks: frozenset[str] = frozenset()

    def __getitem__(self, index: Index) -> "Cut":
        return replace(self, windows=self.windows[index], selected=True)

    def moments(self) -> Json:
        if self.selected and isinstance(self.windows, Windows):
            return self.windows.moments()
        return moments(self.columns())

    def columns(self) -> Floats:
        """The values to scale, a column for each raw channel or each feature."""
        if isinstance(self.windows, Windows):
            return self.windows.samples.T
        return self.windows.reshape(len(self.windows), -1)


def rows_of(takes: Iterable[Take], spec: WindowSpec) -> Rows:
    """The windows of some recordings. None spans two, or a gap, and no label moves one."""
    names, labels, cuts, seconds, recordings, spanned = [], [], [], [], [], False
    for take in takes:
        names.append(take.name)
        for stretch in _long_enough(spec, take.stretches):
            cut, starts = _cut(spec, stretch)
            cuts.append(cut)
            must_match(*((c.where, c.channels, c.rate) for c in (cuts[0], cut)))
            seconds.append(starts)
            recordings.append(len(names) - 1)
            if isinstance(take.labels, str):
                labels.append(np.full(len(starts), take.labels))
            else:
                length, spanned = spec.length(stretch.rate) / stretch.rate, True
                labels.append(label_windows(take.labels, starts, length, stretch.rate))
    part = np.repeat(np.arange(len(cuts)), [len(starts) for starts in seconds])
    start, index = np.concatenate(seconds).round(6), np.array(recordings)[part]
    label, wheres = np.concatenate(labels), [cut.where for cut in cuts]
    return Rows(
        x=replace(
            cuts[0],
            windows=_joined([cut.windows for cut in cuts]),
            units=frozenset(unit for cut in cuts for unit in cut.units),
            remarks=frozenset(remark for cut in cuts for remark in cut.remarks),
        ),
        ids=np.array([f"{names[r]}@{t:.12g}" for r, t in zip(index, start, strict=True)]),
        labels=label if (label != "").any() else None,
        where=lambda i: f"{wheres[part[i]]}: the window at {start[i]:g} s",
        recording=index,
        partly_labelled=spanned,
    )


def _long_enough(spec: WindowSpec, stretches: Sequence[Stretch]) -> list[Stretch]:
    """Those that hold a window; a recording must have one."""
    if kept := [s for s in stretches if s.samples.shape[1] >= spec.length(s.rate)]:
        return kept
    longest = max(stretch.end - stretch.start for stretch in stretches)
    raise UserError(
        f"{stretches[0].where}: lasts {longest:g} s without a gap, less than one window of "
        f"{spec.window:g} s. Shorten data.window (it is in seconds), or remove the file."
    )


def _cut(spec: WindowSpec, stretch: Stretch) -> tuple[Cut, Floats]:
    """One stretch's windows, and the second of the recording at which each starts."""
    samples, rate = stretch.samples, stretch.rate
    length = spec.length(rate)
    step = round(spec.step * rate) if spec.step else length // 2
    if length < 2 or step < 1:
        key = "window" if length < 2 else "step"
        raise UserError(f"data.{key}: too short for a rate of {rate:g} Hz. Lengthen it.")
    width = len(samples) * {"raw": length, "amplitude": 2}.get(spec.features, len(spec.bands))
    if width > MAX_FEATURES:
        raise UserError(
            f"{stretch.where}: a window has {width:,} values; the limit is {MAX_FEATURES:,}. "
            "Lower data.window or data.rate, or choose fewer data.channels."
        )
    if any(spec.filter):
        samples = band_pass(samples, rate, *spec.filter)
    starts = np.arange(0, samples.shape[1] - length + 1, step)
    windows: Windows | Floats
    if spec.features == "raw":
        windows = Windows(samples.astype(np.float32), starts, length)
    else:
        windows = _log_features(spec, Windows(samples, starts, length), stretch)
    named = zip(stretch.channels, stretch.units, strict=True)
    units = frozenset((channel_key(name), unit) for name, unit in named if unit)
    cut = Cut(stretch.where, stretch.channels, rate, windows, units=units)
    return replace(cut, remarks=frozenset(stretch.remarks)), stretch.start + starts / rate


def _log_features(spec: WindowSpec, windows: Windows, stretch: Stretch) -> Floats:
    # Filtering leaves a flat stretch with rounding error, whose logarithm is an outlier.
    rounding = 1e-7 * np.abs(stretch.samples).max(axis=1)
    size = max(1, 2**21 // (windows.length * len(windows.samples)))
    parts = []
    for first in range(0, len(windows), size):
        batch = windows.cut(np.arange(first, min(first + size, len(windows))))
        if spec.features == "amplitude":
            values = amplitude(batch)
        else:
            values = band_power(batch, stretch.rate, spec.bands)
        values[(np.ptp(batch, axis=-1) <= rounding)[..., None] | (values <= 0)] = np.nan
        parts.append(np.log(values))
    return np.concatenate(parts)


def _joined(parts: Sequence[Windows | Floats]) -> Windows | Floats:
    raw = [part for part in parts if isinstance(part, Windows)]
    if not raw:
        return np.concatenate([part for part in parts if not isinstance(part, Windows)])
    offsets = np.cumsum([0, *(part.samples.shape[1] for part in raw[:-1])])
    return Windows(
        np.concatenate([part.samples for part in raw], axis=1),
        np.concatenate([part.starts + offset for part, offset in zip(raw, offsets, strict=True)]),
        raw[0].length,
    )
