"""A table's labels, in the raw form that its task takes."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.checks import Finding, Stop, stop
from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.sheet import Sheet
from fedmdmn.data.tables.spec import TableSpec, TabularSpec
from fedmdmn.data.tables.spellings import matched
from fedmdmn.data.tables.words import words
from fedmdmn.errors import Notice, UserError
from fedmdmn.names import fold
from fedmdmn.tasks import task_class
from fedmdmn.values import Floats

_CDISC = "cnsr"
"""In clinical trials' files, this column is 0 for the event, and 1 or more for censoring."""
_NO_EVENT = re.compile(r"cnsr|cens(or\w*|ur\w*)?|alive|surviv(ed|or|ing)|no ?event|(event ?)?free")


def read_labels(sheet: Sheet, parser: Parser, layout: TabularSpec) -> NDArray[Any] | None:
    """Every row's label. No row bears on another's, since some rows may be a target's."""
    key = fold(layout.label or "")
    if key not in sheet.names:
        return None
    if isinstance(layout, TableSpec) and layout.time:
        return _follow_up(sheet, parser, key, sheet.require(layout.time, "time"), layout)
    if task_class(layout.task).numeric:
        return parser.label(key, ", or set data.task to classification")
    codes, classes = words(sheet.cells[key], respell=False)
    names = np.array([*classes, ""], dtype=object)
    # Fixed-width strings are quick, but one long cell would set every row's width.
    return (names.astype(str) if max(map(len, names)) <= 64 else names)[codes]


def _follow_up(sheet: Sheet, parser: Parser, key: str, clock: str, layout: TableSpec) -> Floats:
    """Each row's time, and how it ended. With no horizon, a competing event is censoring."""
    book = sheet.books.get(key, {})
    if events := layout.event or ["1"] * bool(layout.competing) or event_by_label(book):
        codes, spelt = words(sheet.cells[key])
        names, rivals = [*map(fold, spelt)], layout.competing if layout.horizon else ()
        own, other = (matched(names, book, {*map(fold, each)}, {}) for each in (events, rivals))
        event = np.array([*((name in own) - (name in other) for name in names), np.nan])[codes]
    elif key == _CDISC:
        event = 1 - np.abs(np.sign(parser.label(key)))
    elif any(_may_mean_no_event(word) for word, code in book.items() if code == 1):
        raise UserError(
            f'{sheet.places.file}: a 1 in column "{sheet.names[key]}" may mark the rows '
            "with no event. Say which value is the event: add   event: [0]   or   event: [1]   "
            "to data."
        )
    else:
        mend = ", or list the values that are the event under data.event"
        event = parser.label(key, mend)
        odd = (event != 0) & (np.abs(event - 1) > 0)
        event = parser.without(key, event, odd, f"is neither 0 nor 1. Correct it{mend}")
    time = parser.label(clock, ": a time is a length of follow-up, such as days")
    time = parser.without(clock, time, time < 0, "is a negative time. Correct or remove the row")
    lacking = np.isnan(time) & ~np.isnan(event)
    parser.without(clock, time, lacking, "gives no time. Fill it in, or remove the row")
    return np.stack([time, event], axis=1)


def _may_mean_no_event(name: str) -> bool:
    phrase = re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return bool(re.search(rf"\b({_NO_EVENT.pattern})\b", phrase))


def event_by_label(book: Collection[str]) -> list[str]:
    """Of the value labels `censored` and `dead`, the second. None unless it is that clear."""
    events = [label for label in book if not _NO_EVENT.fullmatch(label)]
    return events if len(events) == 1 < len(book) else []


def censoring_flag(layout: TableSpec, named_event: bool) -> list[Finding | Stop]:
    """Of a label whose name says that it marks censoring, where nothing says what the event is."""
    if (
        not layout.time
        or layout.event
        or layout.competing
        or named_event
        or not _may_mean_no_event(layout.label)
    ):
        return []
    if fold(layout.label) == _CDISC:
        return [Finding("censoring-flag", layout.label, mended=True)]
    return [stop("censoring-flag", layout.label)]


def spelt_alike(labels: NDArray[Any]) -> NDArray[Any]:
    """One site's labels, with each class in the spelling that is commonest there."""
    if labels.dtype.kind == "f":
        return labels
    spellings, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    commonest = {fold(word): word for word in spellings[np.argsort(counts, kind="stable")]}
    return np.array([commonest[fold(word)] for word in spellings], labels.dtype)[index]


def label_notices(site: str, rows: Rows) -> list[Notice]:
    """Of a target's label that cannot be read."""
    if not rows.label_fault:
        return []
    return [Notice(site, "unread-label", f"{rows.label_fault} Such a row is not scored.")]
