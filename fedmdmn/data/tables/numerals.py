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
    r"(?P<unit>(?:[a-df-z\p{Greek}\x{b0}\x{b5}\x{d7}]|[e/]\D|10[\^*]\d)"
    r"\S{0,19}(?: old| ?hg| ?[cf]| m.)?)$"
)
_SPAN = r"^-?\d+ days?,? \+?\d+:\d\d:\d\d(\.\d+)?$|^p(\d+d|(\d+d)?t[\d.hms]+)$"
_PART = r"(\d+) ?([a-z]+),? ?"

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
        "months": (2_629_800, "mos?|mons?|mths?|months?"),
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
    if known or re.fullmatch(_OTHER_UNITS, word):
        return known or word, True
    return re.sub("(?<=...)(s|e|en)$", "", word), False  # 1 point, 2 points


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


def durations(text: Cells) -> tuple[Floats, Cells]:
    """Cells of several parts, in the unit of the first: `36 days 12:00:00`, `P36D`, `2y 3m`.

    Any other cell is NaN, and has no unit.
    """
    lengths, units = np.full(len(text), np.nan), np.full(len(text), None)
    if (parts := matches(text, f"^({_PART}){{2,}}$")).any():
        found = map(_sum_of_parts, text.filter(parts).to_pylist())
        lengths[parts], units[parts] = zip(*found, strict=True)
    if (spans := matches(text, _SPAN)).any():
        import pandas as pd

        cells = [cell.upper() if cell[0] == "p" else cell for cell in text.filter(spans).tolist()]
        lengths[spans] = pd.to_timedelta(cells, errors="coerce") / pd.Timedelta(days=1)
        units[spans] = "days"
    return lengths, pa.array(units, pa.string(), mask=np.isnan(lengths))


def _sum_of_parts(cell: str) -> tuple[float, str]:
    """`m` is months after years, and otherwise minutes."""
    m = "months" if re.match(r"\d+ ?y", cell) else "minutes"
    parts = [(n, m if word == "m" else unit_named(word)[0]) for n, word in re.findall(_PART, cell)]
    first = parts[0][1] if parts[0][1] in _SCALES["time"] else "days"
    return sum(float(n) * factor(unit, first) for n, unit in parts), first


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
