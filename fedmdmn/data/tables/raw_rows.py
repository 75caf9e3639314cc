"""A table's raw rows: one number for each column that a model needs, in the column's own unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.reader import Inputs, Rows
from fedmdmn.data.tables import dates
from fedmdmn.data.tables.columns import Column
from fedmdmn.data.tables.plans import ColumnPlan, plans_of
from fedmdmn.data.tables.spellings import numeral, plain
from fedmdmn.data.tables.words import TRUTHS
from fedmdmn.names import fold
from fedmdmn.values import Floats, Json


def category_numbers(words: Sequence[str]) -> dict[str, float]:
    """Categories that are all numbers, and differ in float32, are those. Others count from 0."""
    try:
        with np.errstate(over="ignore"):
            numbers = np.array([float(word) for word in words], np.float32)
    except ValueError:
        numbers = np.empty(0, np.float32)
    if len(np.unique(numbers[np.isfinite(numbers)])) == len(words):
        return {word: float(word) for word in words}
    return {word: float(i) for i, word in enumerate(words)}


def _in_order(inputs: Inputs) -> list[ColumnPlan]:
    plans = plans_of(inputs)
    return [plans[fold(name)] for name in inputs.preprocessing["needs"]]


def _numbers(plan: ColumnPlan, column: Column) -> Floats:
    if not plan.categories:
        return plan.numbers(column)
    numbers = np.array([*category_numbers(plan.categories).values(), np.nan])
    return np.asarray(numbers[plan.slots(column)])


def numbers(rows: Rows, inputs: Inputs) -> Floats:
    """(rows, columns), with NaN for missing."""
    return np.stack([_numbers(p, rows.x.columns[fold(p.name)]) for p in _in_order(inputs)], axis=1)


def cells(x: NDArray[Any], inputs: Inputs) -> dict[str, Any]:
    """The columns whose `numbers` are `x`."""
    columns: dict[str, Any] = {}
    for plan, values in zip(_in_order(inputs), x.T.astype(np.float64), strict=True):
        if plan.categories:
            words = {np.float32(n): w for w, n in category_numbers(plan.categories).items()}
            columns[plan.name] = [
                "" if np.isnan(n) else words.get(n, f"number {n}") for n in values.astype("f4")
            ]
        else:
            columns[plan.name] = dates.written(values).tolist() if plan.kind == "date" else values
    return columns


def facts(inputs: Inputs) -> Json:
    """What another program needs to make raw rows: the dates, and the number of each spelling."""
    plans = _in_order(inputs) if "columns" in inputs.preprocessing else []
    return {
        "dates": [plan.name for plan in plans if plan.kind == "date"],
        "spellings": {plan.name: _spellings(plan) for plan in plans if plan.categories},
    }


def _spellings(plan: ColumnPlan) -> dict[str, float]:
    found: dict[str, float] = {}
    usual = (*plan.categories, *plan.spellings, *TRUTHS)
    numerals = (*map(plain, plan.categories), *map(numeral, plan.style.codes.values()))
    for words in (usual, numerals, ("0", "1")):
        own = _numbers(plan, Column(plan.name, "category", np.arange(len(words)), words))
        found |= {word: float(n) for word, n in zip(words, own, strict=True) if not np.isnan(n)}
    return found
