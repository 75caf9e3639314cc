"""A site's scores for a validation, each with an analytic standard error.

An error comes from what each independent group of rows adds to the score, to first order. For an
AUC that is DeLong's.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedmdmn.forecast.validation.pooling import Scale
from fedmdmn.privacy.counts import Mask
from fedmdmn.tasks import cox, follow_up, risks
from fedmdmn.tasks.class_scores import ClassScores
from fedmdmn.tasks.incidence import outcomes_by, struck_by
from fedmdmn.tasks.intervals import Estimate, Z, mean_of, numbered, share
from fedmdmn.tasks.survival import log_hazards
from fedmdmn.tasks.task import Task
from fedmdmn.tasks.timed_risks import NAMES, TOO_SHORT
from fedmdmn.values import Floats, Ints

_MOST_STEPS = 50


@dataclass(frozen=True)
class Measure:
    value: float
    error: float
    """Its standard error."""
    bound: float | None = None
    """At 0 or 1 there is no error to measure, and this is the far end of an exact interval."""

    def on(self, scale: Scale) -> tuple[float, float] | None:
        """The value and its error on a scale with no bounds."""
        if self.error > 0 and (scale.name == "plain" or 0 < self.value != (scale.name == "logit")):
            return scale.to(self.value), self.error * scale.slope(self.value)
        if self.bound is None:
            return None
        # As with none of n events: half an event stands in, whose exact interval ends at 3.7.
        centre = scale.to(self.value + (self.bound - self.value) * 0.5 / 3.7)
        return centre, abs(scale.to(self.bound) - centre) / Z


Measures = dict[str, Measure | str]
"""By score. A string says why it is not defined."""


def _error(influence: Floats) -> float:
    count = len(influence)
    return sqrt(influence @ influence * count / (count - 1)) if count > 1 else 0.0


def _mean(values: Floats, group: Ints) -> Measure:
    value = float(values.mean())
    return Measure(value, _error(np.bincount(group, values - value) / len(values)))


def _share(found: Estimate | str) -> Measure | str:
    if isinstance(found, str):
        return found
    assert found.influence is not None and found.interval
    far = max(found.interval, key=lambda end: abs(end - found.value))
    return Measure(found.value, _error(found.influence), far if found.value in (0, 1) else None)


def _auc(risk: Floats, event: Mask, group: Ints) -> Estimate:
    """With each class's part of the influence made unbiased, less what `_error` then adds."""
    found, struck = risks.auc(risk, event, group), np.bincount(group, event) > 0
    assert found.influence is not None
    alike = np.where(struck, struck.sum(), (~struck).sum())
    factor = alike / np.maximum(alike - 1, 1) * (1 - 1 / len(struck))
    return Estimate(found.value, found.interval, found.influence * np.sqrt(factor))


def _of_sizes(risk: Floats, outcome: Floats, group: Ints) -> Measures:
    """`outcome` is 0 or 1, or stands for that where follow-up was cut short."""
    brier, expected = _mean(outcome * (1 - 2 * risk) + risk**2, group), float(risk.sum())
    if not expected:
        return {"brier": brier, "observed_expected": "every predicted risk is 0."}
    ratio = round(float(outcome.sum()), 9) / expected
    error = _error(np.bincount(group, outcome - ratio * risk) / expected)
    bound = None if ratio else 3.7 / expected
    return {"brier": brier, "observed_expected": Measure(ratio, error, bound)}


def _of_two(task: ClassScores, y: Ints, predicted: Floats, group: Ints) -> Measures:
    risk, event = predicted[:, task.positive], y == task.positive
    found = _of_sizes(risk, event.astype(float), group)
    if event.all() or not event.any():
        return found | dict.fromkeys(("auc", "calibration_slope"), "all outcomes are the same.")
    odds = risks.log_odds(risk, predicted[:, 1 - task.positive])
    slope: Estimate | Measure | str = risks.calibration_slope(odds, event, group)
    if isinstance(slope, Estimate):
        slope = Measure(slope.value, (slope.interval[1] - slope.value) / Z if slope.interval else 0)
    return found | {"auc": _share(_auc(risk, event, group)), "calibration_slope": slope}


def _of_many(task: ClassScores, y: Ints, predicted: Floats, group: Ints) -> Measures:
    right, present = task.named(predicted) == y, np.unique(y)
    found: Measures = {"accuracy": _share(share(right, group))}
    if len(present) < 2:
        return found | dict.fromkeys(("balanced_accuracy", "auc"), "all outcomes are the same.")
    parts = {
        "balanced_accuracy": [share(right, group, y == c) for c in present],
        "auc": [_auc(predicted[:, c], y == c, group) for c in present if c >= 0],
    }
    for name, each in parts.items():
        mean, influence = mean_of(each), np.mean([np.asarray(e.influence) for e in each], axis=0)
        found[name] = _share(Estimate(mean.value, mean.interval, influence))
    return found


def _of_quantities(observed: Floats, predicted: Floats, group: Ints) -> Measures:
    errors, centred = observed - predicted, predicted - predicted.mean()
    square = _mean(errors**2, group)
    root = sqrt(square.value)
    found: Measures = {
        "mae": _mean(np.abs(errors), group),
        "rmse": Measure(root, square.error / (2 * root) if root else 0),
        "mean_error": _mean(errors, group),
        "calibration_slope": "every prediction is the same.",
    }
    if np.ptp(predicted):
        slope = float(centred @ observed / (centred @ centred))
        left = observed - observed.mean() - slope * centred
        influence = np.bincount(group, centred * left) / (centred @ centred)
        found["calibration_slope"] = Measure(slope, _error(influence))
    return found


def _cox_slope(log_hazard: Floats, y: NDArray[Any], group: Ints) -> Measure | str:
    """Of a Cox model whose one column is the prediction. A group's rows count as one."""
    x, labels = (
        torch.from_numpy(log_hazard - log_hazard.mean()),
        torch.from_numpy(y).double().clamp(min=0),
    )
    slope = torch.zeros((), dtype=torch.float64)
    for _ in range(_MOST_STEPS):
        information = float(cox.hessian(x[:, None], slope * x, labels))
        if not information > 1e-6 * float(x.var()):
            break
        moved = slope.clone().requires_grad_()
        step = torch.autograd.grad(cox.misfit(moved * x, labels), moved)[0] / information
        slope = slope - step.clamp(-1 / x.std(), 1 / x.std())
        if abs(step) * x.std() < 1e-7:
            return Measure(float(slope), sqrt(len(group) / (group.max() + 1) / information))
    return "the events are too few, or the predictions are all the same."


def _of_times(y: NDArray[Any], predicted: Floats, group: Ints) -> Measures:
    return {
        "c_index": _share(follow_up.c_index(predicted, y[:, 0], y[:, 1] > 0, group)),
        "calibration_slope": _cox_slope(predicted, y, group),
    }


@dataclass(frozen=True)
class Sample:
    """Some of a site's labelled rows, with their predictions."""

    task: Task
    y: NDArray[Any]
    predicted: Floats
    groups: Ints | None

    def __getitem__(self, rows: Mask) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.task, self.y[rows], self.predicted[rows], groups)

    @property
    def group(self) -> Ints:
        return numbered(self.groups, len(self.y))

    @property
    def events(self) -> Mask | None:
        """Which rows had the event, if the task has one."""
        task = self.task
        if isinstance(task, ClassScores):
            return self.y == task.positive if len(task.labels.classes) == 2 else None
        return self.y[:, 1] > 0 if task.labels.task == "survival" else None

    @property
    def kinds(self) -> list[Mask]:
        """The outcomes that its figures count."""
        if (events := self.events) is None:
            return []
        if not (horizon := self.task.labels.horizon):
            return [events]
        return [early := struck_by(self.y, horizon), events & ~early]

    def paired(self) -> tuple[Floats, Floats] | None:
        """Each row's prediction and outcome, if calibrated ones have the same mean."""
        task, labels = self.task, self.task.labels
        if labels.task == "regression":
            return self.predicted, self.y.astype(float) * labels.scale + labels.mean
        if isinstance(task, ClassScores) and (events := self.events) is not None:
            return self.predicted[:, task.positive], events.astype(float)
        if labels.horizon and (outcomes := outcomes_by(self.y, labels.horizon)) is not None:
            return self.predicted[:, 1], outcomes
        return None

    def measures(self) -> Measures:
        task, rows = self.task, (self.y, self.predicted, self.group)
        if isinstance(task, ClassScores):
            return _of_many(task, *rows) if self.events is None else _of_two(task, *rows)
        paired = self.paired()
        if task.labels.task == "survival":
            sizes = _of_sizes(*paired, self.group) if paired else dict.fromkeys(NAMES, TOO_SHORT)
            return _of_times(self.y, log_hazards(self.predicted), self.group) | sizes
        assert paired
        return _of_quantities(paired[1], paired[0], self.group)
