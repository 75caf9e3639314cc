"""Numbers as people write them: with decimal and thousands marks, a currency or a unit."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedmdmn.data.tables.sheet import Cells, matches
from fedmdmn.values import Floats

_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?$"
_COMMA = r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?$"
_WITH_UNIT = (
    r"^(?P<number>(?:[<>]=?|[\x{2264}\x{2265}])? ?[-+\x{2212}]?[\d.,]*\d(?:[ ']\d{3})*)\p{Zs}*"
    r"(?P<unit>(?:[a-df-z\p{Greek}\x{b0}\x{b5}\x{d7}/]|e\D|10[\^*]\d)"
    r"\S{0,19}(?: old| ?hg| ?[cf])?)$"
)
_SPAN = r"^-?\d+ days?,? \+?\d+:\d\d:\d\d(\.\d+)?$|^p(\d+d|(\d+d)?t[\d.hms]+)$"

_SCALES: dict[str, dict[str, tuple[float, str]]] = {
    "time": {
        "ns": (1e-9, "ns"),
        "us": (1e-6, "us"),
        "ms": (1e-3, "ms|msecs?"),
        "seconds": (1, "s|secs?|seconds?"),
        "minutes": (60, "mins?|minutes?"),
        "hours": (3_600, "h|hrs?|hours?"),
        "days": (86_400, "d|days?"),
        "weeks": (604_800, "w|wks?|weeks?"),
        "months": (2_629_800, "mos?|mths?|months?"),
        "years": (31_557_600, "y|y/?o|(yrs?|years?)(old)?"),
    },
    "mass": {
        "ug": (1e-6, "ug|mcg"),
        "mg": (1e-3, "mg"),
        "g": (1, "g|grams?"),
        "lb": (453.59237, "lbs?"),
        "kg": (1_000, "kgs?"),
    },
    "length": {"mm": (0.1, "mm"), "cm": (1, "cm"), "in": (2.54, "in|inch(es)?"), "m": (100, "m")},
    "volume": {"ml": (1, "ml|cc"), "dl": (100, "dl"), "l": (1_000, "l")},
}
"""The units that convert into each other: the size of each, and its spellings."""
_OTHER_UNITS = r"mmhg|k?pa|bpm|\u00b0[cf]?|[mu]?(mol|eq)|k?cal|i?u|fl|[np]g|gy|[^/]*/[a-z].*"


def unit_named(word: str) -> tuple[str, bool]:
    """A unit in one spelling, and whether it is known to be a unit."""
    word = re.sub("[\u00b5\u03bc]", "u", word).replace(" ", "").rstrip(".")
    units = (item for scale in _SCALES.values() for item in scale.items())
    known = next((name for name, (_, spelt) in units if re.fullmatch(spelt, word)), None)
    return known or word, bool(known or re.fullmatch(_OTHER_UNITS, word))


def factor(unit: str | None, wanted: str | None) -> float:
    """What turns one unit into another: 1 where either is not stated, and NaN if nothing does."""
    if not unit or not wanted or unit == wanted:
        return 1.0
    scale = next((s for s in _SCALES.values() if unit in s and wanted in s), None)
    return scale[unit][0] / scale[wanted][0] if scale else np.nan


def split_units(text: Cells) -> tuple[Cells, Cells]:
    """Each cell without the word that follows its number, and that word or null."""
    parts = pc.extract_regex(text, _WITH_UNIT)
    return pc.coalesce(pc.struct_field(parts, "number"), text), pc.struct_field(parts, "unit")


def spans_in_days(text: Cells) -> Floats:
    """Durations as pandas, Python and ISO 8601 write them: `36 days 12:00:00`. NaN for others."""
    days = np.full(len(text), np.nan)
    if (spans := matches(text, _SPAN)).any():
        import pandas as pd

        cells = pc.replace_substring(pc.utf8_upper(text.filter(spans)), "DAY", "day")
        cells = pc.replace_substring(cells, "dayS", "days").to_pandas()
        days[spans] = pd.to_timedelta(cells, errors="coerce") / pd.Timedelta(days=1)
    return days


def bare(text: Cells) -> Cells:
    """Without what people write in and round a number: currency, per cent, grouping spaces."""
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^(-?)\p{Sc}\p{Zs}?|\p{Zs}?[\p{Sc}%]$", r"\1")
    grouped = pc.match_substring_regex(text, "^[+-]?\\d{1,3}([\\p{Zs}'\u2019]\\d{3})+([.,]\\d+)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(text, "[\\p{Zs}'\u2019]", ""), text)


class Numerals:
    """Bare text, and the decimal marks with which each cell is a number."""

    def __init__(self, text: Cells) -> None:
        self.text = bare(text)
        self.point, self.comma = matches(self.text, _POINT), matches(self.text, _COMMA)

    def marks(self) -> set[str]:
        """The decimal marks that some cell can only be using."""
        only = {".": self.point & ~self.comma, ",": self.comma & ~self.point}
        return {mark for mark, cells in only.items() if cells.any()}

    def either(self) -> Any:
        """The cells whose value depends on the decimal mark, such as `1,234`."""
        return self.point & self.comma & matches(self.text, "[.,]")

    def values(self, comma_first: bool) -> Floats:
        """NaN for each cell that is no number."""
        point = self.point & ~self.comma if comma_first else self.point
        as_comma = pc.replace_substring(pc.replace_substring(self.text, ".", ""), ",", ".")
        text = pc.if_else(point, pc.replace_substring(self.text, ",", ""), as_comma)
        known = self.point | self.comma | matches(text, "^[+-]?inf(inity)?$")
        return np.asarray(pc.if_else(known, text, pa.scalar(None, pa.string())).cast(pa.float64()))
