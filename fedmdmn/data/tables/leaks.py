"""Whether one column alone gives the label away, from a few sums at each source."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.tables.columns import FEW, Column
from fedmdmn.values import Ints

_SAMPLE = 5_000
_MOST_CLASSES = 50
_PURE = 0.04
"""Rows are of one class when they have this share of the other classes that chance would give."""
_STRONG = 10
"""The odds ratio of a strong but honest sign, such as being unconscious after a stroke."""


class Surprises(NamedTuple):
    """A count, beside what chance would give. Both add up over sites."""

    found: float = 0
    by_chance: float = 0

    def far_fewer(self, share: float, least: float) -> bool:
        return self.by_chance >= least and self.found <= share * self.by_chance


class Evidence(NamedTuple):
    disagreements: Surprises = Surprises()
    """Between neighbours, when the rows are sorted by the column."""
    mistakes: Surprises = Surprises()
    """In naming each row's class from its value, with every class weighing as the rarest.

    For a quantity, the steps that go against the column's order.
    """
    exceptions: Surprises = Surprises()
    """Rows of another class, among those whose value otherwise goes with one class alone.

    Chance is here what a strong sign would leave.
    """
    gaps: Surprises = Surprises()
    """The same, going only by whether a row has a value."""


class LabelProbe:
    """Measures how far a column settles one outcome (a vector of labels) at a source.

    Each row is judged by the other rows of its value, so a lucky value gains nothing.
    """

    def __init__(self, labels: NDArray[Any]) -> None:
        numbers = labels.dtype.kind == "f"
        known = np.flatnonzero(~np.isnan(labels) if numbers else labels != "")
        self.sample = np.random.default_rng(0).permutation(known)[:_SAMPLE]
        labels = labels[self.sample]
        _, self.classes, self.counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.quantity = labels / (2 * labels.std()) if numbers and len(self.counts) > 2 else None

    def evidence(self, column: Column) -> Evidence:
        if (classes := len(self.counts)) < 2:
            return Evidence()
        column = column[self.sample]
        order, rows = np.argsort(column.values, kind="stable"), len(self.sample)
        if self.quantity is not None:
            steps = np.diff(self.quantity[order])
            moved = steps[np.diff(column.values[order]) > 0] if column.kind != "category" else steps
            up, down = int((moved > 0).sum()), int((moved < 0).sum())
            against = Surprises(min(up, down), (up + down) / 2)
            return Evidence(Surprises(round(float((steps**2).sum()), 1), rows / 2), against)
        changes = float((np.diff(self.classes[order]) != 0).sum())
        disagreements = Surprises(changes, float(rows - (self.counts**2).sum() / rows))
        if classes > _MOST_CLASSES:
            return Evidence(disagreements)
        values, level, sizes = np.unique(column.values, return_inverse=True, return_counts=True)
        present = column.present()
        others = by_gaps = self._others(present.astype(np.int64))
        if column.kind == "category" or len(values) <= FEW:
            others = self._others(level)
        elif 4 * sizes.max() > rows:  # as 0 is, among days in intensive care
            others = self._others(present + 2 * (level == sizes.argmax()))
        # Those whom a test does not concern may honestly all be of the usual class.
        concerned = present | (by_gaps.argmax(axis=1) != self.counts.argmax())
        gaps = self._exceptions(by_gaps * concerned[:, None])
        return Evidence(disagreements, self._mistakes(others), self._exceptions(others), gaps)

    def _others(self, level: Ints) -> Ints:
        """For each row and class, how many other rows have the row's level."""
        classes = len(self.counts)
        cells = np.bincount(level * classes + self.classes, minlength=(level.max() + 1) * classes)
        others = cells.reshape(-1, classes)[level]
        others[np.arange(len(level)), self.classes] -= 1
        return others

    def _mistakes(self, others: Ints) -> Surprises:
        wrong = ((others / self.counts).argmax(axis=1) != self.classes) | ~others.any(axis=1)
        rarest = float(self.counts.min())
        found = rarest * float((wrong / self.counts[self.classes]).sum())
        return Surprises(found, rarest * (len(self.counts) - 1))

    def _exceptions(self, others: Ints) -> Surprises:
        usual, size = others.argmax(axis=1), others.sum(axis=1)
        rate = 1 - self.counts[usual] / len(others)
        judged = (size * rate >= 3) & (size - others.max(axis=1) <= _PURE * size * rate)
        left = rate / (rate + _STRONG * (1 - rate))
        return Surprises(float((self.classes != usual)[judged].sum()), float(left[judged].sum()))


def leak_in(
    sources: Sequence[Evidence], few_values: bool
) -> Literal["presence", "copy", "strong", "telling"] | None:
    """How the column settles the label, if it does.

    "presence": it is filled in for one class only, as a cause of death is. "copy": it is a copy, a
    recoding or a rescaling, even at one source alone. "strong": it sorts the classes nearly
    perfectly, or some value goes with one class alone, as an honest measurement may do too.
    "telling": a few values say much of the class.
    """
    disagreements, mistakes, exceptions, gaps = (Surprises(*p) for p in np.sum(sources, axis=0))
    at_one = [own for own in sources if own.disagreements.far_fewer(0.1, least=20)]
    if gaps.far_fewer(0.25, least=8):
        return "presence"
    if mistakes.far_fewer(0.1, least=20) or any(o.mistakes.far_fewer(0.05, 20) for o in at_one):
        return "copy"
    strong = (
        disagreements.far_fewer(0.25 if few_values else 0.1, least=10)
        or mistakes.far_fewer(0.15, least=20)
        or exceptions.far_fewer(0.25, least=8)
    )
    if strong or at_one:
        return "strong"
    return "telling" if mistakes.far_fewer(0.4, least=40) else None
