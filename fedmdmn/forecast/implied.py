"""The scores that a site's rows would get if a model's own probabilities were true there."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import softmax
from torch import Tensor

from fedmdmn.seeds import thinned
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats

SPREADS: list[float] = np.geomspace(1 / 32, 32, 81).tolist()
"""The temperatures, or standard deviations of a label, among which calibration chooses."""
DRAWS, FEW_DRAWS, _PAIRED_DRAWS = 120, 24, 6
"""A target's range rests on the spread of its draws, which a few leave 15% off. A rehearsal's
chance is measured on its labels, and so a few do."""


class Implied(BaseModel):
    """One score, over imagined labels."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    mean: float
    deviation: float = Field(ge=0)
    """What chance alone gives, with this many rows."""
    usual: float
    """The mean, if the site's outcomes are as common as the sources'."""


@dataclass(frozen=True)
class Belief:
    """What labels to expect, row by row."""

    outputs: Tensor
    noise: float

    @classmethod
    def calibrated(cls, task: Task, outputs: Tensor, spread: float) -> "Belief":
        """`spread` is a standard deviation if the task has one, and otherwise a temperature."""
        outputs = outputs.double()
        return cls(outputs, spread) if task.has_noise else cls(outputs / spread, 1.0)

    def of(self, index: np.ndarray) -> "Belief":
        return Belief(self.outputs[index], self.noise)


def misfits(task: Task, outputs: Tensor, y: Tensor) -> list[float]:
    """A source's part in calibration: its validation misfit at each of `SPREADS`."""
    return task.misfits(outputs.double(), y, SPREADS)


def spread_from(summed: Floats, doubt: float) -> float:
    """The posterior mean on a log scale, where the prior is normal about 0 with this `doubt`."""
    logs = np.log(SPREADS)
    return float(np.exp(softmax(-summed - (logs / doubt) ** 2 / 2) @ logs))


def _imagined(task: Task, belief: Belief, predicted: Floats, draws: int) -> dict[str, Floats]:
    """Each score in each draw. Every call uses the same random numbers."""
    rng = np.random.default_rng(0)
    labels = (task.imagine(belief.outputs, belief.noise, rng) for _ in range(draws))
    scores = [task.measure(y, predicted) for y in labels]
    return {name: np.array([draw[name] for draw in scores]) for name in scores[0]}


def implied(
    task: Task, belief: Belief, predicted: Floats, draws: int = DRAWS
) -> dict[str, Implied]:
    """Score `predicted` against labels drawn from `belief`. An undefined score is left out."""
    some = thinned(len(predicted))
    belief, fewer, found = belief.of(some), (len(some) / len(predicted)) ** 0.5, {}
    own = usual = _imagined(task, belief, predicted[some], draws)
    if (offsets := task.to_usual(belief.outputs)).any():
        moved = Belief(belief.outputs + offsets, belief.noise)
        usual = _imagined(task, moved, predicted[some], _PAIRED_DRAWS)
    for score in task.foreseen:
        values, others = own[score.name], usual[score.name]
        changes, values = others - values[: len(others)], values[np.isfinite(values)]
        if len(values) > 1:
            change = changes[np.isfinite(changes)].mean() if np.isfinite(changes).any() else 0
            found[score.name] = Implied(
                mean=values.mean(),
                deviation=values.std(ddof=1) * fewer,
                usual=np.clip(values.mean() + change, *score.bounds),
            )
    return found
