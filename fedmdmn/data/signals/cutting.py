"""Filter a recording, cut it into windows, and describe each window from its own samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fedmdmn.data.features import Index, tensor
from fedmdmn.errors import UserError
from fedmdmn.moments import moments
from fedmdmn.values import Json

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Windows:
    """Windows of (channels, time) samples, cut a batch at a time so that overlap costs nothing."""

    samples: Floats
    starts: Index
    length: int

    def __len__(self) -> int:
        return len(self.starts)

    def cut(self, index: Index) -> Floats:
        """A copy, of shape (len(index), channels, length)."""
        every = sliding_window_view(self.samples, self.length, axis=1).swapaxes(0, 1)
        return np.ascontiguousarray(every[self.starts[index]])

    def moments(self) -> Json:
        """Of each channel, counting a sample once for each window that holds it."""
        edges = np.zeros(self.samples.shape[1] + 1, dtype=np.int64)
        np.add.at(edges, self.starts, 1)
        np.add.at(edges, self.starts + self.length, -1)
        return moments(self.samples.T, edges.cumsum()[:-1])

    def __getitem__(self, index: Index) -> Windows:
        return replace(self, starts=self.starts[index])

    def take(self, index: Index) -> Tensor:
        return tensor(self.cut(index))


def band_pass(samples: Floats, rate: float, low: float | None, high: float | None) -> Floats:
    """A fourth-order Butterworth filter, run both ways so that it shifts no phase."""
    from scipy.signal import butter, sosfiltfilt

    edges = [edge for edge in (low, high) if edge]
    if max(edges) >= rate / 2:
        raise UserError(
            f"data.filter: {max(edges):g} Hz is not below half the rate of {rate:g} Hz. Lower it."
        )
    kind = "bandpass" if low and high else "highpass" if low else "lowpass"
    sections = butter(4, np.squeeze(edges), kind, fs=rate, output="sos")
    padding = min(samples.shape[1] - 1, round(3 * rate / min(edges)))
    return np.asarray(sosfiltfilt(sections, samples, padlen=padding))


def band_power(windows: Floats, rate: float, bands: Sequence[tuple[float, float]]) -> Floats:
    """The mean power density in each band [low, high), by a Hann periodogram: (n, C, bands)."""
    from scipy.signal import periodogram

    length = windows.shape[-1]
    hertz = np.arange(length // 2 + 1) * rate / length
    inside = np.array([(low <= hertz) & (hertz < high) for low, high in bands])
    for (low, high), bins in zip(bands, inside, strict=True):
        if not bins.any():
            raise UserError(
                f"data.bands: nothing falls in {low:g}-{high:g} Hz: these windows hold multiples "
                f"of {rate / length:.3g} Hz up to {rate / 2:g}. Change data.bands or data.window."
            )
    _, density = periodogram(windows, rate, "hann")
    return np.asarray(density @ (inside.T / inside.sum(axis=1)))


def amplitude(windows: Floats) -> Floats:
    """The mean absolute deviation, and the mean absolute step between samples: (n, C, 2)."""
    deviation = np.abs(windows - windows.mean(axis=-1, keepdims=True)).mean(axis=-1)
    return np.stack([deviation, np.abs(np.diff(windows)).mean(axis=-1)], axis=-1)
