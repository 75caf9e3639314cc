"""Under `privacy.epsilon`, a site's rows as the private methods take them."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import torch

from fedmdmn.checks import Accepted
from fedmdmn.clients.site_data import Answers
from fedmdmn.core.plan import Plan
from fedmdmn.data.labels import encode, is_labelled
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.data.tables import public
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.errors import Refusal
from fedmdmn.methods.private.cohort import Cohort
from fedmdmn.privacy.budget import Budget
from fedmdmn.scenario import Scenario


def read(reader: Reader[Any], scenario: Scenario, name: str, rows: Rows) -> Rows:
    """With no mend that looks at other rows, as that of a wild label does."""
    if not isinstance(reader, TableReader):
        raise Refusal("privacy.epsilon: it needs a table, with a data.codebook.")
    return reader.as_declared(name, rows, Accepted(scenario.accept))


def prepare(
    reader: Reader[Any], plan: Plan, name: str, rows: Rows, device: torch.device, budget: Budget
) -> tuple[Cohort, Answers]:
    """A target has its labels too, but only the exchanges that score it are asked of a target."""
    assert isinstance(reader, TableReader)
    rows, label = public.word_by_word(name, rows, plan.inputs), reader.layout.label
    if rows.labels is not None and plan.labels.classes:
        rows = public.with_classes(name, label, rows, plan.labels.classes)
    y, labelled = encode(rows, plan.labels), is_labelled(rows, plan.labels.task)
    if rows.labels is None and name in plan.sources:
        raise Refusal(f'data.label: the source "{name}" has no column named "{label}".')
    every = np.arange(len(rows))
    patient = every if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
    site = Cohort(
        name,
        plan,
        plan.network(device),
        reader.transform(name, replace(rows, labels=None), plan.inputs),
        every,
        y=y,
        labelled=labelled,
        numbers=public.numbers_of(rows, plan.inputs),
        patient=patient,
        budget=budget,
        run=_run_of(plan, rows, patient),
    )
    return site, Answers(rows, y, every[:0], every[:0], False)


def _run_of(plan: Plan, rows: Rows, patient: np.ndarray) -> str:
    """An answer is given again only within one run, and while the site's rows are the same."""
    digest = sha256(plan.scenario.model_dump_json(exclude={"engine", "device"}).encode())
    columns = (rows.x.columns[key].values for key in sorted(plan.inputs.preprocessing["columns"]))
    for values in (patient, np.asarray(rows.labels).astype(str), *columns):
        digest.update(np.ascontiguousarray(values).tobytes())
    return f"{plan.ticket} {digest.hexdigest()}"
