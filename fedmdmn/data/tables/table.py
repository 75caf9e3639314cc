"""A site's rows as the table reader holds them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from fedmdmn.data.features import Index
from fedmdmn.data.outliers import missing_codes, without_lone_wild
from fedmdmn.data.tables.columns import FEW, Column
from fedmdmn.privacy.counts import (
    FEWEST_A_TERM,
    Mask,
    Patients,
    common_codes,
    common_gaps,
    common_numbers,
)
from fedmdmn.privacy.splits import safely_summed
from fedmdmn.values import Ints

T = TypeVar("T")
_MOST_COMPARED = 700
"""Past so many columns, their gaps are not set against one another. No Hessian is sent of them."""


@dataclass(frozen=True)
class Table:
    """A site's `Rows.x`."""

    file: str
    columns: dict[str, Column]
    """By folded name, without the columns that have a role or are left out."""
    aside: dict[str, str]
    """The names of those other columns."""
    id: str | None
    """The identifier column that names the rows, where the scenario names none."""
    repeated: str | None = None
    """With no `data.group`, an identifier column in which one value has several rows here."""
    owners: Ints | None = None
    """That column's values, as codes. Only for the rows as they were read."""
    shared: int = 0
    """How many of the site's groups have rows at another site of the same file."""
    named_event: bool = False
    """Whether the label's value labels say which code is the event."""
    raw: bool = False
    """Whether these are raw rows, whose numbers are in the run's units at any site."""
    filled: dict[str, int] = field(default_factory=dict)
    """Once it is blanked: how many cells each column had before, as a `safe_count`."""

    def __getitem__(self, index: Index | slice) -> "Table":
        columns = {key: column[index] for key, column in self.columns.items()}
        return replace(self, columns=columns, owners=None)

    @cached_property
    def _known(self) -> dict[str, tuple[object, Any]]:
        return {}

    def _once(self, make: Callable[[Patients, Any], T], patients: Patients, among: Any) -> T:
        """The fits of a run mostly ask the same, so the last answer is kept."""
        group = None if patients.group is None else patients.group.tobytes()
        key, name = (patients.least, group, among.tobytes()), make.__name__
        if name not in self._known or self._known[name][0] != key:
            self._known[name] = key, make(patients, among)
        return cast(T, self._known[name][1])

    def blanked(self, patients: Patients, among: Mask) -> "Table":
        """Without the values that too few patients have `among` some rows."""
        return self._once(self._blanked, patients, among)

    def _blanked(self, patients: Patients, among: Mask) -> "Table":
        columns = {key: _common(own, patients, among) for key, own in self.columns.items()}
        while len(columns) <= _MOST_COMPARED and (
            wider := common_gaps(_gaps(columns, among), patients, among)
        ):
            for key, gaps in wider.items():
                blank = -1 if columns[key].kind == "category" else np.nan
                fewer = replace(columns[key], values=np.where(gaps, blank, columns[key].values))
                columns[key] = _common(fewer, patients, among)
        filled = {key: patients.safe_count(own.present()) for key, own in self.columns.items()}
        return replace(self, columns=columns, filled=filled)

    def complete(self, patients: Patients, among: Index) -> Index:
        """Rows with no gap in any column that has values here, such that their sums may be sent.

        No fit has a say in which they are, so two fits' sums cannot differ by a patient.
        """
        return self._once(self._complete, patients, among)

    def _complete(self, patients: Patients, among: Index) -> Index:
        gaps, marks, terms = [], [], 1
        for column in self[among].columns.values():
            values, there = column.values, column.present()
            if column.identifier or not there.any():
                continue
            if column.kind == "category":
                levels = np.unique(values[there])
                terms += len(levels)
            else:
                there &= ~np.isin(values, missing_codes(values[there]).clear)
                levels = np.unique(values[there])
                levels, terms = levels if len(levels) <= FEW else levels[[0, -1]], terms + 1
            gaps.append(~there)
            marks += [~there, there, *(values == level for level in levels)]
        complete, patients = ~np.any(gaps or np.zeros((1, len(among))), axis=0), patients.of(among)
        if patients.least > 1:
            many = Patients(patients.group, FEWEST_A_TERM * terms)
            complete = safely_summed(complete, np.array(marks), patients, many)
        return np.asarray(among[complete])


def _common(column: Column, patients: Patients, among: Mask) -> Column:
    if column.kind == "category":
        return replace(column, values=common_codes(column.values, patients, among))
    kept = common_numbers(without_lone_wild(column.values, patients), patients, among)
    return replace(column, values=kept)


def _gaps(columns: dict[str, Column], among: Mask) -> dict[str, Mask]:
    """Of the columns that have values too."""
    present = {key: column.present() for key, column in columns.items() if not column.identifier}
    return {key: ~own for key, own in present.items() if own[among].any()}
