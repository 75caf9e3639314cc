"""The forms of the replies that a forecast asks for."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationInfo, model_validator

from fedmdmn.diagnostics.shift import MOST_COLUMNS
from fedmdmn.forecast.implied import Implied
from fedmdmn.forecast.recalibration import Miscalibration
from fedmdmn.protocol.replies import Reply


class Truth(Reply):
    """What the labels of a source that posed as a target say. An undefined score is left out."""

    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """95%, from the labels themselves. A stored run may have none."""
    by_row: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """If the rows come in groups, the intervals that they would have if they did not."""
    miscalibration: Miscalibration


class Expectation(Reply):
    """The reply to `imply`."""

    n: PositiveInt
    implied: dict[str, Implied]
    truth: Truth | None = None

    @model_validator(mode="after")
    def _its_scores_are_the_tasks(self, info: ValidationInfo) -> Self:
        if not info.context:
            return self
        bounds = {score.name: score.bounds for score in info.context[0].task.foreseen}
        values = [*(self.truth.scores.items() if self.truth else ())]
        values += [(name, v) for name, i in self.implied.items() for v in (i.mean, i.usual)]
        for name, value in values:
            if name not in bounds or not bounds[name][0] <= value <= bounds[name][1]:
                raise ValueError(f"{name} is no score of the task, or is out of its range")
        return self


class Effects(Reply):
    """The reply to `effects`."""

    effects: list[NonNegativeFloat] = Field(max_length=MOST_COLUMNS)
