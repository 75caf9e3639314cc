"""A site's rows as the table reader holds them."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedmdmn.data.features import Index
from fedmdmn.data.outliers import missing_codes, without_lone_wild
from fedmdmn.data.tables.columns import FEW, Column
from fedmdmn.privacy.counts import FEWEST_A_TERM, Mask, Patients, common_codes, common_numbers
from fedmdmn.privacy.splits import safely_summed
from fedmdmn.values import Ints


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

    def blanked(self, patients: Patients, among: Mask) -> "Table":
        """Without the values that too few patients have `among` some rows."""
        columns, filled = {}, {}
        for key, column in self.columns.items():
            if column.kind == "category":
                kept = common_codes(column.values, patients, among)
            else:
                kept = common_numbers(without_lone_wild(column.values, patients), patients, among)
            columns[key] = replace(column, values=kept)
            present = column.present()
            filled[key] = patients.safe_count(present)
        return replace(self, columns=columns, filled=filled)

    def complete(self, patients: Patients) -> Mask:
        """Rows with no gap in any column that has values here, such that their sums may be sent.

        No fit has a say in which they are, so two fits' sums cannot differ by a patient.
        """
        gaps, marks, terms = [], [], 1
        for column in self.columns.values():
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
        complete = ~np.any(gaps, axis=0)
        if patients.least == 1:
            return np.asarray(complete)
        many = Patients(patients.group, FEWEST_A_TERM * terms)
        return safely_summed(complete, np.array(marks), patients, many)
