"""A recording's channels, and how one is found by name however a device spells it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.errors import Notice, UserError, listing, suggestion

_SPELLING = re.compile(
    r"(?:(?P<type>eeg|emg|ecg|eog|meg|pol)[\s_:]+)?"
    r"(?P<sensor>.*?)(?:\s*[-_:]\s*(?:ref\d?|le|ar|avg?|gnd))?\.*",
    re.DOTALL,
)
_TO_EAR = re.compile(r"\s*[-_:]\s*[am][12]$")


@dataclass(frozen=True)
class Channel:
    """One channel as a file has it; in EDF, each has its own rate."""

    name: str
    rate: float
    samples: NDArray[Any]
    unit: str = ""
    fault: str = ""
    """Why its samples mean nothing, if they do not."""
    measured: bool = True
    """False for triggers and placeholders, which are read only when asked for by name."""


def _parts(name: str) -> tuple[str | None, str]:
    """The signal type, if the name has one, and the sensor."""
    found = _SPELLING.fullmatch(name.strip().casefold())
    assert found
    return found["type"], found["sensor"]


def channel_key(name: str) -> str:
    """A name less its case, type, common reference and padding: `EEG C3-REF` is `c3`."""
    return _parts(name)[1]


def measured_names(channels: Sequence[Channel]) -> list[str]:
    """The channels that are read when none is named, in order of name."""

    def order(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda d: d[0].zfill(9), channel_key(name)), name.casefold()

    return sorted({c.name for c in channels if c.measured and not c.fault}, key=order)


def find(where: str, channels: Sequence[Channel], name: str) -> Channel:
    """By its exact name, else by its key, else as that electrode against an ear (`C3-A2`)."""
    kind, key = _parts(name)
    alike = [c for c in channels if not kind or _parts(c.name)[0] in (None, kind)]
    found = (
        [c for c in channels if c.name.casefold() == name.casefold()]
        or [c for c in alike if channel_key(c.name) == key]
        or [c for c in alike if _TO_EAR.sub("", channel_key(c.name)) == key]
    )
    if not found:
        mend = suggestion(name, (channel.name for channel in channels), "Its channels")
        raise UserError(f'{where}: no channel named "{name}". {mend}')
    if any(not np.array_equal(other.samples, found[0].samples) for other in found[1:]):
        raise UserError(
            f'{where}: {len(found)} channels are named "{name}" '
            f"({', '.join(c.name for c in found)}), and they differ. Rename them, or give one's "
            "whole name in data.channels."
        )
    if found[0].fault:
        raise UserError(
            f'{where}: channel "{found[0].name}" {found[0].fault}. Export the file again, or '
            "leave the channel out of data.channels."
        )
    return found[0]


def must_match(
    first: tuple[str, Sequence[str], float], other: tuple[str, Sequence[str], float]
) -> None:
    """Refuse two (where, channels, rate) that differ."""
    if first[2] != other[2]:
        raise UserError(
            f"{other[0]}: is sampled at {other[2]:g} Hz, but {first[0]} at {first[2]:g} Hz. Set "
            f"data.rate: {min(first[2], other[2]):g} to resample."
        )
    ours, theirs = ([channel_key(name) for name in side[1]] for side in (first, other))
    if ours != theirs:
        raise UserError(
            f"{other[0]}: its channels differ from those of {first[0]} in "
            f"{listing(sorted(set(ours) ^ set(theirs))) or 'number'}. List the ones that all "
            "recordings have, and can calibrate, in data.channels."
        )


def mixed_units(sites: Mapping[str, Iterable[Sequence[str]]]) -> list[Notice]:
    """Warn of channels whose files state different units, from each site's (channel, unit)."""
    seen: dict[str, dict[str, list[str]]] = {}
    for site, pairs in sites.items():
        for channel, unit in pairs:
            seen.setdefault(channel, {}).setdefault(unit, []).append(site)
    mixed = [channel for channel, units in seen.items() if len(units) > 1]
    if not mixed:
        return []
    example = "; ".join(f"{unit} at {listing(at, 3)}" for unit, at in seen[mixed[0]].items())
    message = (
        f"the files state different units for {listing(mixed)} ({example}). Only volts are "
        "converted: export the recordings in one unit."
    )
    return [Notice(None, "mixed-units", message)]
