"""Subgroups: their levels, settled from the sites' sums, and which of them a site may tell of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from fedmdmn.data import open_reader
from fedmdmn.data.tables.columns import Column
from fedmdmn.data.tables.plans import ColumnPlan, plans_of
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.sums import TableSums
from fedmdmn.errors import UserError, suggestion
from fedmdmn.moments import mean_and_scale
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.server.enrol import Enrolment
from fedmdmn.server.federation import Federation
from fedmdmn.values import Ints, Json


class Division(BaseModel):
    """One column's levels: its categories, or the spans between `cuts`."""

    column: ColumnPlan
    levels: list[str]
    cuts: list[float] = []

    def slots(self, column: Column) -> Ints:
        """Each row's level; -1 if it has no value."""
        if self.column.categories:
            return self.column.slots(column)
        values = self.column.numbers(column)
        return np.where(np.isnan(values), -1, np.searchsorted(self.cuts, values, "right"))


class Divisions(BaseModel):
    data: Json = {}
    """The keys of `data` that a site changes to read these columns, if some are no inputs."""
    columns: dict[str, Division] = {}
    """By folded name."""


def _division(key: str, cuts: Sequence[float], enrolment: Enrolment) -> Division:
    column = plans_of(enrolment.plan.inputs)[key].model_copy(update={"sites": {}})
    if column.kind == "date" or (column.categories and cuts):
        what = "dates" if column.kind == "date" else "categories"
        raise UserError(f'validation.subgroups: "{column.name}" holds {what}, and cannot be cut.')
    if column.categories:
        return Division(column=column, levels=column.categories)
    described = (own.summary.sums for own in enrolment.descriptions.values())
    sums = [own for each in described if (own := TableSums.model_validate(each).columns.get(key))]
    codes = sorted({level for own in sums for level in own.levels})
    if not cuts and len(codes) > 1 and all(own.few for own in sums if own.present):
        middles = [(one + other) / 2 for one, other in pairwise(codes)]
        return Division(column=column, levels=[*map(str, codes)], cuts=middles)
    mean = mean_and_scale([own.moments for own in sums if own.moments])[0][0]
    cuts = sorted(set(cuts)) or [float(f"{mean:.2g}")]
    spans = [f"{one:g} to under {other:g}" for one, other in pairwise(cuts)]
    return Division(
        column=column, levels=[f"under {cuts[0]:g}", *spans, f"{cuts[-1]:g} or more"], cuts=cuts
    )


def divisions(
    federation: Federation, everyone: Enrolment, asked: Mapping[str, Sequence[float]]
) -> Divisions:
    """For the columns that are `asked` for, each with any cuts. They need not be inputs."""
    if not asked:
        return Divisions()
    scenario = everyone.plan.scenario
    if not isinstance(open_reader(scenario.data), TableReader):
        raise UserError("validation.subgroups: only a table has columns. Remove the key.")
    known, data = plans_of(everyone.plan.inputs), {}
    if not known.keys() >= set(map(fold, asked)) and scenario.data["kind"] == "table":
        kept = [name for name in scenario.data["drop"] if fold(name) not in map(fold, asked)]
        data = {"drop": kept, "columns": [*{*asked, *(plan.name for plan in known.values())}]}
        data["columns"].sort()
        everyone = federation.enrol(
            targets=(), sources=everyone.plan.sites, data=scenario.data | data
        )
        known = plans_of(everyone.plan.inputs)
    for name in (name for name in asked if fold(name) not in known):
        mend = suggestion(name, [plan.name for plan in known.values()], "Columns")
        raise UserError(f'validation.subgroups: no usable column named "{name}". {mend}')
    columns = {fold(name): _division(fold(name), cuts, everyone) for name, cuts in asked.items()}
    return Divisions(data=data, columns=columns)


@dataclass
class Told:
    """The sets of rows whose figures a site sends. No two may differ by too few patients."""

    patients: Patients
    kinds: Sequence[Mask]
    """Of outcome, whose counts the figures give away."""
    sets: list[Mask] = field(default_factory=list)

    def _enough(self, rows: Mask) -> bool:
        parts = [rows, *(rows & side for kind in self.kinds for side in (kind, ~kind))]
        return not any(map(self.patients.few, parts))

    def _apart(self, rows: Mask) -> bool:
        """Whether no figure of too few could be had by subtracting these rows and others."""
        others = (side for each in self.sets for side in (each, ~each))
        nested = (each for each in others if not ((rows & ~each).any() and (each & ~rows).any()))
        return self._enough(rows) and all(self._enough(rows ^ each) for each in nested)

    def levels(self, slots: Ints) -> Iterator[tuple[int, Mask]]:
        """The levels that may be told of. The rest are together enough, or there are none."""
        sizes = np.bincount(slots[slots >= 0])
        shown = [n for n in np.argsort(-sizes).tolist() if sizes[n] and self._apart(slots == n)]
        while shown and not self._apart(~np.isin(slots, shown)):
            shown.pop()
        self.sets += [np.isin(slots, shown), *(slots == number for number in shown)]
        yield from ((number, slots == number) for number in sorted(shown))
