"""A site's labels, as its task counts and encodes them."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.class_codes import as_classes
from fedmdmn.data.reader import Rows
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.privacy.counts import Mask, common_labels, without_rare_numbers
from fedmdmn.tasks import TaskName, task_class
from fedmdmn.tasks.task import Labels, task_of
from fedmdmn.values import Ints, Json

Warnings = dict[Literal["unknown-class", "target-labels"], str]
"""What a site has to say about its labels, by kind."""
_MANY = 10


def is_labelled(rows: Rows, task: TaskName) -> NDArray[np.bool_]:
    """Which rows have a label."""
    if rows.labels is None:
        return np.zeros(len(rows), dtype=bool)
    return task_class(task).labelled(rows.labels)


def outcomes(rows: Rows, task: TaskName) -> Ints:
    """Number the classes, or the events and the censored rows. A quantity is one outcome."""
    if rows.labels is None or task == "regression":
        return np.zeros(len(rows), np.int64)
    return task_class(task).strata(rows.labels)


def without_rare(rows: Rows, task: TaskName, among: Mask) -> Rows:
    """The rows without the labels that too few patients have `among` some. Those are unlabelled."""
    if rows.labels is None or rows.least == 1:
        return rows
    usable = labelled = is_labelled(rows, task)
    if task == "regression":
        usable = ~np.isnan(without_rare_numbers(rows.labels, rows.patients, among))
    kept = common_labels(outcomes(rows, task), usable, rows.patients, among)
    if np.array_equal(kept, labelled):
        return rows
    labels = rows.labels.copy()
    labels[~kept] = np.nan if task_class(task).numeric else ""
    return replace(rows, labels=labels, partly_labelled=True)


def rare_labels(site: str, rows: Rows, kept: Rows, task: TaskName) -> list[Notice]:
    """Of the labels that `without_rare` blanked for being rare, and not for company."""
    lost, kinds = is_labelled(rows, task) & ~is_labelled(kept, task), outcomes(rows, task)
    rare = lost & ~np.isin(kinds, kinds[is_labelled(kept, task)])
    if rows.labels is None or not rare.any():
        return []
    row = int(rare.argmax())
    label = "its outcome" if task == "survival" else f'the label "{rows.labels[row]!s:.40}"'
    message = (
        f"{rows.where(row)}: fewer than {rows.least} patients here have {label}, so such rows "
        f"({rare.sum():,}) count as unlabelled. If it is misspelt, mend it."
    )
    return [Notice(site, "rare-label", message)]


def count_labels(site: str, rows: Rows, task: TaskName) -> Json:
    """A source's class counts, or the sums of its numeric label."""
    if rows.label_fault:
        raise UserError(rows.label_fault)
    labelled = is_labelled(rows, task)
    if rows.labels is None or not labelled.any():
        raise UserError(
            f'{rows.where(0)}: the source "{site}" has no labels. Add them, or list the site '
            "under targets or exclude."
        )
    if not (labelled.all() or rows.partly_labelled):
        raise UserError(
            f'{rows.where(int(labelled.argmin()))}: no label, at the source "{site}" '
            f"({(~labelled).sum()} such rows). Label or remove them, or make the site a target."
        )
    labels = rows.labels[labelled if rows.held_out is None else labelled & ~rows.held_out]
    return task_class(task).count(labels, rows.where)


def without_unknown(rows: Rows, labels: Labels) -> tuple[Rows, NDArray[np.bool_], Warnings]:
    """A target's rows less the labels that no source has, and which rows had one."""
    raw = as_classes(rows, labels)
    if raw is None or not (unknown := task_of(labels).unknown(raw)).any():
        return rows, np.zeros(len(rows), bool), _other_unit(rows, labels)
    first, count = int(unknown.argmax()), int(unknown.sum())
    warning = (
        f'{rows.where(first)}: no source trains on the class "{str(raw[first])[:40]}". Such rows '
        f"({count:,} here) count as wrong in the accuracy, and are left out of the other "
        f"scores. If it is another way to write a class, mend it: {listing(labels.classes)}."
    )
    told: Warnings = {"unknown-class": warning}
    if count >= _MANY and count > (raw != "").sum() / 10:
        told["target-labels"] = (
            f'{rows.where(first)}: "{str(raw[first])[:40]}" is none of the sources\' classes '
            f"({listing(labels.classes)}), and the target has {count:,} such labels, so its scores "
            "would be wrong.\nWrite them as the sources do, or empty them."
        )
    return replace(rows, labels=np.where(unknown, "", raw)), unknown, told


def _other_unit(rows: Rows, labels: Labels) -> Warnings:
    """Of a target's quantities, if they are many times the sources' or a small part of them."""
    if labels.task != "regression" or rows.labels is None or labels.mean < labels.scale / 2:
        return {}
    known = rows.labels[~np.isnan(rows.labels)]
    if len(known) < _MANY or (mean := float(known.mean())) <= 0:
        return {}
    spread = np.sqrt(np.log1p((labels.scale / labels.mean) ** 2))
    if abs(np.log(mean / labels.mean)) < max(np.log(6), 3 * spread):
        return {}
    return {
        "target-labels": f"{rows.where(0)}: the target's labels are about {mean:.3g}, and the "
        f"sources' about {labels.mean:.3g}, so its scores would be wrong.\nIf they are in another "
        "unit, multiply them with data.convert, or empty them."
    }


def encode(rows: Rows, labels: Labels) -> NDArray[Any]:
    """Labels as the loss takes them. Rows that `is_labelled` denies get any value."""
    if (raw := as_classes(rows, labels)) is None:
        return np.zeros(len(rows), dtype=np.int64)
    return task_of(labels).encode(raw, rows.where)
