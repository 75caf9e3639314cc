"""The rows of the one site to which a finished run is to be fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedmdmn.data.arrays.reader import FEWEST_TO_SCALE
from fedmdmn.data.features import Features
from fedmdmn.data.given.new import new_rows
from fedmdmn.data.labels import encode, is_labelled, without_unknown
from fedmdmn.data.reader import Inputs, Rows
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.forecast.labelled import FEWEST_FOR_A_RANGE, Sample
from fedmdmn.names import fold
from fedmdmn.runs.stored import Stored


@dataclass(frozen=True)
class NewSite:
    name: str
    rows: Rows
    inputs: Inputs
    """The run's, with this site's scaling for every row."""
    features: Features
    sample: Sample | None
    notices: list[Notice]

    @classmethod
    def read(cls, run: Stored, data: Any) -> Self:
        """`data` is a path, a frame, an array or `(x, y)`."""
        name, rows = _one_site(run, data)
        reader, inputs = run.reader, run.card.inputs
        if getattr(reader.spec, "scaling", None) == "site":
            if len(rows) < FEWEST_TO_SCALE:
                raise UserError(
                    f"{rows.where(0)}: the run scales each site by its own rows, and a new site "
                    f"needs {FEWEST_TO_SCALE} or more. Add rows."
                )
            inputs = reader.scaled_for(name, replace(rows, labels=None), inputs)
        features = run.network.through_stem(reader.transform(name, rows, inputs))
        notices = [
            Notice(name, "new-rows", doubt) for doubt in reader.doubts([(name, rows)], inputs)
        ]
        if rows.label_fault:
            raise UserError(rows.label_fault)
        known, unknown, _ = without_unknown(rows, run.card.labels)
        if unknown.any():
            message = (
                f"{rows.where(int(unknown.argmax()))}: its label is no class of the run, so it is "
                f"not used ({unknown.sum():,} such rows). Classes: "
                f"{listing(run.card.labels.classes)}."
            )
            notices.append(Notice(name, "unknown-class", message))
        sample = None
        if len(index := np.flatnonzero(is_labelled(known, run.card.labels.task))):
            groups = len(index) if rows.group is None else len(np.unique(rows.group[index]))
            sample = Sample(index, encode(known, run.card.labels)[index], groups)
            if len(index) >= FEWEST_FOR_A_RANGE and len(np.unique(sample.y, axis=0)) == 1:
                message = "All the labels are the same. If they stand for none, remove them."
                notices.append(Notice(name, "one-label", message))
        return cls(name, rows, inputs, features, sample, notices)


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
    name, rows = found[0][0] or unnamed, found[0][1].readable()
    spelt = {fold(site): site for site in (*run.card.sites, *run.scenario.targets)}
    return spelt.get(fold(name), name), rows
