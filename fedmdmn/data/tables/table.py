"""A site's rows as the table reader holds them."""

from dataclasses import dataclass, field, replace

from fedmdmn.data.features import Index
from fedmdmn.data.tables.columns import Column
from fedmdmn.privacy.counts import Mask, Patients, common_codes, common_numbers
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
            common = common_codes if column.kind == "category" else common_numbers
            columns[key] = replace(column, values=common(column.values, patients, among))
            present = column.present()
            filled[key] = patients.safe_count(present)
        return replace(self, columns=columns, filled=filled)
