"""CSV and its relatives. The top of the file shows the layout, and Arrow reads the rows."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from fedmdmn.data.tables.header import TOP, Wanted, column_names, filled, header_at
from fedmdmn.data.tables.sheet import Cells, Places, Sheet, place, sheet_from
from fedmdmn.errors import UserError


class _Record(NamedTuple):
    row: int
    line: int
    cells: list[str]


def read_delimited(
    path: Path, wanted: Wanted, encoding: str, header: Sequence[str] | None
) -> Sheet:
    """Read a file that has a header, or has none and is `header`."""
    csv.field_size_limit(2**30)
    with _open(path, encoding) as file:
        lines = list(islice(file, TOP))
    separator = max("\t;|,", key=lambda separator: _fit(lines, separator, wanted))
    top = list(islice((r for r in _records(path, encoding, separator) if filled(r.cells)), TOP))
    where, at = path.name, header_at(path.name, [record.cells for record in top], wanted)
    if header is None:
        where, header, top = place(path.name, *top[at][:2]), top[at].cells, top[at + 1 :]
    names = column_names(where, header, wanted)
    if not top:
        return sheet_from(names, {}, Places(path.name, np.arange(0), np.arange(0)))
    header = [name.strip() for name in header[: max(names) + 1]]
    width = max(len(header), mode(len(record.cells) for record in top))
    chunks: dict[int, list[Cells]] = {
        i: [] for i in (*wanted.positions(names), *range(len(header), width))
    }
    kept, uneven, breaks = [np.zeros(0, bool)], dict[int, list[str]](), False

    def set_aside(row: Any) -> str:
        cells = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True), [])
        uneven[row.number - top[0].line] = [cell.strip() for cell in cells]
        return "skip"

    columns = [str(i) for i in range(width)]
    block = min(max(2**22, 256 * max(map(len, lines))), 2**30)
    try:
        for batch in arrow_csv.open_csv(
            path,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=block,
                skip_rows=top[0].line - 1,
                column_names=columns,
                encoding=encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        ):
            kept.append(~(_rows_like(batch, [""] * width) | _rows_like(batch, header)))
            breaks = breaks or any(map(_has_line_break, batch.columns))
            for i, column in chunks.items():
                column.append(_stripped(batch[i] if kept[-1].all() else batch[i].filter(kept[-1])))
    except pa.ArrowInvalid as error:
        sum(1 for _ in _records(path, encoding, separator))  # a quotation mark may be the cause
        raise UserError(f"{path.name}: not a table ({error}).") from None

    even = np.setdiff1d(np.arange(sum(map(len, kept)) + len(uneven)), list(uneven), True)
    uneven = {i: row for i, row in uneven.items() if filled(row) and row[: len(header)] != header}
    index = np.append(even[np.concatenate(kept)], np.array(list(uneven), np.int64))
    rows, starts = np.sort(index) + top[0].row, np.sort(index) + top[0].line
    if breaks or uneven:
        every = np.fromiter((r.line for r in _records(path, encoding, separator)), np.int64)
        starts = every.take(rows - 1, mode="clip")
    wrong = {i for i, row in uneven.items() if len(row) < len(header) or filled(row[len(header) :])}
    cells = {}
    for i, column in chunks.items():
        own = ["" if at in wrong or i >= len(row) else row[i] for at, row in uneven.items()]
        whole = pa.chunked_array([*column, pa.array(own, pa.string())])
        cells[i] = whole.take(index.argsort()) if uneven else whole
    sheet = sheet_from(names, cells, Places(path.name, rows, starts))
    sheet.separator = separator
    for i in sorted(wrong):
        at = int(np.searchsorted(rows, i + top[0].row))
        sheet.faults[at] = (
            f"{sheet.places(at)}: {len(uneven[i])} cells, but the header has {len(header)} names. "
            "Remove notes and totals, and put quotation marks round a cell that holds the "
            "separator."
        )
    return sheet


def _open(path: Path, encoding: str) -> TextIO:
    return path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def _records(path: Path, encoding: str, separator: str) -> Iterator[_Record]:
    """The rows with their lines, which Arrow does not tell. Nor does it mind a stray quote."""
    with _open(path, encoding) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        row = line = 1
        try:
            for cells in reader:
                yield _Record(row, line, cells)
                row, line = row + 1, reader.line_num + 1
        except csv.Error:
            raise UserError(
                f"{place(path.name, row, line)}: a quotation mark is not closed at the end of its "
                "cell. Close it, and double any that is part of the text."
            ) from None


def _fit(lines: list[str], separator: str, wanted: Wanted) -> tuple[int, bool, bool]:
    """How well a separator splits the top of a file: by names found, then by evenness."""
    rows = list(filter(filled, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    even = 2 * max(widths.values(), default=0) > len(rows)
    return max(map(wanted.found, rows), default=0), even, not even and separator == ","


def _has_line_break(cells: Cells) -> bool:
    text = cells.buffers()[2].to_pybytes()
    return b"\n" in text or b"\r" in text


def _rows_like(batch: Any, row: Sequence[str]) -> NDArray[np.bool_]:
    """Which rows begin with the cells of `row`."""
    like = np.ones(batch.num_rows, bool)
    for i, cell in enumerate(row):
        if not like.any():
            break
        like[like] = pc.equal(_stripped(batch[i].filter(like)), cell).to_numpy(zero_copy_only=False)
    return like


def _stripped(cells: Cells) -> Cells:
    """Without spaces round them, or the quotation marks that Arrow keeps after a space."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, '^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)
