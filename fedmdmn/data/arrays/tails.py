"""The long-tailed features of vectors, found as a table's columns are."""

from collections.abc import Sequence

import numpy as np

from fedmdmn.checks import Accepted
from fedmdmn.data.label_sample import LabelSample
from fedmdmn.data.long_tails import (
    CLEAR_GAIN,
    Bend,
    Logs,
    bend_of,
    gain_from_logs,
    is_skewed,
    logs_of,
)
from fedmdmn.data.reader import Rows
from fedmdmn.values import Json


def long_tails(rows: Rows) -> Json:
    """At a source, by feature: its rows, its logs, and what they gain."""
    if rows.labels is None or rows.patients.count(np.ones(len(rows), bool)) < 2 * rows.least:
        return {}
    labels, tails = LabelSample(rows.labels, rows.patients), {}
    for column, cells in enumerate(rows.x.T):
        values = cells.astype(np.float64)
        if is_skewed(values) and (logs := logs_of(values)):
            gain = gain_from_logs(values, logs, labels)
            tails[str(column)] = {"rows": len(rows), "logs": logs.model_dump(), "gain": gain}
    return tails


def agreed_bends(sources: Sequence[Json], accepted: Accepted) -> dict[str, Bend]:
    """For the features that have a long tail at most sources, and gain clearly."""
    bends = {}
    for column in sorted({column for own in sources for column in own}, key=int):
        sites = [own[column] for own in sources if column in own]
        clear = 2 * len(sites) > len(sources) and sum(own["gain"] for own in sites) >= CLEAR_GAIN
        if clear and not accepted.has("long-tail", f"x{column}"):
            bends[column] = bend_of([(own["rows"], Logs(**own["logs"])) for own in sites])
    return bends
