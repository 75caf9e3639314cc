"""Predicting how soon an event comes, when some rows' follow-up ends before it does."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, TypeAdapter
from torch import Tensor

from fedmdmn.errors import NothingToLearn, Notice, listing
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.scenario import Settings
from fedmdmn.tasks import cox, follow_up
from fedmdmn.tasks.intervals import entry, numbered, unscorable
from fedmdmn.tasks.risks import FEWEST_IN_A_BIN
from fedmdmn.tasks.task import Fraction, Labels, Score, Task, Where
from fedmdmn.values import Floats, Ints, Json


class _Point(Settings):
    time: PositiveFloat
    at_risk: int = Field(ge=follow_up.FEWEST_AT_RISK)
    survival: Fraction
    interval: tuple[Fraction, Fraction]


class _Curve(Settings):
    rows: int = Field(ge=FEWEST_IN_A_BIN)
    events: NonNegativeInt
    at: list[_Point] = Field(max_length=follow_up.MOST_TIMES)


_EVENTS: TypeAdapter[int | None] = TypeAdapter(NonNegativeInt | None)
_CURVES: TypeAdapter[list[_Curve]] = TypeAdapter(
    Annotated[list[_Curve], Field(max_length=follow_up.MOST_CURVES)]
)


class Survival(Task):
    """A label is a time and then 1 for an event or 0 for censoring, so labels are (rows, 2).

    The one output, which is also `predicted`, is the log of a relative hazard.
    """

    SCORES = (Score("c_index", "C-index", "C-index", 1, "fraction", always=False),)
    SUMS = TypeAdapter(
        Annotated[dict[Literal["censored", "events"], NonNegativeInt], Field(min_length=2)]
    )
    numeric = True
    effect = "hazard_ratio"
    has_intercept = False
    trivial = "giving every row the same risk"

    @staticmethod
    def labelled(raw: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(raw).any(axis=1))

    @staticmethod
    def count(raw: NDArray[Any], where: Where) -> Json:
        events = int(raw[:, 1].sum())
        return {"censored": len(raw) - events, "events": events}

    @staticmethod
    def agree(sources: Mapping[str, Json], vectors: bool) -> tuple[Labels, list[Notice]]:
        """`shares` are of the censored rows and of the events."""
        counts = np.sum([(own["censored"], own["events"]) for own in sources.values()], axis=0)
        if not counts[1]:
            raise NothingToLearn(
                "data.label: no source row has the event. Write it as 1 or yes, or name its value "
                "in data.event."
            )
        labels = Labels(task="survival", shares=tuple((counts / counts.sum()).tolist()))
        if not (without := [site for site, own in sources.items() if not own["events"]]):
            return labels, []
        message = (
            f"No row has the event at {listing(without)}, so the model learns nothing there. "
            "Check how the event is written."
        )
        return labels, [Notice(None, "no-events", message)]

    def encode(self, raw: NDArray[Any], where: Where) -> NDArray[Any]:
        return np.asarray(np.nan_to_num(raw), np.float32)

    @staticmethod
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        """Cox's, with the batch as the risk set."""
        return cox.misfit(outputs[..., 0].float(), y) / outputs.shape[-2]

    def columns(self, predicted: Floats) -> dict[str, list[Any]]:
        return {"prediction": predicted.round(6).tolist()}

    def score(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> Json:
        if why := unscorable(predicted):
            return entry({"c_index": why}, {}) | {"events": 0, "curves": []}
        if hidden := self.withheld(y, predicted, patients):
            return entry(hidden, {}) | {"events": None, "curves": []}
        event = y[:, 1] > 0
        rows = predicted, y[:, 0], event, numbered(groups, len(y))
        details: Json = {"events": None, "curves": []}
        if not patients.few(~event):
            details = {"events": int(event.sum()), "curves": follow_up.curves(*rows, patients)}
        return entry({"c_index": follow_up.c_index(*rows)}, {"c_index": 0.5}) | details

    def withheld(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, str]:
        return {"c_index": patients.withheld("had the event")} if patients.few(y[:, 1] > 0) else {}

    def curve_score(self, outputs: Tensor, y: Tensor) -> float | None:
        value = self.measure(y.numpy(), self.decode(outputs))["c_index"]
        return None if np.isnan(value) else value

    @staticmethod
    def error(entry: Json) -> float | None:
        return None if entry["c_index"] is None else float(1 - entry["c_index"])

    @staticmethod
    def strata(raw: NDArray[Any]) -> Ints:
        return np.asarray(raw[:, 1] > 0, dtype=np.int64)

    def measure(self, y: NDArray[Any], predicted: Floats) -> dict[str, float]:
        return {"c_index": follow_up.plain_c_index(predicted, y[:, 0], y[:, 1] > 0)}

    def misfit(self, outputs: Tensor, y: Tensor, spread: float) -> Tensor:
        return cox.misfit(outputs[:, 0] / spread, y)

    def imagine(self, outputs: Tensor, spread: float, rng: np.random.Generator) -> NDArray[Any]:
        """Times in the right order, followed until the sources' share of rows has had the event."""
        log_time = -outputs[:, 0].numpy() / spread - rng.gumbel(size=len(outputs))
        time = log_time.argsort().argsort()
        end = max(1, round(self.labels.shares[1] * len(time)))
        return np.stack([time.clip(max=end), time < end], axis=1).astype(np.float32)

    def curvature(self, x: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        return cox.hessian(x, outputs[:, 0], y)[None, :, None]

    def check(self, details: Json) -> None:
        _EVENTS.validate_python(details.get("events", -1), strict=True)
        _CURVES.validate_python(details.get("curves"))
        super().check({key: details[key] for key in details.keys() - {"events", "curves"}})
