"""Whether new rows are like a run's: column by column, and then cell by cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedmdmn.checks import Accepted, Stop, stop
from fedmdmn.data.reader import Inputs, Review, Rows
from fedmdmn.data.tables.column_checks import apart
from fedmdmn.data.tables.columns import Column
from fedmdmn.data.tables.plans import ColumnPlan, plans_of
from fedmdmn.data.tables.usual import Usual
from fedmdmn.data.units import Multiple, Size, beyond_doubt, figure, units_stop
from fedmdmn.errors import Notice, listing
from fedmdmn.values import Floats

_MANY = 5
"""From this many rows, what most of them have is the column's fault and not the rows'."""
_FAR, _WILD = 4, 10
"""In the run's standard deviations."""


def review(site: str | None, rows: Rows, inputs: Inputs, accepted: Accepted) -> Review:
    """One site's rows, or those that name none."""
    plans, faults, told = plans_of(inputs), dict(rows.faults), list[Notice]()
    oddities = {}
    empty = ~np.any([rows.x.columns[key].present() for key in plans], axis=0)
    for row in np.flatnonzero(empty).tolist():
        faults.setdefault(row, f"{rows.where(row)}: it has no values.")
    kept = np.setdiff1d(np.arange(len(rows)), list(faults))
    for key, plan in plans.items() if len(kept) else ():
        new = _NewColumn(plan, rows.x.columns[key][kept], site)
        if stops := list(new.stops()):  # if it is accepted, so are the column's cells
            told += stops
            continue
        if not accepted.has("out-of-range", plan.name):
            for at in np.flatnonzero(new.impossible).tolist():
                faults.setdefault(
                    int(kept[at]),
                    f'{rows.where(int(kept[at]))}: {new.values[at]:.6g} in column "{plan.name}" is '
                    f"far outside the run's values. If it is right, accept out-of-range:"
                    f"{plan.name}.",
                )
        if (strange := new.strange & ~new.impossible).any():
            oddities[f'column "{plan.name}" holds {new.strangeness}'] = kept[strange]
    return Review(told, faults, oddities)


@dataclass(frozen=True)
class _NewColumn:
    plan: ColumnPlan
    column: Column
    site: str | None

    @cached_property
    def usual(self) -> Usual:
        """A stored run may have only a mean and a scale."""
        if self.plan.usual:
            return self.plan.usual
        mean, scale = self.plan.shared
        size = Size.of({"count": [1], "mean": [mean], "squares": [scale**2]})
        tight = size and size.spread < 0.5 and scale != 1 and self.plan.kind == "number"
        return Usual(filled=0.9, size=size[1:] if size and tight else None, reach=0.25)

    @cached_property
    def values(self) -> Floats:
        return self.plan.numbers(self.column)

    @cached_property
    def z(self) -> Floats:
        return self.plan.standardised(self.column, self.site)

    @cached_property
    def strange(self) -> NDArray[np.bool_]:
        """The cells that are predicted from, but unlike the run's."""
        if self.plan.categories:
            return self.column.present() & (self.plan.slots(self.column) < 0)
        if self.plan.kind == "date" and self.plan.usual and not self.plan.sites:
            return np.abs(self.z) > 2 * self.plan.clip
        return np.abs(self.z) > (_WILD if self.plan.clip > _WILD else np.inf)

    @property
    def strangeness(self) -> str:
        if self.plan.categories:
            known = listing(self.plan.categories)
            return (
                f"a category that the run did not learn, which counts as missing. It knows {known}"
            )
        if self.plan.kind == "date" and self.plan.clip < _WILD:
            return "a date well outside the run's, which counts as the run's first or last"
        return f"a value over {_WILD} standard deviations from the run's mean"

    @cached_property
    def impossible(self) -> NDArray[np.bool_]:
        """The cells that no honest tail of the run's values reaches."""
        if self.plan.kind != "number":
            return np.zeros(len(self.column.values), bool)
        usual, values, z = self.usual, self.values, np.abs(self.z)
        found = usual.natural & (values < 0)
        if usual.levels:
            found |= (z > _WILD) & (np.abs(values) > 3 * max(1, *np.abs(usual.levels)))
        elif usual.size:
            centre, spread = usual.size
            with np.errstate(divide="ignore"):
                above = np.log(np.abs(values)) - centre
            found |= (z > (_FAR if self.plan.knee else _WILD)) & (above > 5 * spread + usual.reach)
            if spread < 0.5:  # all its values are far from zero
                tiny = (-above > max(np.log(7), 8 * spread)) & (not usual.zeros)
                found |= (z > _FAR) & (tiny | (values * self.plan.shared[0] < 0))
        return np.asarray(found)

    def stops(self) -> Iterator[Stop]:
        plan, usual, present = self.plan, self.usual, self.column.present()
        where, count = [self.site or "the new rows"], int(present.sum())
        expected = usual.filled * len(present) * (self.site not in usual.empty_at)
        if (
            count <= expected / 10
            and (1 - min(usual.filled, 0.8)) ** len(present) < 0.001 < expected
        ):
            yield stop("empty-column", plan.name, where)
        elif count < _MANY:
            return
        elif plan.categories:
            if usual.shared_words and 4 * self.strange.sum() > count:
                words = {self.column.words[i] for i in self.column.values[present]}
                yield self._recoded(where, sorted(words), plan.categories)
        elif usual.levels:
            found = np.unique(self.values[present])
            others = ~np.isin(self.values[present], usual.levels)
            strange = 4 * others.sum() > count if len(usual.levels) == 2 else others.all()
            if strange and len(found) <= len(usual.levels):
                yield self._recoded(where, [f"{n:g}" for n in found], usual.levels)
        elif plan.kind == "number" and self.site not in plan.sites:
            yield from self._moved(where)

    def _recoded(self, where: list[str], here: list[str], usual: list[str] | list[int]) -> Stop:
        codes = {"here": listing(here, 5), "usual": listing(map(str, usual), 5)}
        return stop("categories", self.plan.name, where, others="the run's sites", **codes)

    def _moved(self, where: list[str]) -> Iterator[Stop]:
        """By medians, which a few bad cells do not move."""
        plan, values = self.plan, self.values[~np.isnan(self.values)]
        if self.usual.size and len(sizes := np.log(np.abs(values[values != 0]))) >= _MANY:
            (centre, spread), here = self.usual.size, float(np.median(sizes))
            noise = 1.25 * spread / len(sizes) ** 0.5
            distance = abs(here - centre)
            far = distance >= max(beyond_doubt(spread), self.usual.reach + 4 * noise)
            if far and (spread > 0.5 or np.median(values) * plan.shared[0] > 0):
                doubt = float(np.hypot(3 * noise, max(self.usual.reach, spread / 2)))
                multiple = Multiple(float(np.exp(here)), float(np.exp(centre)), doubt, True)
                yield units_stop(plan.name, {where[0]: multiple}, ["the run's sites"], new=True)
                return
        if self.usual.size and not plan.knee and len(values) >= _MANY:
            (low, middle, high), (mean, scale) = np.quantile(values, [0.16, 0.5, 0.84]), plan.shared
            if apart(middle, (high - low) / 2, mean, scale):
                facts = {"here": figure(middle), "usual": figure(mean), "spread": figure(scale)}
                yield stop("out-of-range", plan.name, where, others="the run's sites", **facts)
