"""A pandas DataFrame as a sheet, which is then prepared as a file's would be."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedmdmn.data.given import Frame
from fedmdmn.data.tables.header import Wanted, column_names
from fedmdmn.data.tables.sheet import Cells, Places, Sheet, sheet_from
from fedmdmn.errors import UserError
from fedmdmn.names import fold


def sheet_of_frame(name: str, frame: Any, wanted: Wanted) -> Sheet:
    """Rows are numbered from 1, and `name` stands for the file. A named index is a column."""
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    names = column_names(name, list(map(str, frame.columns)), wanted)
    cells = {i: _cells(frame.iloc[:, i]) for i in wanted.positions(names)}
    rows = np.arange(1, len(frame) + 1)
    sheet = sheet_from(names, cells, Places(name, rows, rows))
    timed = (i for i in cells if i in names and frame.iloc[:, i].infer_objects().dtype.kind == "m")
    sheet.durations = {fold(names[i]): "hours" for i in timed}
    return sheet


def read_given(given: Frame, wanted: Wanted, label: str) -> Sheet:
    """A caller's frame. Its index names the rows, and is a column only where a key names it."""
    frame, index = given.x, given.x.index
    if given.y is not None:
        frame = _with_labels(given, label)
    named = [level if level and wanted.found([level]) else None for level in index.names]
    sheet = sheet_of_frame(given.name, frame.rename_axis(named), wanted)
    whole = pd.api.types.is_integer_dtype(index) and not index.hasnans
    ids = np.asarray(index, np.int64) if whole else np.array([str(each) for each in index])
    return replace(sheet, places=Places(given.name, ids, ids))


def _with_labels(given: Frame, label: str) -> Any:
    """A `y` of one column goes by the name `label`. A copy of it in `x` is no input."""
    x, y = given.x, given.y.set_axis([label], axis=1) if given.y.shape[1] == 1 else given.y
    beside = {fold(name): values for name, values in y.items()}
    for name, values in x.items():
        if fold(name) in beside and not values.equals(beside[fold(name)]):
            raise UserError(
                f'{given.name}: x has a column "{name}" that differs from y, which goes by that '
                "name. Drop the column, or give data.label another name."
            )
    inputs = [fold(name) not in {*beside, fold(label)} for name in x.columns]
    return pd.concat([x.loc[:, inputs], y], axis=1)


def _cells(values: Any) -> Cells:
    """Numbers stay numbers, a duration is in hours, and the rest is as `to_csv` writes it."""
    values = values.infer_objects()
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if values.dtype == np.float16:
        values = values.astype(np.float32)
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(hours=1)
    if values.dtype.kind in "iuf":
        return pa.array(values, from_pandas=True)
    return pc.utf8_trim_whitespace(pa.array(values.astype("string"), pa.string())).fill_null("")
