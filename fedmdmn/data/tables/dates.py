"""Dates as people write them, and as Stata, SPSS and SAS store them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedmdmn.data.tables.sheet import Cells, matches
from fedmdmn.values import Floats

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_DAY, _MONTH = r"(\d\d?)(?:st|nd|rd|th)?", rf"({'|'.join(_MONTHS)})[a-z]*"
_YEAR, _GAP, _TIME = r"((?:19|20)\d\d)", "[-./, ]*", r"(?:$|(?:,? +|[t:])(\d.*))"
_EITHER_FIRST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_TIME}"
_FORMS = {
    rf"^(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}": r"\1-\2-\3 \4",
    rf"^{_YEAR}(0\d|1[0-2])([0-3]\d)(?:$|[t ](\d.*))": r"\1-\2-\3 \4",
    rf"^{_WEEKDAY}{_DAY}{_GAP}{_MONTH}{_GAP}(\d{{4}}|\d\d){_TIME}": r"\3-\2-\1 \4",
    rf"^{_WEEKDAY}{_MONTH}[-./ ]+{_DAY}[-./, ]+(\d{{4}}|\d\d){_TIME}": r"\3-\1-\2 \4",
    rf"^(\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}{_TIME}": r"\1-\2-\3 \4",
    rf"^{_YEAR}[-/m](0?[1-9]|1[0-2])$": r"\1-\2-1 ",
    rf"^(0?[1-9]|1[0-2])[-/]{_YEAR}$": r"\2-\1-1 ",
    rf"^{_YEAR}{_GAP}{_MONTH}$": r"\1-\2-1 ",
    rf"^{_MONTH}{_GAP}{_YEAR}$": r"\2-\1-1 ",
    rf"^{_YEAR}{_GAP}([hqw])(\d\d?)$": r"\1\2\3",
    rf"^([hqw])(\d\d?)[-/ ]+{_YEAR}$": r"\3\1\2",
}
"""Each way to write a date, in lower case, and how it is rewritten to put the year first."""
DATE = "|".join([_EITHER_FIRST, *_FORMS])
_MONTHS_IN = {"h": 6, "q": 3, "m": 1}

_SINCE_1960, _SINCE_1582 = -3_653, -141_428
_SAS_TIMES = (
    "datetime|dateampm|mdyampm|dt(date|monyy|wkdatx|year|yyqc)|([be]|is)8601(d[tnxz]|lx)|nldatm.*"
    "|eurdfdt"
)
_SAS_DAYS = (
    "date|day|downame|jul(day|ian)|(ddmmyy|mmddyy|yymmdd|mmyy|yymm|yyqr?)[bcdnps]?|mon(name|th|yy)"
    "|qtrr?|week(dat[ex]|day|[uvw])|worddat[ex]|year|yymon|yyweek[uvw]|([be]|is)8601da|nldate.*"
    "|eurdf.*|nengo|minguo"
)
_STORED: dict[str, dict[str, tuple[str, float, int]]] = {
    "stata": {
        r"%-?t[cC](HH|Hh|hH|hh|MM|mm|SS|ss|[aA]\.?[mM]|[:._s])+": ("clock", 3_600_000, 0),
        "%-?t[cC].*": ("d", 86_400_000, _SINCE_1960),
        "%-?t?d.*": ("d", 1, _SINCE_1960),
        **{f"%-?t{period}.*": (period, 1, 0) for period in "wmqh"},
    },
    "spss": {
        "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR": ("d", 86_400, _SINCE_1582),
        "[DM]?TIME": ("hours", 3_600, 0),
    },
    "sas": {
        f"(?i){_SAS_TIMES}": ("d", 86_400, _SINCE_1960),
        f"(?i){_SAS_DAYS}": ("d", 1, _SINCE_1960),
        "(?i)time(ampm)?|hhmm|hour|mmss|([be]|is)8601(t[mxz]|lz)|nltim(e|ap)": ("hours", 3_600, 0),
        "(?i)tod": ("clock", 3_600, 0),
    },
}
"""Each family of display formats: what it counts, how many numbers make one, and from which day."""


def day_first(text: Cells) -> bool | None:
    """Whether dates such as 03/04/2021 have the day first. None unless the cells show it."""
    either, large = text.filter(matches(text, _EITHER_FIRST)), r"(1[3-9]|[23]\d)[-/.]"
    day = bool(matches(either, rf"^({large}|\d\d?\.)").any())
    return None if day == matches(either, rf"^\d\d?[-/.]{large}").any() else day


def in_either_order(text: Cells) -> Any:
    return matches(text, _EITHER_FIRST)


def are_seasons(text: Cells) -> bool:
    """Whether the cells are pairs of years, such as 2011-12 and 2012-13, and so no months."""
    pairs = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", w) for w in pc.unique(text.drop_null()).tolist()]
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)


def year_first(text: Cells, day_is_first: bool | None) -> Cells:
    """Dates as `2024-1-31 TIME` or `2024q1`; null for a cell that is no date."""
    done = pa.nulls(len(text), pa.string())
    either = {_EITHER_FIRST: r"\3-\2-\1 \4" if day_is_first else r"\3-\1-\2 \4"}
    for form, rewritten in (_FORMS | either).items():
        if (fits := matches(text, form)).any():
            own = pc.replace_substring_regex(pc.if_else(fits, text, None), form, rewritten)
            done, text = pc.coalesce(done, own), pc.if_else(fits, None, text)
    for number, month in enumerate(_MONTHS, 1) if matches(done, "-[a-z]").any() else ():
        done = pc.replace_substring(done, f"-{month}-", f"-{number}-")
    return done


def days_since_1970(dates: Cells) -> Floats:
    """Of what `year_first` gives. NaN for an impossible date. A period is its first day."""
    import pandas as pd

    text = pd.Series(pc.utf8_upper(pc.utf8_rtrim_whitespace(dates)).to_pandas())
    days = np.full(len(text), np.nan)
    periodic, clocked = matches(dates, r"^\d{4}[hqw]"), matches(dates, r"[ap]m$|utc$|gmt$")
    for chosen, form in ((~periodic & ~clocked, "ISO8601"), (clocked, "mixed")):
        times = pd.to_datetime(text[chosen], format=form, errors="coerce", utc=True)
        days[chosen] = (times - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    for period, most in {"h": 2, "q": 4, "w": 53}.items() if periodic.any() else ():
        own = text[chosen := matches(dates, rf"^\d{{4}}{period}")]
        year, nth = own.str[:4].to_numpy(float), own.str[5:].to_numpy(float)
        days[chosen] = _start(period, year, np.where((nth < 1) | (nth > most), np.nan, nth - 1))
    return days


def _start(period: str, year: Floats, nth: Floats) -> Floats:
    """The first day of a year's nth week, month, quarter or half, counting from 0."""
    months = 12 * (year - 1970) + nth * _MONTHS_IN.get(period, 0)
    days = np.nan_to_num(months).astype(np.int64).astype("M8[M]").astype("M8[D]").astype(float)
    return np.asarray(days + nth * 7 * (period == "w"))


def stored_time(program: str, display: str, numbers: Floats) -> tuple[str, Floats] | None:
    """By its display format, a column as `days` since 1970 or as `hours`; None if it is neither."""
    name = display if program == "stata" else display.rstrip("0123456789.")
    families = (found for form, found in _STORED[program].items() if re.fullmatch(form, name))
    match next(families, None):
        case None:
            return None
        case "clock" | "hours" as counted, each, _:
            return "hours", numbers / each % 24 if counted == "clock" else numbers / each
        case "d", each, start:
            return "days", numbers / each + start
        case period, _, _:
            year, nth = np.divmod(numbers, 52 if period == "w" else 12 // _MONTHS_IN[period])
            return "days", _start(period, 1960 + year, nth)


def written(days: Floats) -> Cells:
    """Days since 1970 as text. A day with no year of four digits keeps its number."""
    known = (days > -719_000) & (days < 2_932_897)
    times = np.round(np.where(known, days, 0) * 86_400_000).astype("M8[ms]")
    text = pc.replace_substring_regex(pa.array(times).cast(pa.string()), r"( 00:00:00)?\.000$", "")
    return pc.if_else(known, text, pa.array(days, from_pandas=True).cast(pa.string())).fill_null("")
