"""What a table's codebook settles, with no look at its rows, and how rows are held to it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedmdmn.data.codebook import Range
from fedmdmn.data.reader import Inputs, Rows
from fedmdmn.data.tables.columns import Column, Kind
from fedmdmn.data.tables.plans import ColumnPlan, plans_of
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.errors import Refusal, UserError
from fedmdmn.names import fold
from fedmdmn.tasks.classes import class_numbers, classes_of
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Floats

REACH = 3.0
"""Until more is known, a range is taken to reach this many standard deviations each way."""
_FEWEST_STRAYS = 10
"""Fewer values outside the codebook may be slips, even if they are most of a column."""


def kind_of(entry: Range | tuple[str, ...]) -> Kind:
    return "number" if isinstance(entry, Range) else "category"


def plan_of(
    name: str, entry: Range | tuple[str, ...], scaling: tuple[float, float] | None = None
) -> ColumnPlan:
    """A number is clipped at the distance of its range's farther end from its mean."""
    if not isinstance(entry, Range):
        levels = sorted(map(fold, entry))
        return ColumnPlan(name=name, kind="category", categories=levels)
    mean, scale = scaling or ((entry.min + entry.max) / 2, (entry.max - entry.min) / 2 / REACH)
    clip = max(entry.max - mean, mean - entry.min) / scale
    return ColumnPlan(name=name, kind="number", shared=(mean, scale), clip=clip)


def inputs_of(layout: TableSpec, sites: Sequence[str], scalings: Floats | None = None) -> Inputs:
    """The codebook's columns, and no others. `scalings` has a mean and a scale for each number."""
    aside, chosen = set(map(fold, [*layout.named(), *layout.drop])), set(map(fold, layout.columns))
    entries = {
        fold(name): (name, entry)
        for name, entry in layout.codebook.items()
        if fold(name) not in aside and (not chosen or fold(name) in chosen)
    }
    if not entries:
        raise UserError(
            "data.codebook: privacy.epsilon needs each input's range or levels, so that none is "
            "learnt from the rows. Add them, as in `age: {min: 0, max: 110}` and `sex: [F, M]`."
        )
    numbers = [key for key in sorted(entries) if isinstance(entries[key][1], Range)]
    known = (
        {} if scalings is None else dict(zip(numbers, map(tuple, scalings.tolist()), strict=True))
    )
    plans = {key: plan_of(*entry, known.get(key)) for key, entry in entries.items()}
    preprocessing = {
        "columns": {k: p.model_dump(mode="json", exclude_unset=True) for k, p in plans.items()},
        "needs": [plan.name for plan in plans.values()],
        "sites": list(sites),
        "id": None,
    }
    width = sum(plan.width for plan in plans.values())
    return Inputs(modality="vector", shape=(width,), preprocessing=preprocessing)


def labels_of(layout: TableSpec) -> Labels:
    """Classes that the codebook does not list are taken to be no and yes, however written."""
    entry = layout.public.get(fold(layout.label))
    if layout.task == "regression":
        if not isinstance(entry, Range):
            raise UserError(f'data.codebook: give the min and max of the label, "{layout.label}".')
        mean, scale = plan_of(layout.label, entry).shared
        return Labels(task="regression", mean=mean, scale=scale)
    if isinstance(entry, Range) or (entry and len(entry) < 2):
        raise UserError(f'data.codebook: list two classes or more for the label, "{layout.label}".')
    classes = classes_of(Counter(entry or ("0", "1")))
    return Labels(task="classification", classes=classes, shares=(1 / len(classes),) * len(classes))


def numbers_of(rows: Rows, inputs: Inputs) -> Floats:
    """(rows, columns of numbers), standardised, with NaN for no value."""
    found = [
        plan.standardised(rows.x.columns[key], None)
        for key, plan in plans_of(inputs).items()
        if not plan.categories
    ]
    return np.array(found).reshape(len(found), len(rows)).T


def applied(layout: TableSpec, inputs: Inputs) -> Inputs:
    """Inputs that were learnt from the sites' sums, with the codebook's levels and limits."""
    columns, plans = dict(inputs.preprocessing["columns"]), plans_of(inputs)
    for key in plans.keys() & layout.public.keys():
        plan, entry = plans[key], layout.public[key]
        if not isinstance(entry, Range):
            plans[key] = plan_of(plan.name, entry)
        elif not (plan.knee or plan.sites):
            plan.clip = min(plan.clip, plan_of(plan.name, entry, plan.shared).clip)
        columns[key] = plans[key].model_dump(mode="json", exclude_unset=True)
    width, steps = sum(p.width for p in plans.values()), inputs.preprocessing | {"columns": columns}
    return inputs.model_copy(update={"shape": (width,), "preprocessing": steps})


def word_by_word(site: str, rows: Rows, inputs: Inputs) -> Rows:
    """The inputs' columns, with each word matched to a level as if it were the column's only one.

    Otherwise one patient's odd word could change how the others' are read.
    """
    columns = {}
    for key, plan in plans_of(inputs).items():
        if key not in rows.x.columns:
            raise Refusal(
                f'data.codebook: "{site}" has no column named "{plan.name}". Add it there, even '
                "if empty, or take it out of the codebook."
            )
        columns[key] = column = rows.x.columns[key]
        if plan.categories:
            column, first = column.as_categories(), np.zeros(1, np.int64)
            alone = (replace(column, values=first, words=(word,)) for word in column.words)
            slots = np.array([*(plan.slots(each)[0] for each in alone), -1])[column.values]
            columns[key] = Column(column.name, "category", slots, tuple(plan.categories))
    return replace(rows, x=replace(rows.x, columns=columns))


def held_to(layout: TableSpec, site: str | None, rows: Rows) -> Rows:
    """The rows, less any label that the codebook lacks. It stops at a column mostly outside it."""
    for key, entry in layout.public.items():
        if column := rows.x.columns.get(key):
            if isinstance(entry, Range):
                outside = (column.values < entry.min) | (column.values > entry.max)
            else:
                outside = column.present() & (plan_of(key, entry).slots(column) < 0)
            _refuse_most(site, column.name, outside, column.present())
    listed = isinstance(layout.public.get(fold(layout.label)), tuple)
    if rows.labels is None or layout.task != "classification" or not listed:
        return rows
    return with_classes(site, layout.label, rows, labels_of(layout).classes)


def with_classes(site: str | None, label: str, rows: Rows, classes: Sequence[str]) -> Rows:
    """A row whose label is none of these classes counts as unlabelled."""
    assert rows.labels is not None
    known, (found, each) = class_numbers(classes), np.unique(rows.labels, return_inverse=True)
    stray = np.array([bool(word) and fold(word) not in known for word in found], bool)[each]
    if not stray.any():
        return rows
    _refuse_most(site, label, stray, rows.labels != "")
    return replace(rows, labels=np.where(stray, "", rows.labels), partly_labelled=True)


def _refuse_most(site: str | None, name: str, outside: np.ndarray, filled: np.ndarray) -> None:
    if outside.sum() >= _FEWEST_STRAYS and 2 * outside.sum() > filled.sum():
        where = f" at {site}" if site else ""
        raise Refusal(
            f'data.codebook: most values of "{name}"{where} are not as the codebook has them. '
            "Give the column's true range or levels, or mend its unit or spelling there."
        )
