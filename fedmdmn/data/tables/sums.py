"""All that a site tells the server about its table, once the gate has blanked it."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from fedmdmn.data.outliers import SHARED, missing_codes, wild
from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.columns import FEW, Column, Kind, Style
from fedmdmn.data.tables.leaks import Evidence, LabelProbe
from fedmdmn.data.tables.words import NO_NUMBER, TRUTHS
from fedmdmn.moments import moments
from fedmdmn.names import fold
from fedmdmn.values import Json

MAX_CATEGORIES = 100
MAX_LISTED_CATEGORIES = 1_000
"""The most that a site names in a column; more for one listed under `categories`."""


class ColumnSums(BaseModel):
    name: str
    kind: Kind | Literal["identifier"]
    present: NonNegativeInt
    first: str = ""
    """Where the first value is."""
    few: bool = False
    """Whether it has few distinct values."""
    categories: dict[str, PositiveInt] = {}
    levels: dict[int, PositiveInt] = {}
    """The same for a few whole numbers, which may be codes."""
    blank: bool = False
    """Whether all its words are those that mean missing among numbers."""
    moments: Json | None = None
    """Without the wild values. One set is sent, since two would differ by those values."""
    wild: NonNegativeInt = 0
    """A count that is too small is sent as the least that may be."""
    first_wild: str = ""
    codes: list[float] = []
    """Values that look like codes for no value."""
    written: str | None = None
    style: Style = Style()
    label: list[Evidence] = []
    """At a source, one for each column of the labels."""


class TableSums(BaseModel):
    file: str
    rows: PositiveInt
    first: str
    """Where the first row is."""
    columns: dict[str, ColumnSums]
    aside: dict[str, str]
    id: str | None = None
    repeated: str | None = None
    shared: NonNegativeInt = 0
    unread: list[str] = []
    """Files beside the site's own that may hold a further site."""


def table_sums(rows: Rows, listed: set[str], unread: list[str]) -> TableSums:
    """`listed` are the columns of `data.categories`."""
    table = rows.x
    outcomes = () if rows.labels is None else rows.labels.reshape(len(rows), -1).T
    probes = [LabelProbe(outcome) for outcome in outcomes]
    return TableSums(
        file=table.file,
        rows=len(rows),
        first=_place(rows, 0),
        columns={key: _sums(key, rows, key in listed, probes) for key in table.columns},
        aside=table.aside,
        id=table.id,
        repeated=table.repeated,
        shared=table.shared and max(table.shared, rows.least),
        unread=unread,
    )


def _sums(key: str, rows: Rows, listed: bool, probes: list[LabelProbe]) -> ColumnSums:
    column: Column = rows.x.columns[key]
    at = np.flatnonzero(column.present())
    filled = rows.x.filled.get(key, len(at))
    sums = ColumnSums(name=column.name, kind=column.kind, present=len(at), written=column.written)
    if column.identifier:
        sums.kind, sums.present = "identifier", filled
        return sums
    sums.label = [probe.evidence(column) for probe in probes]
    values, sums.first = column.values[at], _place(rows, int(column.present().argmax()))
    distinct, counts = np.unique(values, return_counts=True)
    sums.few = 0 < len(distinct) <= FEW
    if column.kind == "category":
        found = {fold(column.words[i]): int(n) for i, n in zip(distinct, counts, strict=True)}
        sums.categories = _common(found, listed, filled)
        sums.present = len(at) if sums.categories else filled
        sums.blank = bool(found) and found.keys() <= NO_NUMBER
        if found and found.keys() <= TRUTHS.keys():
            sums.moments = moments(column.numbers()[:, None])
        sums.style = column.style.of(sums.categories, ())
        return sums
    if not len(at):
        return sums
    patients = rows.patients.of(at)
    codes = missing_codes(values) if column.kind == "number" else []
    sums.codes = [code for code in codes if not patients.few(values == code)]
    if sums.few and not (distinct % 1).any():
        levels = {int(v): int(n) for v, n in zip(distinct, counts, strict=True) if n >= SHARED}
        sums.levels = {v: n for v, n in levels.items() if not patients.few(values == v)}
    sums.style = column.style.of((), sums.levels)
    far = wild(values, codes)
    if far.any():
        sums.wild = patients.safe_count(far) or rows.least
        sums.first_wild = _place(rows, int(at[far.argmax()]))
    if not (far.all() or patients.few(~far)):
        # A few wild values count as the others' mean, so that the count does not tell of them.
        stand_in = values[~far].mean() if patients.few(far) else np.nan
        sums.moments = moments(np.where(far, stand_in, values)[:, None])
    return sums


def _place(rows: Rows, row: int) -> str:
    """With the gate on, no row's number leaves."""
    return rows.where(row) if rows.least == 1 else str(rows.x.file)


def _common(found: dict[str, int], listed: bool, filled: int) -> dict[str, int]:
    """The categories that a site may name, with their counts. None at all for free text."""
    ranked = sorted((-count, word) for word, count in found.items() if count >= SHARED)
    common = {w: -n for n, w in ranked[: MAX_LISTED_CATEGORIES if listed else MAX_CATEGORIES]}
    return common if listed or 2 * sum(common.values()) >= filled else {}
