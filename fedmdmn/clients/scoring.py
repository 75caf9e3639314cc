"""Score a model at a site. Only totals leave; a target writes its own predictions."""

from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedmdmn.checks import Accepted
from fedmdmn.clients.jackknife import changes
from fedmdmn.clients.node import Node
from fedmdmn.clients.site_data import Answers, features_of
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import TOTAL_LOSS, Inbox, Payload, exchange, record
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Features, Index
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import Notice, RunError
from fedmdmn.models.predictor import PREDICTORS, Model, Predictor
from fedmdmn.predictions import Checked, Predicted, write_csv
from fedmdmn.privacy.counts import WITHHELD, Patients
from fedmdmn.privacy.tables import rounded
from fedmdmn.privacy.warnings import tell
from fedmdmn.protocol.replies import Jackknife, Reply, Scores, Validation
from fedmdmn.seeds import seed_of
from fedmdmn.tasks import intervals
from fedmdmn.tasks.task import Task
from fedmdmn.values import Ints, Json

CURVE_ROWS, FEWEST_ROWS = 256, 10


def _thinned(index: np.ndarray) -> np.ndarray:
    return index[:: -(-len(index) // CURVE_ROWS)]


def _label_free(task: Task, outputs: torch.Tensor, patients: Patients) -> Json:
    """The predicted shares are rounded: they would give the cells of a confusion matrix away."""
    said, count = task.label_free(outputs), patients.count(np.ones(len(outputs), bool))
    if "predicted_shares" in said:
        said["predicted_shares"] = rounded(said["predicted_shares"], count, patients.least)
    return said


def _unblanked(site: Site, answers: Answers) -> Features:
    """A target's rows with nothing blanked: its own predictions stay at the site."""
    return answers.unblanked() if answers.unblanked else site.features


def _at_target(features: Features, predictor: Predictor) -> torch.Tensor:
    return _finite(predictor.outputs(features, np.arange(len(features))), "outputs are")


def _checked(site: str, reader: Reader[Any], rows: Rows, plan: Plan) -> Checked:
    """As `predict` checks them. No sums of a site that sat out were ever checked."""
    accepted = Accepted(plan.scenario.accept)
    review = reader.review(site, rows, plan.inputs, accepted)
    stops = [each.message for each in accepted.sort(review.notices)[0]]
    for why in (*stops, *review.faults.values()):
        tell(site, Notice(site, "blank-rows", f"No prediction is made. {why}"))
    return Checked(rows, dict.fromkeys(range(len(rows)), stops[0]) if stops else review.faults)


def outputs_of(site: Site, predictor: Predictor, index: np.ndarray) -> torch.Tensor:
    return _finite(predictor.outputs(site.features, index), "outputs are")


def _finite(values: torch.Tensor, what: str) -> torch.Tensor:
    if not values.isfinite().all():
        raise RunError(
            f"the model's {what} not finite. Lower train.learning_rate, or look for extreme "
            "values in its data."
        )
    return values


@record("scores")
def validate(fit: SiteFit, inbox: Inbox) -> Validation:
    """A point on the learning curve. It steers nothing, and uses no target's labels."""
    site, predictor, task = fit.site, fit.predictor(inbox), fit.plan.task
    if site.name in site.plan.targets:
        index = _thinned(site.training)
        outputs = outputs_of(site, predictor, index)
        return Validation(**_label_free(task, outputs, fit.answers.rows.patients.of(index)))
    assert isinstance(site, Source)
    if not len(site.validation):
        return Validation()
    index = _thinned(site.validation)
    outputs, y = outputs_of(site, predictor, index), site.labels(index).cpu()
    loss = _finite(task.loss(outputs, y), "loss is")
    return Validation(loss=float(loss), score=task.curve_score(outputs, y))


@exchange(loss=TOTAL_LOSS)
def source_loss(fit: SiteFit, inbox: Inbox) -> Payload:
    """A source's share of the loss by which training is ended.

    With too few validation rows it is on training rows, where weight decay levels it off too.
    """
    site = fit.site
    assert isinstance(site, Source)
    index = _thinned(site.validation if len(site.validation) >= FEWEST_ROWS else site.training)
    loss = fit.plan.task.loss(
        outputs_of(site, fit.predictor(inbox), index), site.labels(index).cpu()
    )
    return {"loss": _finite(loss, "loss is") * fit.plan.shares()[site.index]}


@record("scores")
def score(fit: SiteFit, inbox: Inbox, keep: bool) -> Scores:
    """The model's entry in `result.json` for this site. With `keep`, it is the run's own."""
    file = fit.folder / lines_of(fit.site.name) if keep else None
    entry = _entry(fit.site, fit.predictor(inbox), fit.answers, file)
    if file:
        fit.node.keep(fit.plan, Model(inbox.predictor, inbox), file)
    return Scores.model_validate(entry, context=(fit.plan, fit.site.name))


@record("scores")
def at_home(node: Node, inbox: Inbox, plan: str) -> Reply:
    """At a site that sat out. It keeps the model and, as a target, its predictions."""
    agreed = Plan.model_validate_json(plan)
    (reader, rows), network = node.rows(agreed.scenario), agreed.network()
    file, task = node.folder(agreed) / lines_of(node.name), agreed.task
    if node.name in agreed.scenario.targets:
        features = features_of(reader, agreed, node.name, rows, network)
        predictor = PREDICTORS[inbox.predictor](network, inbox)
        given = _checked(node.name, reader, rows, agreed)
        predicted = Predicted.by(predictor, task, features, given.good)
        write_csv(file, given.lines(node.name, predicted, task))
    node.keep(agreed, Model(inbox.predictor, inbox), file)
    return Reply()


def lines_of(site: str) -> str:
    """The name of the file in which a target writes its predictions."""
    return f"{seed_of(site):016x}.csv"


@record("scores")
def jackknife(fit: SiteFit, inbox: Inbox) -> Jackknife:
    """At a target, on its scored rows."""
    site, answers, task = fit.site, fit.answers, fit.plan.task
    if site.name not in fit.plan.targets or not len(answers.scored):
        return Jackknife()
    predicted = task.decode(_at_target(_unblanked(site, answers), fit.predictor(inbox)))
    return changes(task, answers, predicted[answers.scored])


def _entry(site: Site, predictor: Predictor, answers: Answers, file: Path | None) -> Json:
    task, rows, scored = site.plan.task.given(predictor.tensors()), answers.rows, answers.scored
    if few := rows.patients.of(scored).few(np.ones(len(scored), bool)):
        scored = scored[:0]
    if len(scored):
        scored = np.append(scored, answers.unknown)
    entry: Json = {"n": len(rows), "scored": len(scored)}
    if site.name in site.plan.targets:
        outputs = _at_target(features := _unblanked(site, answers), predictor)
        entry |= _label_free(task, outputs, rows.patients)
        entry["scored_rows_were_adapted_to"] = answers.seen_in_training
        predicted = task.decode(outputs)
        if file:
            written = Predicted.of(outputs, predictor, task, features, np.arange(len(rows)))
            write_csv(file, Checked(rows).lines(site.name, written, task))
        predicted = predicted[scored]
    elif len(scored):
        predicted = task.decode(outputs_of(site, predictor, scored))

    if not len(scored):
        names = [score.name for score in task.scores]
        why = "it has no labels" if site.name in site.plan.targets else "it has no validation rows"
        why = "no source has any of its classes" if len(answers.unknown) else why
        why = rows.patients.withheld("have a label") if few else why
        return entry | dict.fromkeys(names) | {"undefined": dict.fromkeys(names, why)}
    y = answers.y[scored]
    y[len(answers.scored) :] = -1
    entry |= task.score(y, predicted, groups_of(rows, scored), rows.patients.of(scored))
    if site.name in site.plan.targets and "events" in entry and entry["events"] is None:
        return _without_a_count(entry, task)
    return entry


def _without_a_count(entry: Json, task: Task) -> Json:
    """Where a target's events are too few to be counted, its accuracy would count them."""
    why = entry["undefined"].get(task.scores[0].name, "")
    if not why.startswith(WITHHELD):
        return entry
    return entry | intervals.entry({score.name: why for score in task.scores}, {})


def groups_of(rows: Rows, scored: Index) -> Ints | None:
    """What the scored rows vary together by: their group, or else their recording.

    A lone recording is cut into stretches of about sqrt(n) windows, so that it has an interval.
    """
    if rows.group is not None:
        return rows.group[scored]
    if rows.recording is None:
        return None
    if np.ptp(rows.recording[scored]):
        return rows.recording[scored]
    return np.arange(len(scored)) // isqrt(len(scored))
