"""Fit a finished run to one new site, with a few labels or none, and without the sources."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fedmdmn import predictions
from fedmdmn.data.outcome import outcome_words
from fedmdmn.diagnostics import shift
from fedmdmn.errors import Notice, UserError
from fedmdmn.folders import Folder
from fedmdmn.forecast import teaching
from fedmdmn.forecast.choice import blend_entry
from fedmdmn.forecast.implied import Belief, implied
from fedmdmn.forecast.labelled import narrowed
from fedmdmn.forecast.track_record import TrackRecord, rehearsal_entry
from fedmdmn.methods import METHODS, method_class
from fedmdmn.models import store
from fedmdmn.models.predictor import BlendPredictor, Model
from fedmdmn.results.record import FORMAT
from fedmdmn.results.run import AdaptedResult, Origin, RunResult
from fedmdmn.results.sites import ShiftedColumn, Target
from fedmdmn.runs.new_site import NewSite
from fedmdmn.runs.run import ANCHOR, BASIS, RESULT
from fedmdmn.runs.stored import Stored
from fedmdmn.tasks.task import Task, task_of
from fedmdmn.values import Json


@dataclass(frozen=True)
class _Start:
    """What the run offers the site, before any labels."""

    method: str
    model: Model
    """It has one predictor, which is the site's."""
    anchor: Model | None
    record: TrackRecord
    notices: list[Notice]


def _saved(folder: Path) -> tuple[RunResult | None, TrackRecord]:
    """A deployed site's folder has no track record, and a stored run may have none."""
    try:
        result = json.loads((folder / RESULT).read_bytes()) if (folder / RESULT).exists() else {}
        record = json.loads((folder / BASIS).read_bytes()) if (folder / BASIS).exists() else {}
        if record.get("format", 1) > TrackRecord().format:
            raise UserError(f"{folder / BASIS}: written by a newer fedmdmn. Upgrade to use it.")
        if "adapted" in result:
            raise UserError(f"{folder}: adapt wrote this folder. Name the run that it came from.")
        return RunResult(**result) if result else None, TrackRecord.model_validate(record)
    except ValueError as error:
        raise UserError(f"{folder}: {RESULT} or {BASIS} is damaged. Restore it.") from error


def _start(
    folder: Path, run: Stored, result: RunResult | None, record: TrackRecord, site: NewSite
) -> _Start:
    """A target of the run keeps its model. Any other site gets an unadapted one if there is one."""
    method = result.chosen.method if result and result.chosen else run.scenario.method
    model, notices = run.model, []
    anchor = store.read(folder / ANCHOR)[0] if (folder / ANCHOR).exists() else None
    if site.name not in run.scenario.targets:
        if anchor:
            record = record.model_copy(update={"rehearsals": record.anchor_rehearsals})
            method, model, anchor = "fedavg", anchor, None
        elif model.kind != "blend" and method in METHODS and method_class(method).adapts:
            message = (
                f"{method} adapted the model to the run's own targets, so it may do worse here "
                "than forecast. To adapt it to this site, make the site a target of a run."
            )
            notices.append(Notice(site.name, "adapted-elsewhere", message))
    if result and site.name in result.sources:
        message = f'"{site.name}" was a source of the run, so the forecast may be too low.'
        notices.append(Notice(site.name, "was-a-source", message))
    # A blend's own heads are fitted afresh, since a file of the same name may hold other rows.
    own = (model.kind != "blend" and model.own.get(site.name)) or model.at(
        None, run.network
    ).for_new_site(site.features)
    return _Start(method, Model(model.kind, model.shared | own), anchor, record, notices)


def _shifted(
    run: Stored, task: Task, site: NewSite, model: Model, record: TrackRecord
) -> list[ShiftedColumn]:
    if record.sources is None:
        return []
    reader, everything = run.reader, np.arange(len(site.rows))
    inputs, predictor = reader.explain(site.inputs, site.name), model.at(None, run.network)
    own = shift.profile_of(
        shift.moments(site.features, everything, site.rows.group),
        inputs,
        reader.summarise(site.name, replace(site.rows, labels=None)).missing,
        len(site.rows),
    )
    return shift.shifted(
        shift.shifts(inputs, own, record.sources),
        lambda moves: shift.effects(task, predictor, site.features, everything, moves),
    )


def _fitted(run: Stored, task: Task, site: NewSite, start: _Start) -> tuple[Model, Target]:
    """The site's model, and its entry in the result."""
    record, model, everything = start.record, start.model, np.arange(len(site.rows))
    plain = (start.anchor or model).at(None, run.network).unadapted()
    unadapted = Belief.calibrated(task, plain.outputs(site.features, everything), record.spread)
    predictor = model.at(None, run.network)
    predicted = task.decode(predictor.outputs(site.features, everything))
    blind, sample = implied(task, unadapted, predicted), site.sample
    entry = Target(n=len(site.rows), labels_used=len(sample.index) if sample else 0)
    if sample is None:
        entry.forecast = record.forecast(task, len(predicted), blind)
        return model, entry
    if isinstance(predictor, BlendPredictor) and predictor.finds_means:
        tensors, outputs = teaching.own_means(predictor, site.features, sample)
        after = sample.recalibration(task, unadapted, record.prior()).of(unadapted)
        taught = task.decode(outputs)
        entry.forecast = narrowed(task, record, blind, taught, taught, after, sample)
        entry.trained = "own-means"
        return Model(model.kind, tensors), entry
    refit = teaching.refit(task, predictor, site.features, sample, record, bool(start.anchor))
    entry.trained = "last-layer" if refit.has_new_weights else None
    entry.recalibration, final = refit.recalibration, task.decode(refit.belief.outputs)
    entry.forecast = narrowed(task, record, blind, predicted, final, refit.belief, sample)
    return Model(model.kind, refit.tensors), entry


def adapt(
    source: Path, data: Any, out: Path, encoding: str | None = None, accept: Collection[str] = ()
) -> Json:
    """Write a folder that `predict` takes, and return its `result.json`."""
    run, folder = Stored.open(source).reading(encoding), Folder(out, "adaptation")
    if RESULT in folder.names():
        raise UserError(f"{out}: adapt has finished here. Choose another --out, or delete it.")
    before, record = _saved(source)
    labels, task, site = run.card.labels, task_of(run.card.labels), NewSite.read(run, data, accept)
    start = _start(source, run, before, record, site)
    model, entry = _fitted(run, task, site, start)
    outputs = model.at(None, run.network).outputs(site.features, np.arange(len(site.rows)))
    entry = entry.model_copy(update=task.label_free(outputs))
    entry.shifted = _shifted(run, task, site, model, record)
    notices = [*site.notices, *start.notices]
    if record.sources is None and site.inputs.modality == "vector":
        message = "The run kept no sums of the sources' columns, so none can be compared."
        notices.append(Notice(site.name, "no-basis", message))
    result = AdaptedResult(
        format=FORMAT,
        version=version("fedmdmn"),
        method=start.method,
        adapted=Origin(run=str(source), site=site.name),
        task=labels.task,
        classes=list(labels.classes),
        **labels.decision,
        outcome=outcome_words(run.scenario.data, labels),
        generated=before.generated if before else [],
        targets={site.name: entry},
        rehearsals=[
            rehearsal_entry(task, each, in_forecast=True, in_choice=False)
            for each in start.record.rehearsals
        ],
        warnings=notices,
    )
    if model.kind == "blend":
        result.blend = {site.name: blend_entry(model, None, start.method, "shared")}
    scaling = {"scaling": "shared"} if site.inputs is not run.card.inputs else {}
    own = {"inputs": site.inputs, "default_site": None, "data": run.card.data | scaling}
    with folder.held():
        folder.write("scenario.yaml", (source / "scenario.yaml").read_bytes())
        store.write(folder.file("model.safetensors"), model, run.card.model_copy(update=own))
        predictions.write_csv(
            folder.file("predictions.csv"), site.table(model.at(None, run.network), task)
        )
        folder.write(RESULT, result.text())
    return result.plain()
