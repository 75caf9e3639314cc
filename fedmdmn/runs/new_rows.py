"""The checks that `predict` and `adapt` make of new rows, before any model is applied to them."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from fedmdmn.checks import Accepted, refuse
from fedmdmn.data.reader import Inputs, Reader, Rows
from fedmdmn.errors import Notice
from fedmdmn.predictions import Checked

REASON = "reason"
"""The further column of predictions in which some rows are blank."""


def checked(
    reader: Reader[Any], new: Sequence[tuple[str | None, Rows]], inputs: Inputs, accepted: Accepted
) -> tuple[list[Checked], list[Notice]]:
    """Each part, mended and with its bad rows; and every stop, mend and warning."""
    parts, told = [], list[Notice]()
    odd = defaultdict[str, list[tuple[int, Rows, int]]](list)
    for site, own in new:
        rows = reader.mended(site, own, accepted)
        review = reader.review(site, rows, inputs, accepted)
        parts.append(Checked(rows, review.faults))
        told += [*rows.mends, *review.notices]
        places = np.arange(len(rows)) if rows.position is None else rows.position
        for what, index in review.oddities.items():
            odd[what] += [(places[row], rows, row) for row in index.tolist()]
    for what, found in odd.items():
        _, rows, row = min(found, key=itemgetter(0))
        more = f" (and {len(found) - 1:,} more)" * (len(found) > 1)
        told.append(Notice(None, "new-rows", f"{rows.where(row)}{more}: {what}."))
    if faults := [fault for part in parts for _, fault in sorted(part.faults.items())]:
        message = (
            f"{len(faults):,} of {sum(len(rows) for _, rows in new):,} rows have no prediction, "
            f'and the column "{REASON}" says why. The first is {faults[0]}'
        )
        told.append(Notice(None, "blank-rows", message))
    return parts, list(dict.fromkeys(told))


def passed(told: Collection[Notice], accepted: Accepted) -> list[Notice]:
    """Refuse the rows for any stop that is not accepted. Returns the other notices."""
    stops, others = accepted.sort(told)
    refuse(stops, lambda e: f"give   --accept {shlex.quote(e)}   or, in Python,   accept=[{e!r}]")
    return others
