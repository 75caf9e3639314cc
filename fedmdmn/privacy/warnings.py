"""A site's warnings travel as codes. Their text may quote a cell or a row, and stays there."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fedmdmn.errors import Notice

_QUOTE_NOTHING = frozenset({"dark-images", "flat-channel", "no-spans", "not-read"})
"""Their text names columns or channels at most, and travels with the code."""

_MEANINGS = {
    "rare-label": "some labels are too rare to use, so their rows count as unlabelled. If they "
    "are misspelt, mend them.",
    "unknown-class": "some rows are of a class that no source trains on. They count as wrong in "
    "the accuracy, and are left out of the other scores.",
    "target-labels": "many labels are of no class that the sources have, or in another unit, so "
    "the scores would be wrong. Correct, convert or empty them.",
    "unknown-label": "a label that means no label, such as unknown, is read as none.",
    "unread-label": "some labels cannot be read, so their rows are not scored.",
    "wild-label": "a label that is a code such as 9999, or far from all others, is read as none.",
    "new-rows": "some values are unlike those that the model was trained on.",
    "blank-rows": "some rows have no prediction, and predictions.csv gives the reason.",
    "skipped-files": "some files are not of a kind that is read.",
}


def tell(site: str | None, notice: Notice) -> None:
    """On the site's own standard error, unless its program has set up other logging."""
    logging.getLogger("fedmdmn.site").warning('At "%s": %s', site, notice.message)


def for_sharing(site: str, notices: Iterable[Notice]) -> Iterator[Notice]:
    """The warnings of a command that runs at one site, as its folder has them."""
    for notice in notices:
        if notice.kind in _MEANINGS:
            tell(site, notice)
        yield worded(Notice(site, notice.kind, "")) if notice.kind in _MEANINGS else notice


def coded(notice: Notice) -> Notice:
    """As it leaves the site."""
    return notice if notice.kind in _QUOTE_NOTHING else replace(notice, message="")


def worded(notice: Notice) -> Notice:
    """As the coordinator tells it."""
    if notice.message:
        return notice
    meaning = _MEANINGS.get(notice.kind, f"there is a warning of the kind {notice.kind:.40}.")
    message = f'At "{notice.site}", {meaning} Its own terminal, or `fedmdmn check`, says where.'
    return replace(notice, message=message)
