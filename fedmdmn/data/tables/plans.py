"""How each column becomes inputs. The plans are stored with a run, and applied to any rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy import sparse

from fedmdmn.data.features import Dense, Sparse
from fedmdmn.data.reader import Input, Inputs, Rows
from fedmdmn.data.splines import curves
from fedmdmn.data.tables.columns import Column, Kind, Style
from fedmdmn.data.tables.numerals import factor
from fedmdmn.data.tables.spellings import matched
from fedmdmn.data.tables.sums import TableSums
from fedmdmn.data.tables.usual import Usual
from fedmdmn.moments import mean_and_scale
from fedmdmn.names import fold
from fedmdmn.values import Floats, Ints

_DENSE = 8
"""Rows are held sparse when their columns make over this many inputs each, and hundreds in all."""


class ColumnPlan(BaseModel):
    """Only the fields that were set are stored."""

    name: str
    kind: Kind
    categories: list[str] = Field(default_factory=list)
    shared: tuple[float, float] = (0, 1)
    """The mean and the scale."""
    sites: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The same for each site, with `scaling: site`."""
    clip: float = 1_000
    """In units of the scale. The default only keeps a wild new value within float32."""
    missing: list[float] = Field(default_factory=list)
    """Numbers that stand for no value."""
    knee: float | None = None
    """For a long tail: what is scaled is then `arcsinh(value / knee)`."""
    knots: tuple[float, ...] = ()
    """Of a spline, in units of the scale."""
    usual: Usual | None = None
    style: Style = Field(default_factory=Style)
    styles: dict[str, Style] = Field(default_factory=dict)
    """For each site whose marks or order of dates are not everyone's."""
    spellings: dict[str, str] = Field(default_factory=dict)
    """The category of each other word that a site has for it."""

    @property
    def width(self) -> int:
        return len(self.categories) or max(len(self.knots) - 1, 1)

    def numbers(self, column: Column) -> Floats:
        """In the run's unit, and NaN where missing."""
        values = column.numbers() * factor(column.style.unit, self.style.unit)
        return np.where(np.isin(values, self.missing), np.nan, values) if self.missing else values

    def standardised(self, column: Column, site: str | None) -> Floats:
        """NaN where missing, and not yet clipped."""
        (mean, scale), values = self.sites.get(site or "", self.shared), self.numbers(column)
        return ((np.arcsinh(values / self.knee) if self.knee else values) - mean) / scale

    def slots(self, column: Column) -> Ints:
        """Each row's place among the categories; -1 if it is missing or is none of them."""
        column, slot = column.as_categories(), {word: i for i, word in enumerate(self.categories)}
        words = [self.spellings.get(word, word) for word in map(fold, column.words)]
        own = {self.spellings.get(word, word): code for word, code in column.style.codes.items()}
        found = matched(words, own, slot, self.style.codes)
        slots = (slot[found[word]] if word in found else -1 for word in words)
        return np.asarray(np.array([*slots, -1])[column.values])


def plans_of(inputs: Inputs) -> dict[str, ColumnPlan]:
    """By folded name, in the order of the inputs."""
    stored = sorted(inputs.preprocessing["columns"].items())
    return {key: ColumnPlan.model_validate(plan) for key, plan in stored}


def _for_sums(plan: ColumnPlan, rows: Rows, key: str) -> ColumnPlan:
    """Another site's code stays a number if too few have it here, or their gap would be theirs."""
    codes = [c for c in plan.missing if not rows.singled_out(rows.x.columns[key].values == c)]
    return plan if codes == plan.missing else plan.model_copy(update={"missing": codes})


def encode(site: str | None, rows: Rows, inputs: Inputs) -> Dense | Sparse:
    """Standardised numbers, with the mean for a missing one, and one input a category."""
    plans, (width,) = plans_of(inputs), inputs.shape

    def entries() -> Iterator[tuple[Any, NDArray[Any]]]:
        """For each column, the input that it sets in each row, and the value."""
        at = 0
        for key, plan in plans.items():
            if plan.categories:
                slots = plan.slots(rows.x.columns[key])
                yield at + slots.clip(0), slots >= 0
            else:
                z = _for_sums(plan, rows, key).standardised(rows.x.columns[key], site)
                z = rows.clipped(np.nan_to_num(z), plan.clip)
                yield from enumerate([z, *(curve(z) for curve in curves(plan.knots))], at)
            at += plan.width

    if width <= max(256, _DENSE * len(plans)):
        x, every = np.zeros((len(rows), width), np.float32), np.arange(len(rows))
        for at, values in entries():
            x[every, at] = values
        return Dense(x)
    filled = sum(1 if plan.categories else plan.width for plan in plans.values())
    index = np.empty((len(rows), filled), np.int32)
    data = np.empty(index.shape, np.float32)
    for i, (at, values) in enumerate(entries()):
        index[:, i], data[:, i] = at, values
    starts = np.arange(len(rows) + 1) * filled
    return Sparse(sparse.csr_matrix((data.ravel(), index.ravel(), starts), (len(rows), width)))


def scaled_for(site: str, sums: TableSums, inputs: Inputs) -> Inputs:
    """Plans whose one scaling is the site's: as the run stored it, or else from its `sums`."""
    columns = {}
    for key, plan in plans_of(inputs).items():
        mean, scale = plan.sites.get(site, plan.shared)
        if plan.sites and site not in plan.sites and (own := sums.columns[key].moments):
            mean, spread = (float(figure[0]) for figure in mean_and_scale([own]))
            scale = spread if own["squares"][0] > 1e-18 * scale**2 else scale
        columns[key] = plan.model_copy(update={"shared": (mean, scale), "sites": {}}).model_dump()
    return inputs.model_copy(update={"preprocessing": inputs.preprocessing | {"columns": columns}})


def explain(inputs: Inputs, site: str | None) -> list[Input]:
    explained = []
    for plan in plans_of(inputs).values():
        mean, scale = plan.sites.get(site or "", plan.shared)
        gaps = bool(plan.usual and plan.usual.gaps)
        categories = [Input(plan.name, word, gaps=gaps) for word in plan.categories]
        explained += categories or [
            Input(
                plan.name, None, mean, scale, plan.clip, plan.knee, tuple(plan.missing), gaps, curve
            )
            for curve in (None, *curves(plan.knots))
        ]
    return explained
