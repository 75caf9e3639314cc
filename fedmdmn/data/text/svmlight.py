"""Counts in the svmlight format."""

from bisect import bisect_left
from collections.abc import Sequence
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from fedmdmn.data.reader import MAX_FEATURES, Rows
from fedmdmn.data.tables.sheet import Places
from fedmdmn.errors import UserError, suggestion
from fedmdmn.tasks import TaskName, task_class

SVMLIGHT = (".svmlight", ".svmlight.gz")


def read_svmlight(path: Path, task: TaskName) -> Rows:
    """One file's counts and labels. Indices are taken as written, so every site's line up."""
    lines, places = _rows_of(path)
    if (parsed := _parsed(lines)) is None:
        bad = bisect_left(range(len(lines)), True, key=lambda i: not _parsed(lines[: i + 1]))
        raise UserError(
            f"{places(bad)}: not svmlight. Write a number for the label, then index:count "
            "pairs with rising indices: 1 0:2 17:1."
        )
    x, y = sparse.csr_matrix(parsed[0]), parsed[1]
    x.eliminate_zeros()
    for wrong, what in (
        (x.indices >= MAX_FEATURES, f"an index is past the limit of {MAX_FEATURES:,} features"),
        (~np.isfinite(x.data), "a count is infinite or not a number"),
    ):
        if wrong.any():
            row = int(np.searchsorted(x.indptr, wrong.argmax(), side="right")) - 1
            raise UserError(f"{places(row)}: {what}. Correct or remove it.")
    x.resize(len(lines), int(x.indices.max(initial=0)) + 1)
    fault = None
    if np.isinf(y).any():
        fault = f"{places(int(np.isinf(y).argmax()))}: the label is infinite. Correct it."
        y[np.isinf(y)] = np.nan
    if not task_class(task).numeric:
        y = np.array(["" if np.isnan(label) else f"{label + 0:.15g}" for label in y])
    return Rows(x, places.rows, y, places, label_fault=fault)


def _rows_of(path: Path) -> tuple[list[str], Places]:
    """The lines that are rows, each with a label: a target's may start at their first index."""
    if not path.name.lower().endswith(SVMLIGHT):
        mend = suggestion(path.suffix, SVMLIGHT, "Endings")
        raise UserError(f"{path}: the run was trained on svmlight files. {mend}")
    try:
        with TextIOWrapper(pa.input_stream(path), "utf-8-sig", "replace") as file:
            rows = {n: line for n, line in enumerate(file, 1) if line.lstrip()[:1] not in "#"}
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error}).") from None
    if not rows:
        raise UserError(f"{path.name}: the file has no rows. Add rows, or leave it out.")
    lines = ["nan " * (":" in line.split(None, 1)[0]) + line for line in rows.values()]
    numbers = np.array(list(rows), np.int64)
    return lines, Places(path.name, numbers, numbers)


def _parsed(lines: Sequence[str]) -> tuple[Any, Any] | None:
    """None if any line is not svmlight; scikit-learn does not say which."""
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(
            BytesIO("".join(lines).encode()), dtype=np.float32, zero_based=True
        )
    except (ValueError, OverflowError):
        return None
    return x, y
