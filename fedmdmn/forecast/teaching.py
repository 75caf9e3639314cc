"""A few of a site's labels train its model. Cross-validation keeps what is said of it honest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fedmdmn.data.features import Features, Index
from fedmdmn.forecast.implied import Belief
from fedmdmn.forecast.labelled import Sample
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.models.predictor import BlendPredictor, Predictor, Tensors
from fedmdmn.results.sites import Recalibration
from fedmdmn.seeds import thinned
from fedmdmn.tasks.incidence import BASELINE, relevelled
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats

FOLDS = 4
REACHES = (0.5, 1.5, 4.5)
"""How far new weights may be expected to move an output. Cross-validation chooses."""
CLEAR_GAIN = 5.0
"""In log-likelihood: odds of 150 to 1, since the best of several reaches is taken."""


def _folds(sample: Sample) -> Iterator[tuple[Index, Index]]:
    """Positions to train on, and to test. Rows are dealt by label, to spread each class."""
    order = np.argsort(sample.y.reshape(len(sample.y), -1)[:, -1], kind="stable")
    for start in range(min(FOLDS, len(order))):
        yield np.delete(order, np.s_[start::FOLDS]), order[start::FOLDS]


def own_means(blend: BlendPredictor, features: Features, sample: Sample) -> tuple[Tensors, Tensor]:
    """A blend's tensors, given the labels, and its outputs at every row.

    A labelled row's outputs are those of a blend that was not given its label.
    """
    tensors = blend.taught(features, sample.index, sample.y)
    outputs = blend.replaced(tensors).outputs(features, np.arange(len(features)))
    for seen, unseen in _folds(sample):
        without = blend.replaced(blend.taught(features, sample.index[seen], sample.y[seen]))
        outputs[sample.index[unseen]] = without.outputs(features, sample.index[unseen])
    return blend.tensors() | tensors, outputs


@dataclass(frozen=True)
class Refit:
    """What labels make of a model that finds no means of its own."""

    tensors: Tensors
    recalibration: Recalibration
    belief: Belief
    """Once recalibrated."""
    has_new_weights: bool


def refit(
    task: Task,
    predictor: Predictor,
    features: Features,
    sample: Sample,
    record: TrackRecord,
    self_trained: bool,
) -> Refit:
    """Recalibrate a model, and give it a new last layer if that is better still."""
    # No rehearsal tells how much too sure self-training left a model.
    prior = replace(record.prior(), slope=1) if self_trained else record.prior()
    before = predictor.outputs(features, np.arange(len(features)))
    belief = Belief.calibrated(task, before, record.spread)
    change = sample.recalibration(task, belief, prior)
    slope = change.slope / (1 if task.has_noise else record.spread)
    predictor = predictor.replaced(predictor.recalibrated(slope, change.offsets))
    weights = _last_layer(task, predictor, features, sample, belief.noise)
    tensors = predictor.tensors() | weights
    if horizon := task.labels.horizon:
        old, new = before[sample.index], predictor.replaced(weights).outputs(features, sample.index)
        tensors[BASELINE] = relevelled(tensors[BASELINE], sample.y, old, new, horizon)
    found = Recalibration(slope=slope, offsets=change.offsets.tolist())
    return Refit(tensors, found, change.of(belief), bool(weights))


def _last_layer(
    task: Task, predictor: Predictor, features: Features, sample: Sample, noise: float
) -> Tensors:
    """New weights for the last layer, if they clearly do better on labels that they did not see."""
    centre = predictor.last_inputs(features, thinned(len(features))).double().mean(dim=0)
    x = predictor.last_inputs(features, sample.index).double() - centre
    size = float(x.square().sum(dim=1).mean().sqrt().clamp(min=1e-9))
    outputs, y = predictor.outputs(features, sample.index).double(), torch.from_numpy(sample.y)
    # Rows of one group are counted as one.
    weight = sample.independent / len(sample.index)

    def change(reach: float, rows: Index) -> Tensor:
        belief = Belief(outputs[rows], noise)
        return _most_probable(task, belief, x[rows] * reach / size, y[rows], weight) * reach / size

    def gain(reach: float) -> float:
        moved = outputs.clone()
        for seen, unseen in _folds(sample):
            moved[unseen] += x[unseen] @ change(reach, seen).T
        return weight * float(task.misfit(outputs, y, noise) - task.misfit(moved, y, noise))

    gains = {reach: gain(reach) for reach in REACHES if len(y) >= FOLDS}
    if max(gains.values(), default=0) < CLEAR_GAIN:
        return {}
    weights = change(max(gains, key=gains.__getitem__), np.arange(len(y)))
    own, layer = predictor.tensors(), predictor.last_layer
    moves = {f"{layer}.weight": weights, f"{layer}.bias": -weights @ centre}
    return {name: own[name] + move.float() for name, move in moves.items()}


def _most_probable(task: Task, belief: Belief, x: Tensor, y: Tensor, weight: float) -> Tensor:
    """Weights (outputs, inputs) that add to the outputs, under a standard normal prior."""
    shape = belief.outputs.shape[1], x.shape[1]

    def penalised(values: Floats) -> tuple[float, Floats]:
        weights = torch.tensor(values, requires_grad=True)
        misfit = task.misfit(belief.outputs + x @ weights.view(shape).T, y, belief.noise)
        total = weight * misfit + weights.square().sum() / 2
        return float(total.detach()), torch.autograd.grad(total, weights)[0].numpy()

    found = minimize(penalised, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", tol=1e-6)
    return torch.tensor(found.x).view(shape)
