"""A table of any format as named columns of cells, with each row's place in its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedmdmn.data.tables.header import Wanted, column_names
from fedmdmn.errors import UserError, suggestion
from fedmdmn.names import fold
from fedmdmn.values import Floats, Ints

Cells = Any
"""An Arrow array of stripped strings, or of numbers where the file stores numbers."""


def place(file: str, row: Any, line: Any) -> str:
    """A row's number in a spreadsheet and, if that differs, its line in a text editor."""
    return f"{file}: row {row}" + (f" (line {line})" if line != row else "")


@dataclass(frozen=True)
class Places:
    """Where some rows are in their file. Called with an index, it says so for a message."""

    file: str
    rows: Ints
    lines: Ints

    def __call__(self, index: int) -> str:
        return place(self.file, self.rows[index], self.lines[index])

    def __getitem__(self, index: Any) -> "Places":
        return Places(self.file, self.rows[index], self.lines[index])


@dataclass
class Sheet:
    """A file's cells. Columns are keyed by their folded names."""

    names: dict[str, str]
    """Every column's name as the header spells it, whether or not its cells were kept."""
    cells: dict[str, Cells]
    places: Places
    separator: str = ""
    stored: dict[str, Floats] = field(default_factory=dict)
    """For a column of text, the number that the file stores behind each cell; NaN for none."""
    books: dict[str, dict[str, float]] = field(default_factory=dict)
    """For a column whose text is value labels, the code of each folded label."""
    dated: set[str] = field(default_factory=set)
    """The columns whose text is the dates that their stored numbers stand for."""
    durations: dict[str, str] = field(default_factory=dict)
    """The unit of each column that the file stores as lengths of time."""
    faults: dict[int, str] = field(default_factory=dict)
    """Where and why a row could not be read, by its index. Its cells are empty."""

    def require(self, column: str, key: str) -> str:
        """The folded name of the column that the scenario names at `data.<key>`."""
        if fold(column) not in self.names:
            mend = suggestion(column, self.names.values(), "Columns")
            raise UserError(f'{self.places.file}: no column named "{column}" (data.{key}). {mend}')
        return fold(column)

    def take(self, kept: NDArray[np.bool_]) -> "Sheet":
        """Some of the rows, which keep their places in the file."""
        return replace(
            self,
            cells={key: column.filter(pa.array(kept)) for key, column in self.cells.items()},
            places=self.places[kept],
            stored={key: numbers[kept] for key, numbers in self.stored.items()},
        )


def strings(cells: Cells) -> Cells:
    """Cells as text, empty where there is no value. A whole number has no point or exponent."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 1e18))
        digits = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False).cast(pa.string())
        cells = pc.coalesce(digits, cells.cast(pa.string()))
    return cells.cast(pa.string()).fill_null("")


def matches(text: Cells, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def sheet_from(names: Mapping[int, str], cells: Mapping[int, Cells], places: Places) -> Sheet:
    """A sheet from columns by position. Those that have no name must be empty."""
    for position in sorted(cells.keys() - names.keys()):
        filled = np.asarray(pc.not_equal(strings(cells[position]), ""))
        if filled.any():
            raise UserError(
                f"{places(int(filled.argmax()))}: column {position + 1} has a value but no name. "
                "Name it in the header, or remove it."
            )
    kept = {fold(name): cells[i] for i, name in names.items() if i in cells}
    return Sheet({fold(name): name for name in names.values()}, kept, places)


def sheet_of(file: str, table: Any) -> Sheet:
    """An Arrow table as a sheet, its rows numbered from 1."""
    names = column_names(file, table.column_names, Wanted())
    rows = np.arange(1, table.num_rows + 1)
    sheet = sheet_from(names, {i: _cells(table.column(i)) for i in names}, Places(file, rows, rows))
    for i, name in names.items():
        if pa.types.is_duration(stored := table.column(i).type):
            sheet.durations[fold(name)] = "seconds" if stored.unit == "s" else stored.unit
    return sheet


def _cells(column: Any) -> Cells:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    except pa.ArrowException:  # lists, structs and the like
        return pa.array(["" if value is None else str(value) for value in column.to_pylist()])
