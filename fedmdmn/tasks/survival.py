"""Predicting how soon an event comes, when some rows' follow-up ends before it does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, TypeAdapter
from torch import Tensor

from fedmdmn.errors import NothingToLearn, Notice, listing
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.scenario import Settings
from fedmdmn.tasks import cox, follow_up, incidence, timed_risks
from fedmdmn.tasks.class_scores import BINS, OF_TWO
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
    """A label is a time and then 1 for the event, -1 for a competing one or 0 for censoring.

    Each of those causes has an output, the log of a relative hazard. `predicted` is the first or,
    once the task is `given` a baseline, (rows, 2): that, and the risk by the horizon.
    """

    SCORES = (
        Score("c_index", "C-index", "C-index", 1, "fraction", always=False),
        *(replace(score, always=False) for score in OF_TWO if score.name in timed_risks.NAMES),
    )
    SUMS = TypeAdapter(
        Annotated[
            dict[Literal["censored", "events", "competing"], NonNegativeInt], Field(min_length=2)
        ]
    )
    numeric = True
    effect = "hazard_ratio"
    has_intercept = False
    trivial = "giving every row the same risk"

    def __init__(self, labels: Labels, baseline: Tensor | None = None) -> None:
        super().__init__(labels)
        self.baseline = baseline

    def given(self, tensors: Mapping[str, Tensor]) -> "Survival":
        return Survival(self.labels, tensors.get(incidence.BASELINE))

    @property
    def scores(self) -> tuple[Score, ...]:
        return self.SCORES if self.labels.horizon else self.foreseen

    @property
    def foreseen(self) -> tuple[Score, ...]:
        return self.SCORES[:1]

    @staticmethod
    def labelled(raw: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(raw).any(axis=1))

    @staticmethod
    def count(raw: NDArray[Any], where: Where) -> Json:
        competing, censored, events = np.bincount(raw[:, 1].astype(int) + 1, minlength=3).tolist()
        counts = {"censored": censored, "events": events}
        return counts | {"competing": competing} if competing else counts

    @staticmethod
    def agree(sources: Mapping[str, Json], vectors: bool) -> tuple[Labels, list[Notice]]:
        """`shares` are of the rows without the event and with it."""
        rows, events = np.sum([(sum(own.values()), own["events"]) for own in sources.values()], 0)
        counts, competing = (
            np.array([rows - events, events]),
            any("competing" in own for own in sources.values()),
        )
        if not counts[1]:
            raise NothingToLearn(
                "data.label: no source row has the event. Write it as 1 or yes, or name its value "
                "in data.event."
            )
        labels = Labels(
            task="survival", shares=tuple((counts / counts.sum()).tolist()), competing=competing
        )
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
        return _misfit(outputs.float(), y) / outputs.shape[-2]

    def decoded(self, outputs: Tensor) -> Tensor:
        if self.baseline is None:
            return super().decoded(outputs)
        risk = incidence.risk(outputs, self.baseline.to(outputs.device))
        return torch.stack([super().decoded(outputs), risk], dim=1)

    def columns(self, predicted: Floats) -> dict[str, list[Any]]:
        names = ["prediction", "risk"][: 2 if self.labels.horizon else 1]
        return dict(zip(names, predicted.reshape(-1, len(names)).round(6).T.tolist(), strict=True))

    def score(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> Json:
        if why := unscorable(predicted):
            return entry({s.name: why for s in self.scores}, {}) | {"events": 0, "curves": []}
        if hidden := self.withheld(y, predicted, patients):
            return entry(hidden, {}) | {"events": None, "curves": []}
        event, group, order = y[:, 1] > 0, numbered(groups, len(y)), log_hazards(predicted)
        found = {"c_index": follow_up.c_index(order, y[:, 0], event, group)}
        details: Json = {"events": None, "curves": []}
        if (horizon := self.labels.horizon) and predicted.ndim == 2:
            risk = predicted[:, 1]
            if why := too_few_by(y, horizon, patients):
                found |= dict.fromkeys(timed_risks.NAMES, why)
            else:
                found |= timed_risks.sizes(y, risk, horizon, group)
                if (bins := timed_risks.binned(y, risk, horizon, group, patients)) is not None:
                    details["calibration"] = timed_risks.calibration(y, risk, horizon, group, bins)
                    order = bins.astype(float)  # so that a curve is of whole bins
        if not patients.few(~event):
            curves = follow_up.curves(order, y[:, 0], event, group, patients)
            details |= {"events": int(event.sum()), "curves": curves}
        return entry(found, {"c_index": 0.5}) | details

    def withheld(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, str]:
        hidden = self.scores if patients.few(y[:, 1] > 0) else ()
        return {score.name: patients.withheld("had the event") for score in hidden}

    def curve_score(self, outputs: Tensor, y: Tensor) -> float | None:
        value = self.measure(y.numpy(), self.decode(outputs))["c_index"]
        return None if np.isnan(value) else value

    @staticmethod
    def error(entry: Json) -> float | None:
        return None if entry["c_index"] is None else float(1 - entry["c_index"])

    @staticmethod
    def strata(raw: NDArray[Any]) -> Ints:
        return np.asarray((raw[:, 1] > 0) + 2 * (raw[:, 1] < 0), dtype=np.int64)

    def measure(self, y: NDArray[Any], predicted: Floats) -> dict[str, float]:
        return {"c_index": follow_up.plain_c_index(log_hazards(predicted), y[:, 0], y[:, 1] > 0)}

    def misfit(self, outputs: Tensor, y: Tensor, spread: float) -> Tensor:
        return _misfit(outputs / spread, y)

    def imagine(self, outputs: Tensor, spread: float, rng: np.random.Generator) -> NDArray[Any]:
        """Times in the right order, followed until the sources' share of rows has had the event."""
        log_time = -outputs[:, 0].numpy() / spread - rng.gumbel(size=len(outputs))
        time = log_time.argsort().argsort()
        end = max(1, round(self.labels.shares[1] * len(time)))
        return np.stack([time.clip(max=end), time < end], axis=1).astype(np.float32)

    def curvature(self, x: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        blocks = [cox.hessian(x, own, labels) for own, labels in _by_cause(outputs, y)]
        whole: Tensor = torch.block_diag(*blocks)
        return whole.view(len(blocks), x.shape[1], len(blocks), x.shape[1])

    def check(self, details: Json) -> None:
        _EVENTS.validate_python(details.get("events", -1), strict=True)
        _CURVES.validate_python(details.get("curves"))
        BINS.validate_python(details.get("calibration", []))
        declared = {"events", "curves", "calibration"}
        super().check({key: details[key] for key in details.keys() - declared})


def log_hazards(predicted: Floats) -> Floats:
    return predicted if predicted.ndim == 1 else predicted[:, 0]


def too_few_by(y: NDArray[Any], horizon: float, patients: Patients) -> str | None:
    """Why the incidence by the horizon is withheld, if it would give a small count away."""
    early = incidence.struck_by(y, horizon)
    if any(map(patients.few, (early, ~early, (y[:, 1] > 0) & ~early))):
        return patients.withheld("had the event before the horizon, or after it")
    return None


def _by_cause(outputs: Tensor, y: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each cause's log hazards, and labels in which the other cause is censoring."""
    return [
        (own, torch.stack([y[..., 0], (y[..., 1] == cause).to(y.dtype)], dim=-1))
        for own, cause in zip(outputs.unbind(-1), incidence.CAUSES, strict=False)
    ]


def _misfit(outputs: Tensor, y: Tensor) -> Tensor:
    return torch.stack([cox.misfit(*each) for each in _by_cause(outputs, y)]).sum(dim=0)
