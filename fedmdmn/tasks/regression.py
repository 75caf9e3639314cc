"""Predicting a number."""

from __future__ import annotations

from collections.abc import Mapping
from math import log, sqrt
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from fedmdmn.errors import Notice
from fedmdmn.moments import mean_and_scale, moments
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.tasks.intervals import Estimate, entry, numbered, size, unscorable
from fedmdmn.tasks.task import Labels, Score, Task, Where
from fedmdmn.values import Floats, Ints, Json

if TYPE_CHECKING:
    from torch import Tensor

_ONE = Annotated[list[float], Field(min_length=1, max_length=1)]


class Regression(Task):
    """The one output is the standardised label, and `predicted` is in the label's own unit."""

    SCORES = (
        Score("mae", "mean absolute error", "MAE", -1, "amount"),
        Score("rmse", "root mean squared error", "RMSE", -1, "amount"),
    )
    SUMS = TypeAdapter(
        Annotated[dict[Literal["count", "mean", "squares"], _ONE], Field(min_length=3)]
    )
    numeric = True
    has_noise = True
    trivial = "predicting the sources' mean"

    @staticmethod
    def labelled(raw: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(raw))

    @staticmethod
    def count(raw: NDArray[Any], where: Where) -> Json:
        return moments(raw[:, None])

    @staticmethod
    def agree(sources: Mapping[str, Json], vectors: bool) -> tuple[Labels, list[Notice]]:
        mean, scale = mean_and_scale(sources.values())
        return Labels(task="regression", mean=float(mean[0]), scale=float(scale[0])), []

    def encode(self, raw: NDArray[Any], where: Where) -> NDArray[Any]:
        return np.asarray((raw - self.labels.mean) / self.labels.scale, dtype=np.float32)

    @staticmethod
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        """Half the squared error."""
        from torch.nn.functional import mse_loss

        if outputs.ndim == 2:
            return mse_loss(outputs[:, 0], y) / 2
        return (outputs[..., 0] - y).square().mean(dim=1) / 2

    def decoded(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].double() * self.labels.scale + self.labels.mean

    def _in_its_unit(self, standardised: NDArray[Any]) -> Floats:
        return standardised.astype(np.float64) * self.labels.scale + self.labels.mean

    def columns(self, predicted: Floats) -> dict[str, list[Any]]:
        return {"prediction": [float(f"{value:.7g}") for value in predicted]}

    def score(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> Json:
        if why := unscorable(predicted):
            return entry({score.name: why for score in self.scores}, {})
        errors, group = predicted - self._in_its_unit(y), numbered(groups, len(y))
        # The usual spreads are those of Laplace's errors, whose tails are longer than normal.
        squared = size(errors**2, group, usual=5)
        ends = squared.interval and (sqrt(squared.interval[0]), sqrt(squared.interval[1]))
        return entry(
            {"mae": size(abs(errors), group, usual=1), "rmse": Estimate(sqrt(squared.value), ends)},
            self.measure(y, np.full(len(y), self.labels.mean)),
        )

    def curve_score(self, outputs: Tensor, y: Tensor) -> float:
        return float((outputs[:, 0] - y).abs().mean() * self.labels.scale)

    @staticmethod
    def error(entry: Json) -> float | None:
        return None if entry["mae"] is None else float(entry["mae"])

    @staticmethod
    def strata(raw: NDArray[Any]) -> Ints:
        return np.asarray(raw > np.median(raw), dtype=np.int64)

    def measure(self, y: NDArray[Any], predicted: Floats) -> dict[str, float]:
        errors = predicted - self._in_its_unit(y)
        return {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt((errors**2).mean()))}

    def misfit(self, outputs: Tensor, y: Tensor, spread: float) -> Tensor:
        return ((outputs[:, 0] - y) / spread).square().sum() / 2 + len(y) * log(spread)

    def imagine(self, outputs: Tensor, spread: float, rng: np.random.Generator) -> NDArray[Any]:
        return rng.normal(outputs[:, 0].numpy(), spread)

    def curvature(self, x: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        return (x.T @ x)[None, :, None]
