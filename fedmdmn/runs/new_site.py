"""The rows of the one site to which a finished run is to be fitted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedmdmn import predictions
from fedmdmn.checks import Accepted
from fedmdmn.data.arrays.reader import FEWEST_TO_SCALE
from fedmdmn.data.features import Features
from fedmdmn.data.given.new import new_rows
from fedmdmn.data.labels import encode, is_labelled, without_unknown
from fedmdmn.data.reader import Inputs, Rows
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.forecast.labelled import Sample
from fedmdmn.models.predictor import Predictor
from fedmdmn.names import fold
from fedmdmn.privacy.warnings import for_sharing
from fedmdmn.runs.new_labels import label_stops, unknown_classes
from fedmdmn.runs.new_rows import REASON, checked, passed
from fedmdmn.runs.stored import Stored
from fedmdmn.tasks.task import Task, task_of

_MENDED_BY_SCALING = ("other-units", "out-of-range", "no-scaling")


@dataclass(frozen=True)
class NewSite:
    name: str
    rows: Rows
    inputs: Inputs
    """The run's, with this site's scaling for every row."""
    features: Features
    sample: Sample | None
    notices: list[Notice]
    given: predictions.Checked
    """All the rows that were given. `rows` are those that can be predicted."""

    @classmethod
    def read(cls, run: Stored, data: Any, accept: Collection[str] = ()) -> Self:
        """`data` is a path, a frame, an array or `(x, y)`. Dirty data is mended or refused here."""
        (name, rows), accepted = _one_site(run, data), Accepted(accept)
        least = run.scenario.privacy.min_count
        reader, inputs, labels = run.reader, run.card.inputs, run.card.labels
        (given,), told = checked(reader, [(name, rows)], inputs, accepted)
        if not len(given.good):
            raise UserError(f"No row can be predicted. {given.faults[0]}")
        rows = (given.faults and reader.select(given.rows, given.good)) or given.rows
        if getattr(reader.spec, "scaling", None) == "site":
            if len(rows) < FEWEST_TO_SCALE:
                raise UserError(
                    f"{rows.where(0)}: the run scales each site by its own rows, and a new site "
                    f"needs {FEWEST_TO_SCALE} or more. Add rows."
                )
            bare, everyone = replace(rows, labels=None, least=least), np.ones(len(rows), bool)
            inputs = reader.scaled_for(name, reader.blanked(bare, everyone), inputs)
            told = [each for each in told if each.kind not in _MENDED_BY_SCALING]
        features = run.network.through_stem(reader.transform(name, rows, inputs))
        if rows.label_fault:
            raise UserError(rows.label_fault)
        known, unknown, _ = without_unknown(rows, labels)
        sample, index = None, np.flatnonzero(is_labelled(known, labels.task))
        told += unknown_classes(name, rows, unknown, len(index), labels)
        if len(index):
            sample = Sample(index, encode(known, labels)[index], rows.patients.headcount(index))
            outputs = run.model.at(name, run.network).outputs(features, np.arange(len(rows)))
            predicted = task_of(labels).decode(outputs)
            told += label_stops(name, reader.label_name, sample, predicted, labels)
        told = passed(told, accepted)
        told = list(for_sharing(name, told)) if least > 1 else told
        return cls(name, rows, inputs, features, sample, told, given)

    def table(self, predictor: Predictor, task: Task) -> list[list[Any]]:
        """`predictions.csv`. A bad row is left blank."""
        predicted = predictions.Predicted.by(
            predictor, task, self.features, np.arange(len(self.rows))
        )
        reasons = bool(self.given.faults)
        header = predictions.header(task) + [REASON] * reasons
        return [header, *self.given.lines(self.name, predicted, task, reasons)]


def _one_site(run: Stored, data: Any) -> tuple[str, Rows]:
    reader, inputs, unnamed = run.reader, run.card.inputs, "new"
    reader.reads_new_labels = True
    if isinstance(data, str | Path):
        if not (path := Path(data)).exists():
            raise UserError(f"{path}: no such file or folder.")
        origin, unnamed, found = str(path), path.resolve().stem, reader.read_new(path, inputs)
    elif (given := new_rows(reader, data, inputs)) is None:
        raise UserError("rows: this run reads files. Give the path of files like its own.")
    else:
        origin, found = "rows", given
    found = [(site, rows) for site, rows in found if len(rows)]
    if not found:
        raise UserError(f"{origin}: there are no rows.")
    if len(found) > 1:
        sites = listing(site or "rows with no site" for site, _ in found)
        raise UserError(f"{origin}: adapt takes one site, and this has {sites}. Give one's rows.")
    name, rows = found[0][0] or unnamed, found[0][1]
    spelt = {fold(site): site for site in (*run.card.sites, *run.scenario.targets)}
    return spelt.get(fold(name), name), rows
