"""A frame or an array as new rows for a finished run."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedmdmn.data.arrays.npz import checked_rows
from fedmdmn.data.arrays.reader import InMemoryReader
from fedmdmn.data.given import Frame
from fedmdmn.data.given.objects import as_array, site_rows
from fedmdmn.data.reader import Inputs, Reader, Rows
from fedmdmn.data.tables import raw_rows
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.sheet_reader import TabularReader
from fedmdmn.errors import UserError, listing


def new_rows(
    reader: Reader[Any], data: Any, inputs: Inputs
) -> list[tuple[str | None, Rows]] | None:
    """What `reader.read_new` gives for a file. None if this reader reads nothing but files."""
    x, y = data if reader.reads_new_labels and isinstance(data, tuple) else (data, None)
    if isinstance(reader, InMemoryReader):
        pair = site_rows("rows", (as_array("rows", x), y))
        return [(None, checked_rows("rows", pair.x, pair.y, reader.spec.task))]
    if not (isinstance(reader, TabularReader) and inputs.preprocessing["needs"]):
        return None
    raw = False
    if not isinstance(x, pd.DataFrame):
        x = _of_columns(as_array("rows", x), inputs.preprocessing["needs"])
        raw = x.dtype.kind in "biuf" and isinstance(reader, TableReader)
        x = pd.DataFrame(
            raw_rows.cells(x, inputs) if raw else x, columns=inputs.preprocessing["needs"]
        )
    frame = site_rows("rows", x if y is None else (x, y))
    assert isinstance(frame, Frame)
    new = reader.read_new(frame, inputs)
    return [(s, replace(rows, x=replace(rows.x, raw=True))) for s, rows in new] if raw else new


def _of_columns(x: NDArray[Any], columns: list[str]) -> NDArray[Any]:
    """An array's columns are the run's, in order."""
    x = x[:, None] if x.ndim == len(columns) == 1 else x
    if x.shape[1:] != (len(columns),):
        raise UserError(
            f"rows: its shape is {x.shape}. Give a DataFrame, or an array of rows with "
            f"{len(columns)} columns: {listing(columns)}."
        )
    return x


def numbered(x: NDArray[Any]) -> Rows:
    return Rows(x, np.arange(len(x)), None, lambda row: f"rows: row {row} (counting from 0)")
