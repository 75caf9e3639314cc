"""What a site first says of itself: its sums or, with too few patients, that it sits out."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedmdmn.clients import site_data
from fedmdmn.clients.log import Log
from fedmdmn.data.labels import is_labelled, outcomes, without_rare
from fedmdmn.data.reader import Reader, Rows, Summary
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Mask
from fedmdmn.privacy.warnings import coded
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Scenario
from fedmdmn.tasks import TaskName

_EVENT = 1


def open_to_training(rows: Rows) -> Mask:
    return np.ones(len(rows), bool) if rows.held_out is None else ~rows.held_out


def sits_out(rows: Rows, task: TaskName, target: bool) -> bool:
    """Whether the site has too few patients or, as a source, no label that enough of them have.

    A source needs twice the least, as two classes do: a handful of gradients settle fewer. One
    whose few events were blanked would teach that there are none.
    """
    if rows.least == 1:
        return False
    among = open_to_training(rows)
    if target or not is_labelled(rows, task).any():
        return rows.patients.few(among)
    taught = is_labelled(without_rare(rows, task, among), task) & among
    kinds = outcomes(rows, task)
    had, has = (set(np.unique(kinds[own])) for own in (is_labelled(rows, task) & among, taught))
    one_sided = _EVENT in had - has if task == "survival" else len(had) > len(has) == 1
    return one_sided or rows.patients.count(taught) < 2 * rows.least


def described(
    reader: Reader[Any], scenario: Scenario, site: str, rows: Rows, lopsided: bool = False
) -> Description:
    """As the site has it, with its warnings in full."""
    task, target = reader.spec.task, fold(site) in map(fold, scenario.targets)
    if sits_out(rows, task, target):
        patients = 0 if target else rows.patients.count(is_labelled(rows, task))
        about = round(patients / rows.least) * rows.least * (patients >= 2 * rows.least)
        nothing: Any = {"rows": max(about, 1), "training": 1, "labelled": about, "labels": None}
        return Description(
            site=site, summary=Summary({}), least=rows.least, sits_out=True, **nothing
        )
    found = site_data.describe(reader, scenario, site, rows, lopsided)
    return found.model_copy(update={"least": rows.least})


def as_sent(description: Description) -> Description:
    """With the gate on, its warnings are codes, and a lone value has none."""
    if description.least == 1:
        return description
    codes = [coded(n) for n in description.summary.notices if n.kind != "lone-value"]
    summary = replace(description.summary, notices=codes)
    return description.model_copy(update={"summary": summary})


def leaving(description: Description, log: Log) -> Description:
    """`as_sent`, once the site has been told the warnings that stay with it."""
    if description.least > 1:
        log.keep_home(description.summary.notices)
    return as_sent(description)
