"""All that a site tells the server about its table, once the gate has blanked it."""

from math import ceil
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from fedmdmn.data.label_sample import LabelSample
from fedmdmn.data.long_tails import Logs, gain_from_logs, logs_of
from fedmdmn.data.outliers import CLIP, SHARED, Codes, missing_codes, wild
from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.columns import FEW, Column, Kind, Style
from fedmdmn.data.tables.leaks import Evidence, LabelProbe
from fedmdmn.data.tables.trends import Trends, trends_of
from fedmdmn.data.tables.words import NO_NUMBER, TRUTHS
from fedmdmn.moments import moments
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Patients
from fedmdmn.values import Json

_DOZENS = 36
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
    categories: dict[str, PositiveInt] = Field(default_factory=dict)
    levels: dict[int, PositiveInt] = Field(default_factory=dict)
    """The same for a few whole numbers, which may be codes."""
    blank: bool = False
    """Whether all its words are those that mean missing among numbers."""
    moments: Json | None = None
    """Without the wild values. One set is sent, since two would differ by those values."""
    wild: bool = False
    codes: list[float] = Field(default_factory=list)
    """Values that are clearly codes for no value. No other sum has them."""
    doubtful: list[float] = Field(default_factory=list)
    """Values that may be such codes."""
    logs: Logs | None = None
    gain_from_logs: int = 0
    zeros: bool = False
    """Whether enough patients have a 0, so that a new row may have it too."""
    natural: bool = False
    """Whether too few of its values to tell of are negative, or no whole numbers."""
    written: str | None = None
    style: Style = Field(default_factory=Style)
    label: list[Evidence] = Field(default_factory=list)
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
    few_owners: bool = False
    """Whether that column has only a few dozen values, with many rows each."""
    shared: float = 0
    """The share of its groups that another site has too, rounded up to a tenth."""
    named_event: bool = False
    trends: Trends = Trends()
    times: Logs | None = None
    """Of a source's follow-up."""
    unread: list[str] = []
    """Files beside the site's own that may hold a further site."""


def table_sums(rows: Rows, listed: set[str], unread: list[str]) -> TableSums:
    """`listed` are the columns of `data.categories`."""
    table, everyone = rows.x, np.ones(len(rows), bool)
    outcomes: Any = () if rows.labels is None else rows.labels.reshape(len(rows), -1).T
    probes = [LabelProbe(outcome) for outcome in outcomes]
    outcome = None if rows.labels is None else LabelSample(rows.labels, rows.patients)
    return TableSums(
        file=table.file,
        rows=len(rows),
        first=_place(rows, 0),
        columns={key: _sums(key, rows, key in listed, probes, outcome) for key in table.columns},
        aside=table.aside,
        id=table.id,
        repeated=table.repeated,
        few_owners=bool(table.repeated)
        and rows.patients.count(everyone) < min(_DOZENS, len(rows) / 3),
        shared=ceil(10 * table.shared / rows.patients.count(everyone)) / 10,
        named_event=table.named_event,
        trends=trends_of(outcome, table.columns) if outcome else Trends(),
        times=logs_of(outcomes[0][~np.isnan(outcomes[0])]) if len(outcomes) > 1 else None,
        unread=unread,
    )


def _sums(
    key: str, rows: Rows, listed: bool, probes: list[LabelProbe], outcome: LabelSample | None
) -> ColumnSums:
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
    if len(at):
        _add_numbers(sums, column, rows.patients, outcome)
    return sums


def _add_numbers(
    sums: ColumnSums, column: Column, everyone: Patients, outcome: LabelSample | None
) -> None:
    values, patients = column.values[column.present()], everyone.of(column.present())
    codes = missing_codes(values) if column.kind == "number" else Codes([], [])
    sums.codes, sums.doubtful = ([c for c in own if not patients.few(values == c)] for own in codes)
    coded, named = np.isin(values, codes.clear), np.isin(values, sums.codes)
    sums.present -= int(named.sum())
    distinct, counts = np.unique(values[~coded], return_counts=True)
    sums.few, whole = 0 < len(distinct) <= FEW, not (distinct % 1).any()
    if sums.few and whole:
        levels = {int(v): int(n) for v, n in zip(distinct, counts, strict=True) if n >= SHARED}
        sums.levels = {v: n for v, n in levels.items() if not patients.few(values == v)}
    sums.style = column.style.of((), sums.levels)
    far = coded.copy()
    far[~coded] = wild(values[~coded], codes.doubtful)
    sums.wild = patients.count(far & ~coded) >= patients.least
    if far.all() or patients.few(~far):
        return
    # A few wild values count as the others' mean, so that the count does not tell of them.
    stand_in = values[~far].mean() if patients.few(far & ~named) else np.nan
    sums.moments = moments(np.where(far, stand_in, values)[~named, None])
    if column.kind != "number":
        return
    sums.zeros = patients.count(values == 0) >= patients.least
    sums.natural = patients.count(((values < 0) | (values % 1 != 0)) & ~coded) < patients.least
    if patients.count(~coded) >= 2 * patients.least:
        sums.logs = logs_of(values[~coded])
    if outcome and sums.logs:
        reach = abs(values[~far].mean()) + CLIP * values[~far].std() if sums.wild else np.inf
        known = np.where(np.isin(column.values, codes.clear), np.nan, column.values)
        sums.gain_from_logs = gain_from_logs(known, sums.logs, outcome, reach)


def _place(rows: Rows, row: int) -> str:
    """With the gate on, no row's number leaves."""
    return rows.where(row) if rows.least == 1 else str(rows.x.file)


def _common(found: dict[str, int], listed: bool, filled: int) -> dict[str, int]:
    """The categories that a site may name, with their counts. None at all for free text."""
    ranked = sorted((-count, word) for word, count in found.items() if count >= SHARED)
    common = {w: -n for n, w in ranked[: MAX_LISTED_CATEGORIES if listed else MAX_CATEGORIES]}
    return common if listed or 2 * sum(common.values()) >= filled else {}
