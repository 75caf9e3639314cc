"""What a column of cells holds: numbers, dates or words."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedmdmn.data.tables import dates
from fedmdmn.data.tables.columns import FEW, Column, Kind, Style
from fedmdmn.data.tables.numerals import Numerals, durations, factor, split_units, unit_named
from fedmdmn.data.tables.sheet import Cells, Sheet, matches, strings
from fedmdmn.data.tables.spellings import numeral
from fedmdmn.data.tables.words import MISSING, NO_NUMBER, TRUTHS, words
from fedmdmn.errors import UserError
from fedmdmn.values import Floats, Ints

Mask = NDArray[np.bool_]

_BLANKS = pa.array(sorted(MISSING | NO_NUMBER))
_LARGEST = 1e30
_BOUND = "^([<>]=?|[\u2264\u2265]) ?|\\+$"
_LETTERED = r"^([a-z]\d+(\.\d+)?|\d+[a-z])$"
_DEBIT = r"^(\([\d.,]+\)|[\d.,]+-)$"
_CLOCK = r"^(\d\d:[0-5]\d|\d+:[0-5]\d:[0-5]\d|\d:[0-5]\d)$"
_AGE = re.compile(r"(?<![a-z])age(?![a-z])", re.IGNORECASE)
_AS_ISO = "Write dates as 2024-01-31, or list the column under data.drop"


class Parser:
    """Reads the columns of one sheet, which share a decimal mark and an order of day and month."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        self.sheet, self.decimal = sheet, decimal
        typed_in = (cells for key, cells in sheet.cells.items() if key not in sheet.stored)
        tops = [cells[:200] for cells in typed_in if pa.types.is_string(cells.type)][:1000]
        top = pa.chunked_array(tops, pa.string())
        self._marks = Numerals(top).marks()
        self._day_first = dates.day_first(top.filter(matches(top, r"\d{4}")))
        self._label_faults: list[tuple[str, Mask, str]] = []

    def column(self, key: str, kind: Kind | None = None, run: Style | None = None) -> Column:
        """The column as `kind` or, if that is None, as whatever most of its cells are.

        New rows are read in the style of the `run`, and a bad cell goes to `Sheet.faults`.
        """
        if kind == "category" or (kind is None and self._mostly_labelled(key)):
            return self.categories(key)
        column, unread = self._read(key, kind, run)
        if column.kind == "category":
            return column
        mend = "" if kind else ", or list the column under data.categories or data.drop"
        for bad, what in self._bad(column, unread, f", or list it under data.missing{mend}"):
            if run is None:
                self._refuse(key, bad, what)
            for row in np.flatnonzero(bad).tolist():
                self.sheet.faults.setdefault(row, self._complaint(key, row, what))
            column = replace(column, values=np.where(bad, np.nan, column.values))
        return column

    def categories(self, key: str, missing: frozenset[str] = MISSING) -> Column:
        style = Style(codes=self.sheet.books.get(key, {}))
        found = words(self.sheet.cells[key], missing)
        return Column(self.sheet.names[key], "category", *found, style=style)

    def label(self, key: str, mend: str = "") -> Floats:
        """A column of numbers whose bad cells are NaN, and stop only a caller of `fault`."""
        column, unread = self._read(key, "number", None)
        values = column.values
        for bad, what in self._bad(column, unread, f" or empty it{mend}"):
            values = self.without(key, values, bad, what)
        return values

    def without(self, key: str, values: Floats, bad: Mask, what: str) -> Floats:
        """A `label` with more bad cells, of which `what` is to be said."""
        self._label_faults.append((key, bad, what))
        return np.where(bad, np.nan, values)

    def fault(self, rows: Ints) -> str | None:
        """What is wrong with the first of these rows whose `label` could not be read."""
        for key, bad, what in self._label_faults:
            if bad[rows].any():
                return self._complaint(key, int(rows[bad[rows].argmax()]), what)
        return None

    def _bad(self, column: Column, unread: Mask, mend: str) -> Iterator[tuple[Mask, str]]:
        if unread.any():
            unit = f" in {column.style.unit}" if column.style.unit else ""
            yield unread, f"is not a {column.kind}{unit}. Correct it{mend}"
        if (huge := np.abs(column.values) > _LARGEST).any():
            yield huge, "is infinite or too large. Correct or empty it"

    def _complaint(self, key: str, row: int, what: str) -> str:
        value = self.sheet.cells[key][row].as_py()
        cell = "the cell" if value in (None, "") else f'"{value!s:.40}"'
        return f'{self.sheet.places(row)}: {cell} in column "{self.sheet.names[key]}" {what}.'

    def _refuse(self, key: str, bad: Mask, what: str) -> None:
        if bad.any():
            raise UserError(self._complaint(key, int(bad.argmax()), what))

    def _mostly_labelled(self, key: str) -> bool:
        """Whether most codes have a value label: an age may label 99 alone."""
        codes = list(self.sheet.books.get(key, {}).values())
        return bool(codes) and 2 * len(codes) > len(_distinct([*codes, *self.sheet.stored[key]]))

    def _read(self, key: str, kind: Kind | None, run: Style | None) -> tuple[Column, Mask]:
        """The column, and the cells that are not of its kind, which it has as NaN."""
        cells = self.sheet.cells[key]
        if not pa.types.is_string(cells.type):
            column = self._stored(key, run)
            if kind != "date" and (kind or not _are_compact_dates(column.values)):
                return column, np.zeros(len(cells), bool)
        text = pc.utf8_lower(cells if pa.types.is_string(cells.type) else strings(cells))
        text = pc.if_else(pc.is_in(text, _BLANKS), None, text)
        if kind == "date" or (kind is None and key in self.sheet.dated):
            column = self._dates(key, text, run)
        else:
            column = self._quantities(key, text, kind, run)
            column = column if kind else self._what_it_is(key, text, column)
        return column, _unread(text, column.values)

    def _what_it_is(self, key: str, text: Cells, numbers: Column) -> Column:
        if _are_numbers(text, numbers.values) and not _are_compact_dates(numbers.values):
            if _are_codes(text, numbers.values):
                return replace(self.categories(key), written="lettered")
            return numbers
        if _mostly(text, matches(text, dates.DATE)) and not dates.are_seasons(text):
            return self._dates(key, text, None)
        return self.categories(key)

    def _stored(self, key: str, run: Style | None) -> Column:
        """Numbers that the file stores as such. A length of time is in days, or as the run's."""
        values = np.asarray(self.sheet.cells[key].cast(pa.float64(), safe=False))
        if not (own := self.sheet.durations.get(key)):
            return Column(self.sheet.names[key], "number", values)
        unit = run.unit if run else "days"
        values = values / factor(unit, own)
        return Column(self.sheet.names[key], "number", values, style=Style(unit=unit))

    def _dates(self, key: str, text: Cells, run: Style | None) -> Column:
        either, day_first = dates.in_either_order(text), None
        if either.any():
            shown = (dates.day_first(text), run.day_first if run else None, self._day_first)
            day_first = next((order for order in shown if order is not None), None)
        ordered = dates.year_first(text, day_first)
        self._refuse(key, matches(ordered, r"^\d\d-"), f"has no century. {_AS_ISO}")
        if day_first is None:
            self._refuse(key, either, f"could have the day or the month first. {_AS_ISO}")
        days = dates.days_since_1970(ordered)
        return Column(self.sheet.names[key], "date", days, style=Style(day_first=day_first))

    def _quantities(self, key: str, text: Cells, kind: Kind | None, run: Style | None) -> Column:
        """Numbers and, where they fit in, yes and no, times of day, units and bounds (`<0.5`)."""
        stored = None if key in self.sheet.dated and not run else self.sheet.stored.get(key)
        if stored is not None:
            text = pc.if_else(np.isnan(stored), text, None)
            what = "is text among numbers, where 12% is 0.12. Type it again"
            self._refuse(key, matches(text, "%$"), what)
        elif run and run.codes:
            at = pc.index_in(pc.utf8_lower(self.sheet.cells[key]), pa.array(run.codes))
            text = pc.coalesce(pa.array(map(numeral, run.codes.values())).take(at), text)
        column = self._numbers(key, text, run)
        values = column.values if stored is None else np.fmax(stored, column.values)
        style = column.style.model_copy(update={"codes": self.sheet.books.get(key, {})})
        column, unread = replace(column, values=values, style=style), _unread(text, values)
        if not unread.any():
            padded = matches(text[:1000], r"^0\d\d+$").any()
            return replace(column, written="padded" if padded else None)
        rest, values, distinct = text.filter(unread), values.copy(), _distinct(values)
        if (kind or len(distinct)) and np.isin(distinct, (0, 1)).all():
            truth = pc.index_in(rest, pa.array(TRUTHS)).fill_null(-1)
            values[unread] = np.array([*TRUTHS.values(), np.nan])[np.asarray(truth)]
        if matches(rest[:1], _CLOCK).all() and matches(rest, _CLOCK).all() and not len(distinct):
            values[unread] = [_hours(clock) for clock in rest.to_pylist()]
            return replace(column, values=values)
        if not matches(rest, r"^(\W*|p|pt)\d").any():
            return replace(column, values=values)
        unbounded = pc.replace_substring_regex(text, _BOUND, "")
        measured = self._measured(key, unbounded, values, run)
        bounds = matches(text, _BOUND)
        exact = np.where(bounds, np.nan, measured.values)
        others = _unread(text, exact) | matches(strings(self.sheet.cells[key]), "^(?i)none$")
        if kind or len(_distinct(exact)) > FEW or not others.any():
            return replace(measured, written="bounds" if bounds.any() else None)
        return replace(column, values=values)  # such as the classes <1 year, 2 years and never

    def _measured(self, key: str, text: Cells, plain: Floats, run: Style | None) -> Column:
        """Numbers with units, in the run's or the commonest. `plain` are those that have none."""
        numbers, suffixes = split_units(pc.if_else(matches(text, dates.DATE), None, text))
        column, (lengths, first_units) = self._numbers(key, numbers, run), durations(text)
        values = np.where(np.isnan(plain), np.fmax(column.values, lengths), plain)
        index, spelt = words(pc.coalesce(first_units, suffixes), frozenset({""}))
        marked = index >= 0
        if not spelt:
            return replace(column, values=values)
        units, known = zip(*map(unit_named, spelt), strict=True)
        uses = np.bincount(index[marked])
        unit = max(units, key=lambda unit: uses[np.equal(units, unit)].sum())
        unit = run.unit if run and run.unit else unit
        sizes = np.array([*(factor(own, unit) for own in units), 1.0])
        bare = values[~marked & ~np.isnan(values)]
        # An age with no unit is in years, so 6 mo among such ages is not 6.
        like_bare = known[0] and (unit == "years" or not _AGE.search(self.sheet.names[key]))
        if run and (run.unit or known[0]):
            sure = bool(run.unit or like_bare)
        elif not len(bare):
            one_word = len(set(units)) == 1 and len(unit) > 1  # 12A is a bed
            sure = known[0] or (one_word and len(_distinct(values)) > FEW)
        else:
            own = values[marked & ~np.isnan(values)]
            many = len(own) >= len(bare) or len(_distinct(own)) > FEW
            sure = like_bare and len(set(units)) == 1 and many and _alike(own, bare)
        if not sure:
            return replace(column, values=np.where(marked, np.nan, values))
        style = column.style.model_copy(update={"unit": unit})
        return replace(column, values=values * sizes[index], style=style)

    def _numbers(self, key: str, text: Cells, run: Style | None) -> Column:
        """NaN for each cell that is no number."""
        name = self.sheet.names[key]
        comma_likely = self.sheet.separator == ";" or "," in self._marks
        comma_likely |= bool(run and run.grouped and not self._marks)
        if self.decimal == "." or (self.decimal is None and not comma_likely):
            try:
                return Column(name, "number", np.asarray(text.cast(pa.float64())))
            except pa.ArrowInvalid:
                pass
        if not matches(text, r"\d").any():
            return Column(name, "number", np.full(len(text), np.nan))
        cells = Numerals(text)
        marks = {self.decimal} if self.decimal else cells.marks() or self._marks
        if len(marks) != 1 and run and run.decimal:
            marks = {run.decimal}
        either = cells.either()
        if len(marks) != 1 and _mostly(text, cells.point | cells.comma):
            self._refuse(
                key,
                either if comma_likely else either & matches(text, ","),
                'could be a decimal or thousands. Set data.decimal to "." or ","',
            )
        comma = marks == {","}
        grouped = comma and bool((cells.comma & matches(text, r"\.")).any())
        # A plain point says nothing of what a comma would be.
        point = marks == {"."} and (comma_likely or matches(text, ",").any())
        style = Style(decimal="," if comma else "." if point else None, grouped=grouped)
        return Column(name, "number", cells.values(comma), style=style)


def _unread(text: Cells, values: Floats) -> Mask:
    return np.asarray(np.asarray(pc.is_valid(text)) & np.isnan(values))


def _distinct(values: Floats | list[float]) -> Floats:
    distinct = np.unique(values)
    return np.asarray(distinct[~np.isnan(distinct)])


def _mostly(text: Cells, chosen: Mask) -> bool:
    """Whether the chosen cells are half of those filled in, or half of many distinct values."""
    if not chosen.any():
        return False
    if 2 * chosen.sum() >= len(text) - text.null_count:
        return True
    distinct = pc.count_distinct(text.filter(chosen)).as_py()
    return bool(distinct >= 10 and 2 * distinct >= pc.count_distinct(text).as_py())


def _alike(some: Floats, others: Floats) -> bool:
    """Whether the typical values are within a factor of two."""
    low, high = sorted(np.median(np.abs(values)) for values in (some, others))
    return bool(high <= 2 * low)


def _hours(clock: str) -> float:
    return sum(int(part) / 60.0**i for i, part in enumerate(clock.split(":")))


def _are_compact_dates(values: Floats) -> bool:
    """Whether every number is like 20240131."""
    if (values[:100] < 19_000_101).any() or not len(values := values[~np.isnan(values)]):
        return False
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    return bool(
        ((year >= 1900) & (year < 2100)).all()
        and np.isin(month, range(1, 13)).all()
        and np.isin(day, range(1, 32)).all()
    )


def _are_codes(text: Cells, values: Floats) -> bool:
    """Whether the cells that are no numbers are codes with a letter, and too many for slips."""
    others = text.filter(_unread(text, values))
    return len(others) >= 3 and bool(matches(others, _LETTERED).all())


def _are_numbers(text: Cells, values: Floats) -> bool:
    """Whether most cells are numbers, and not a few codes such as 1 and 2 beside M and F."""
    numeric = ~np.isnan(values)
    if not (_mostly(text, numeric) or _mostly(text, numeric | matches(text, _DEBIT))):
        return False
    others = _unread(text, values).sum()
    if others < max(3, 0.05 * (len(text) - text.null_count)):
        return True
    distinct = _distinct(values)
    return bool(len(distinct) > FEW or (distinct % 1).any())
