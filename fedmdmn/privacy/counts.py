"""The gate's arithmetic: how many patients have a value, and blanking what too few have.

A blank is itself a value. One patient with no category can be told from the rest as surely as one
with a category of their own, so blanks that are too few take the site's usual value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.values import Floats, Ints

Mask = NDArray[np.bool_]

MOST_LEVELS = 10
"""Numbers with no more common values than this may be codes, and so categories."""
FEWEST_A_TERM = 2
"""Patients, before the inputs' products are sent. Two Hessians settle as many rows as terms."""
WITHHELD = "it is withheld"
_GLANCE = 1_000


@dataclass(frozen=True)
class Patients:
    """Whose each row is, and the fewest patients that anything sent may describe."""

    group: Ints | None
    """A code for each row's patient; None if each row is a patient."""
    least: int

    def of(self, index: NDArray[Any]) -> "Patients":
        """For the rows at `index`."""
        return Patients(None if self.group is None else self.group[index], self.least)

    def count(self, rows: Mask) -> int:
        return int(rows.sum()) if self.group is None else len(np.unique(self.group[rows]))

    def headcount(self, index: NDArray[Any]) -> int:
        """As `count`, of the rows at `index`."""
        return len(index) if self.group is None else len(np.unique(self.group[index]))

    def few(self, rows: Mask) -> bool:
        """Whether there are some patients in these rows, but too few."""
        return 0 < self.count(rows) < self.least

    def withheld(self, what: str) -> str:
        """Why a figure is not given."""
        return f"{WITHHELD}, since fewer than {self.least} patients {what}."

    def safe_count(self, rows: Mask) -> int:
        """How many rows these are: none if they are too few, and all if the others are."""
        return 0 if self.few(rows) else len(rows) if self.few(~rows) else int(rows.sum())

    def holders(self, codes: NDArray[Any], rows: Mask, size: int) -> Ints:
        """For each code from 0 to `size` - 1, how many patients have it in these rows."""
        codes = codes[rows].astype(np.int64)
        if self.group is not None:
            codes = np.unique(self.group[rows].astype(np.int64) * size + codes) % size
        return np.bincount(codes, minlength=size)

    def whole(self, rows: Mask) -> Mask:
        """Every row of the patients in these."""
        return rows if self.group is None else np.isin(self.group, self.group[rows])

    def topped_up(self, rows: Mask, spare: Ints) -> Mask:
        """If `rows` are of too few patients, they and the first `spare` rows that make enough."""
        if not self.few(rows):
            return rows
        spare = spare[~self.whole(rows)[spare]]
        if self.group is not None:
            spare = spare[np.sort(np.unique(self.group[spare], return_index=True)[1])]
        more = rows.copy()
        more[spare[: self.least - self.count(rows)]] = True
        return more


UNGATED = Patients(None, 1)


def common_codes(codes: NDArray[Any], patients: Patients, among: Mask) -> NDArray[Any]:
    """Category codes, with -1 for none, less those that too few patients have `among` some rows."""
    holders = patients.holders(codes + 1, among, int(codes.max(initial=0)) + 2)[1:]
    common = holders >= patients.least
    kept = np.where(np.append(common, False)[codes], codes, -1)
    if common.any() and patients.few((kept < 0) & among):
        kept[kept < 0] = holders.argmax()
    return kept


def without_rare_numbers(values: Floats, patients: Patients, among: Mask) -> Floats:
    """NaN for the few filled cells of a column, and for the few that differ from its few levels."""
    filled = ~np.isnan(values)
    if patients.few(filled & among):
        return np.full_like(values, np.nan)
    glance = values[among][:_GLANCE]
    if patients.group is None and len(np.unique(glance)) > MOST_LEVELS + patients.least:
        return values
    levels, codes = np.unique(values, return_inverse=True)
    common = patients.holders(codes, filled & among, len(levels)) >= patients.least
    odd = filled & ~common[codes]
    if common.sum() <= MOST_LEVELS and patients.few(odd & among):
        return np.where(odd, np.nan, values)
    return values


def common_numbers(values: Floats, patients: Patients, among: Mask) -> Floats:
    """A column of numbers, with NaN for none, whose sums `among` some rows describe enough people.

    So does the sum over all rows less that sum.
    """
    kept = without_rare_numbers(values, patients, among)
    blank = np.isnan(kept)
    if patients.few(blank & among) and len(others := kept[among & ~blank]):
        return np.where(blank, np.quantile(others, 0.5, method="lower"), kept)
    if (blank & among).any() and patients.few(outside := ~blank & ~among):
        more = patients.topped_up(outside, np.flatnonzero(among & ~blank)) & among
        return without_rare_numbers(np.where(more, np.nan, kept), patients, among)
    return kept


def common_gaps(gaps: dict[str, Mask], patients: Patients, among: Mask) -> dict[str, Mask]:
    """Where two columns' gaps differ by a few patients, the wider gaps that they are to share.

    Sums over the rows with each gap could else be subtracted.
    """
    sizes = {key: patients.count(own & among) for key, own in gaps.items()}
    lots: list[list[str]] = []
    for key in sorted(filter(sizes.get, sizes), key=lambda key: -sizes[key]):
        near = (lot for lot in lots if sizes[lot[0]] - sizes[key] < patients.least)
        apart = ((lot, patients.count((gaps[lot[0]] ^ gaps[key]) & among)) for lot in near)
        if lot := next((lot for lot, count in apart if count < patients.least), None):
            lot.append(key)
        else:
            lots.append([key])
    shared = ((lot, np.any([gaps[key] & among for key in lot], axis=0)) for lot in lots)
    return {key: wider for lot, wider in shared for key in lot if (wider & ~gaps[key]).any()}


def common_matrix(x: NDArray[Any], patients: Patients, among: Mask) -> NDArray[Any]:
    """`common_numbers` for each column of a matrix with no NaN. A column left blank is 0."""
    suspects = np.arange(x.shape[1])
    if patients.group is None:
        glance = np.sort(x[np.flatnonzero(among)[:_GLANCE]], axis=0)
        steps = (glance[1:] != glance[:-1]).sum(axis=0)
        suspects = np.flatnonzero(steps < MOST_LEVELS + patients.least)
    kept = x
    for column in suspects:
        values = common_numbers(x[:, column].astype(np.float64), patients, among)
        if not np.array_equal(values, x[:, column]):
            kept = x.copy() if kept is x else kept
            kept[:, column] = np.nan_to_num(values)
    return kept


def common_columns(counts: Any, patients: Patients, among: Mask) -> Mask:
    """Which columns of a sparse matrix, such as words, enough patients have `among` some rows."""
    row, column = counts.nonzero()
    return patients.of(row).holders(column, among[row], counts.shape[1]) >= patients.least


def common_labels(strata: Ints, labelled: Mask, patients: Patients, among: Mask) -> Mask:
    """Which rows keep their label: those of a stratum that enough patients have.

    The rows with no label would be a small count too, had by subtraction. So the commonest
    stratum gives up a few labels, until they are enough.
    """
    while True:
        holders = patients.holders(strata, labelled & among, int(strata.max()) + 1)
        labelled = labelled & (holders >= patients.least)[strata]
        spare = np.flatnonzero(labelled & among & (strata == holders.argmax()))
        blank = patients.topped_up(among & ~labelled, spare[::-1])
        if not (blank & labelled).any():
            return labelled
        labelled = labelled & ~blank
