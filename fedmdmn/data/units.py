"""At the server: the sites that seem to record a quantity in another unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedmdmn.checks import Stop, as_yaml, stop
from fedmdmn.errors import listing
from fedmdmn.values import Json

_LEAST = np.log(1.5)
"""Under the smallest everyday factor: haemoglobin in g/dL is 1.61 times that in mmol/L."""
_SURE = np.log(7)
"""No mix of patients moves a whole column this much and leaves its shape as it was, unless the
column spreads over several powers of ten."""
_VAST = np.log(25)
"""Nor this much, whatever its shape, and however much the other sites differ."""
_NORMAL = 1.11
"""The spread of the logarithms of a normal column's sizes, when it is centred on zero."""
_FACTORS = (
    *(1.611, 2.2046, 2.54, 3.2808, 4.008, 7, 7.5, 12, 17.1, 18.016, 24, 30.44, 38.67, 59.48, 60),
    *(88.4, 365.25, 1440, 3600, 10, 100, 1e3, 1e4, 1e6, 1e9),
)
"""Between everyday units of weight, length, time, pressure and laboratory tests."""


class Size(NamedTuple):
    """The mean and spread of the logarithms of a site's values. A unit moves the mean alone."""

    rows: float
    centre: float
    spread: float

    @classmethod
    def of(cls, moments: Json) -> Self | None:
        """As a log-normal column with these moments would have. None for a constant."""
        (count,), (mean,), (squares,) = moments["count"], moments["mean"], moments["squares"]
        if (variance := squares / count) <= 1e-18 * mean**2:
            return None
        spread = min(float(np.sqrt(np.log1p(variance / (mean**2 + 1e-12 * variance)))), _NORMAL)
        return cls(count, float(np.log(variance + mean**2) / 2 - spread**2), spread)


@dataclass(frozen=True)
class Multiple:
    """How a site's values stand to the usual ones."""

    here: float
    usual: float
    """The typical values."""
    doubt: float
    """How far the logarithm of their ratio may be off."""
    sure: bool
    """Whether no mix of patients explains it."""

    @property
    def times(self) -> str:
        ratio = max(self.here / self.usual, self.usual / self.here)
        return f"{figure(ratio, 2)} times {'larger' if self.here > self.usual else 'smaller'}"

    @property
    def factor(self) -> float:
        """What undoes it: the nearest everyday factor that fits, or else the ratio itself."""
        ratio = self.usual / self.here
        known = min((*_FACTORS, *(1 / f for f in _FACTORS)), key=lambda f: abs(np.log(f / ratio)))
        fits = abs(np.log(known / ratio)) <= self.doubt
        return float(f"{known:.5g}" if fits else f"{ratio:.3g}")

    @property
    def degrees(self) -> bool:
        """Whether these are body temperatures, whose units no factor converts."""
        low, high = sorted((self.here, self.usual))
        return 35 < low < 40 and 95 < high < 104


def figure(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def beyond_doubt(spread: float) -> float:
    """How far the logarithms of a column with this spread must move, for no mix to explain it."""
    return float(max(_LEAST, min(3 * spread, max(_SURE, 1.75 * spread))))


def other_units(sites: Mapping[str, Size], sources: Sequence[str]) -> dict[str, Multiple]:
    """The sites whose values are a multiple of the middle site's. A tie goes to the sources.

    Another unit moves all the logarithms alike, and leaves little overlap. Another mix of patients
    moves them by a part of their spread, and sets all the sites somewhat apart.
    """
    if len(names := list(sites)) < 2:
        return {}
    count, centre, spread = np.array(list(sites.values())).T
    order = np.argsort(centre)
    middles = order[[(len(names) - 1) // 2, len(names) // 2]]
    taught = centre[[site in sources for site in names]]
    middle = min(middles, key=lambda i: round(float(np.abs(taught - centre[i]).sum()), 9))
    if len(taught) == 2 == len(names):
        middle = 0
    distance = np.abs(centre - centre[middle])
    between = 1.48 * np.sort(distance)[(len(names) - 1) // 2] * (len(names) > 2)
    alike = distance <= max(3 * between, _LEAST / 2)
    usual, within = np.average(centre[alike], weights=count[alike]), np.median(spread[alike])
    noise = np.maximum(spread, within) * np.sqrt(1 / count + 1 / count[alike].sum())
    stretch = np.abs(np.log((spread + 1e-3) / (within + 1e-3)))
    reshaped = stretch > np.log(1.75) + 2 / np.sqrt(count)
    # Honest sites scatter with heavy tails, so the farthest of many lies farther (as in t with 3).
    honest = min(between * max(4, 2.5 * len(names) ** (1 / 3)), _VAST)
    apart = (distance >= _LEAST) & (distance >= np.hypot(honest, 4 * noise))
    # A small factor must widen the values too, as older patients would not.
    reshaped |= (distance < np.log(2)) & (stretch > distance / 2)
    apart &= ~reshaped | (distance >= _VAST)
    # Sites that run evenly from low to high leave no gap.
    apart &= np.abs(centre[:, None] - centre[~apart]).min(axis=1) >= distance / 2
    # One other site cannot show how much honest sites differ.
    sure = distance >= max(beyond_doubt(float(within)), np.log(2) * (len(names) == 2))
    doubt = np.hypot(3 * noise, max(2 * between, within / 2))
    return {
        names[i]: Multiple(float(np.exp(centre[i])), float(np.exp(usual)), doubt[i], bool(sure[i]))
        for i in np.flatnonzero(apart & (sure | (distance >= 2 * within)))
    }


def other_outcomes(sources: Mapping[str, Size]) -> dict[str, Multiple]:
    """The same for a label or a time, which may honestly be a few times larger at one source.

    A small factor counts only where several other sources agree closely.
    """
    found = {}
    for site, own in other_units(sources, list(sources)).items():
        least = 2 if len(sources) > 2 and own.doubt < 0.2 else 5
        if len(sources) == 2 and max(size.spread for size in sources.values()) >= _NORMAL:
            least = 18  # so skewed an outcome's mean is unsteady
        if own.sure and not 1 / least < own.here / own.usual < least:
            found[site] = own
    return found


def units_stop(
    column: str, odd: Mapping[str, Multiple], others: Sequence[str], new: bool = False
) -> Stop:
    """One stop for all the sites at which a column is in another unit. `new` rows have no keys."""
    first = next(iter(odd.values()))
    factors = ", ".join(
        f"{as_yaml(site)}: {{{as_yaml(column)}: {_plain(own.factor)}}}" for site, own in odd.items()
    )
    convert = f"add   convert: {{{factors}}}   to data"
    if first.degrees:
        convert = "convert the degrees in the file"
    elif new:
        convert = f"multiply it by {_plain(first.factor)} in the file"
    return stop(
        "other-units",
        column,
        list(odd),
        times=first.times,
        here=figure(first.here),
        usual=figure(first.usual),
        others=listing(others) if len(others) == 1 else "the other sites",
        convert=convert,
    )


def _plain(number: float) -> str:
    """With no exponent, which YAML would read as text."""
    return np.format_float_positional(number, trim="-")
