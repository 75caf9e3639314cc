"""Score a model at a site. Only totals leave; a target writes its own predictions."""

from math import isqrt
from pathlib import Path

import numpy as np
import torch

from fedmdmn import predictions
from fedmdmn.clients.jackknife import changes
from fedmdmn.clients.site_data import Answers
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Index
from fedmdmn.data.reader import Rows
from fedmdmn.errors import RunError
from fedmdmn.models.predictor import Model, Predictor
from fedmdmn.protocol.replies import Jackknife, Scores, Validation
from fedmdmn.values import Ints, Json

CURVE_ROWS = 256


def _thinned(index: np.ndarray) -> np.ndarray:
    return index[:: -(-len(index) // CURVE_ROWS)]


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
        return Validation(**task.label_free(outputs_of(site, predictor, _thinned(site.training))))
    assert isinstance(site, Source)
    if not len(site.validation):
        return Validation()
    index = _thinned(site.validation)
    outputs, y = outputs_of(site, predictor, index), site.labels(index).cpu()
    loss = _finite(task.loss(outputs, y), "loss is")
    return Validation(loss=float(loss), score=task.curve_score(outputs, y))


@record("scores")
def score(fit: SiteFit, inbox: Inbox, keep: bool) -> Scores:
    """The model's entry in `result.json` for this site. With `keep`, it is the run's own."""
    file = fit.folder / f"{fit.site.index}.csv" if keep else None
    entry = _entry(fit.site, fit.predictor(inbox), fit.answers, file)
    if file:
        fit.node.keep(fit, Model(inbox.predictor, inbox), file)
    return Scores.model_validate(entry, context=(fit.plan, fit.site.name))


@record("scores")
def jackknife(fit: SiteFit, inbox: Inbox) -> Jackknife:
    """At a target, on its scored rows."""
    site, answers, task = fit.site, fit.answers, fit.plan.task
    if site.name not in fit.plan.targets or not len(answers.scored):
        return Jackknife()
    outputs = outputs_of(site, fit.predictor(inbox), answers.scored)
    return changes(task, answers, task.decode(outputs))


def _entry(site: Site, predictor: Predictor, answers: Answers, file: Path | None) -> Json:
    task, rows, scored = site.plan.task, answers.rows, answers.scored
    if len(scored):
        scored = np.append(scored, answers.unknown)
    entry: Json = {"n": len(rows), "scored": len(scored)}
    if site.name in site.plan.targets:
        outputs = outputs_of(site, predictor, np.arange(len(rows)))
        entry |= task.label_free(outputs)
        entry["scored_rows_were_adapted_to"] = answers.seen_in_training
        predicted = task.decode(outputs)
        if file:
            predictions.write_csv(file, predictions.lines(site.name, rows.ids, predicted, task))
        predicted = predicted[scored]
    elif len(scored):
        predicted = task.decode(outputs_of(site, predictor, scored))

    if not len(scored):
        names = [score.name for score in task.scores]
        why = "it has no labels" if site.name in site.plan.targets else "it has no validation rows"
        why = "no source has any of its classes" if len(answers.unknown) else why
        return entry | dict.fromkeys(names) | {"undefined": dict.fromkeys(names, why)}
    y = answers.y[scored]
    y[len(answers.scored) :] = -1
    return entry | task.score(y, predicted, _groups(rows, scored))


def _groups(rows: Rows, scored: Index) -> Ints | None:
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
