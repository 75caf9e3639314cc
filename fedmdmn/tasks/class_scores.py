"""How predicted classes are scored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, TypeAdapter

from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.privacy.tables import confusion
from fedmdmn.scenario import Settings
from fedmdmn.tasks import risks
from fedmdmn.tasks.intervals import Estimate, entry, mean_of, numbered, share, unscorable
from fedmdmn.tasks.task import Fraction, Score, Task
from fedmdmn.values import Floats, Ints, Json

if TYPE_CHECKING:
    from torch import Tensor

_CONFUSION = TypeAdapter(list[list[NonNegativeInt | None]])
_EVENTS: TypeAdapter[int | None] = TypeAdapter(NonNegativeInt | None)

ACCURACY = Score("accuracy", "accuracy", "accuracy", 1, "percentage")
BALANCED = Score(
    "balanced_accuracy", "balanced accuracy", "balanced accuracy", 1, "percentage", always=False
)
AUC = Score("auc", "AUC", "AUC", 1, "fraction", always=False)
OF_MANY = (ACCURACY, BALANCED, AUC)
OF_TWO = (
    AUC,
    Score("brier", "Brier score", "Brier", -1, "fraction"),
    Score("calibration_slope", "calibration slope", "calibration slope", 0, "number", False),
    Score("observed_expected", "observed / expected", "observed / expected", 0, "amount", False),
    ACCURACY,
    BALANCED,
    Score("sensitivity", "sensitivity", "sensitivity", 1, "percentage", always=False),
    Score("specificity", "specificity", "specificity", 1, "percentage", always=False),
)
PREVALENCE = Score("prevalence", "prevalence", "prevalence", 0, "percentage")
"""The share of the positive class."""
_NO_RISK = 1e-12
_OF_CELLS = ("balanced_accuracy", "sensitivity", "specificity")
"""With the accuracy and the classes' totals, each gives every cell of a table of two classes."""


class _Bin(Settings):
    rows: int = Field(ge=risks.FEWEST_IN_A_BIN)
    expected: Fraction
    observed: Fraction
    interval: tuple[Fraction, Fraction]


BINS: TypeAdapter[list[_Bin]] = TypeAdapter(
    Annotated[list[_Bin], Field(max_length=risks.MOST_BINS)]
)


class ClassScores(Task):
    """The half of `Classification` that scores probabilities, of shape (rows, classes)."""

    SCORES = OF_TWO

    @property
    def scores(self) -> tuple[Score, ...]:
        return OF_TWO if self._two else OF_MANY

    @property
    def _two(self) -> bool:
        return len(self.labels.classes) == 2

    @property
    def positive(self) -> int:
        """The number of the class whose probability is the risk, where there are two."""
        return self.labels.classes.index(self.labels.positive) if self.labels.positive else 1

    def named(self, predicted: NDArray[Any]) -> Ints:
        """The number of the class that is predicted for each row."""
        if self.labels.threshold is None:
            return np.asarray(predicted.argmax(axis=1))
        reached = predicted[:, self.positive] >= self.labels.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    @property
    def foreseen(self) -> tuple[Score, ...]:
        return (*self.scores, PREVALENCE) if self._two else self.scores

    def score(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> Json:
        """Balanced accuracy and AUC, which is one against the rest, are means over classes present.

        The confusion matrix has a row for each true class. A row whose `y` is -1 has a class that
        the model lacks: accuracy counts it as wrong, and the other scores leave it out.
        """
        count = len(self.labels.classes)
        if why := unscorable(predicted):
            nothing = entry({score.name: why for score in self.scores}, {})
            return nothing | {"confusion": [[0] * count for _ in range(count)]}
        accuracy, known = share(self.named(predicted) == y, numbered(groups, len(y))), y >= 0
        y, predicted, groups = y[known], predicted[known], None if groups is None else groups[known]
        patients = patients.of(known)
        hidden, rare = self.withheld(y, predicted, patients), self._has_rare(y, patients)
        named, present, group = self.named(predicted), np.unique(y), numbered(groups, len(y))
        right, commonest = named == y, int(np.argmax(self.labels.shares))
        found: dict[str, Estimate | str] = {"accuracy": accuracy}
        if len(present) > 1:
            aucs = [risks.auc(predicted[:, c], y == c, group) for c in self._ranked(present)]
            # A row that is taken for another class spoils two AUCs, so they rise and fall together.
            found["auc"] = mean_of(aucs, least=1.6 if len(aucs) > 1 else 1)
            found["balanced_accuracy"] = mean_of(share(right, group, y == c) for c in present)
        else:
            found["auc"] = found["balanced_accuracy"] = self._all_alike(y)
        details: Json = {"confusion": confusion(y, named, count, patients)}
        trivial = self._right(y, np.full(len(y), commonest)) | {"auc": 0.5}
        trivial["accuracy"] *= float(known.mean())
        if self._two:
            risk, event = predicted[:, self.positive], y == self.positive
            found |= self._calibration(y, predicted, group) | {
                name: share(right, group, among) if among.any() else self._all_alike(y)
                for name, among in (("sensitivity", event), ("specificity", ~event))
            }
            trivial |= _sizes(np.full(len(y), self.labels.shares[self.positive]), event)
            bins = [] if rare else risks.calibration_bins(risk, event, group, patients)
            details |= {"calibration": bins, "events": None if rare else int(event.sum())}
        if patients.few(y == commonest) or (rare and self._two):  # those are counts of a class
            trivial = {"auc": 0.5}
        found |= hidden
        return entry({score.name: found[score.name] for score in self.scores}, trivial) | details

    def intervals(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> dict[str, tuple[float, float]]:
        found = super().intervals(y, predicted, groups, patients)
        if self._two and not self._has_rare(y, patients):
            ends = share(y == self.positive, numbered(groups, len(y))).interval
            found |= {PREVALENCE.name: ends} if ends else {}
        return found

    def _has_rare(self, y: Ints, patients: Patients) -> bool:
        holders = patients.holders(y, y >= 0, len(self.labels.classes))
        return bool(((holders > 0) & (holders < patients.least)).any())

    def withheld(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, str]:
        if self._has_rare(y, patients):
            whole = {"accuracy", "brier"}
            rest = (score.name for score in self.foreseen if score.name not in whole)
            return dict.fromkeys(rest, patients.withheld("are of one of the classes"))
        if self._two and confusion(y, self.named(predicted), 2, patients)[0][0] is None:
            return dict.fromkeys(
                _OF_CELLS, patients.withheld("are in a cell of the confusion matrix")
            )
        return {}

    def shared(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, float]:
        """A forecast needs every rehearsal, so a small cell counts here as half of the least."""
        found = super().shared(y, predicted, patients)
        if not (self._two and "auc" in found) or "sensitivity" in found:
            return found
        wrong, recalls = self.named(predicted) != y, []
        for own in (y == self.positive, y != self.positive):
            rows, missed = own.sum(), (own & wrong).sum()
            half = patients.least / 2 * rows / patients.count(own)
            missed = half if patients.few(own & wrong) else missed
            recalls.append(float((half if patients.few(own & ~wrong) else rows - missed) / rows))
        return found | dict(zip(_OF_CELLS, (sum(recalls) / 2, *recalls), strict=True))

    def _calibration(self, y: Ints, predicted: Floats, group: Ints) -> dict[str, Estimate | str]:
        risk, event = predicted[:, self.positive], y == self.positive
        return {
            "brier": share((risk - event) ** 2, group),
            "calibration_slope": risks.calibration_slope(self._log_odds(predicted), event, group)
            if 0 < event.mean() < 1
            else self._all_alike(y),
            "observed_expected": share(event, group).over(float(risk.mean()))
            if risk.mean() > _NO_RISK
            else "every predicted risk is 0.",
        }

    def _all_alike(self, y: Ints) -> str:
        return f'it needs two classes, and every scored row is "{self.labels.classes[y[0]]}".'

    def _ranked(self, present: Ints) -> list[int]:
        """The classes whose AUCs are averaged. Two classes have the same one."""
        return [] if len(present) < 2 else [self.positive] if self._two else present.tolist()

    def _log_odds(self, predicted: Floats) -> Floats:
        return risks.log_odds(predicted[:, self.positive], predicted[:, 1 - self.positive])

    def _right(self, y: Ints, named: Ints) -> dict[str, float]:
        """The scores that need only each row's predicted class."""
        rows = np.bincount(y, minlength=len(self.labels.classes))
        recalls = np.bincount(y, named == y, len(rows)) / np.where(rows, rows, np.nan)
        balanced = np.nanmean(recalls) if np.count_nonzero(rows) > 1 else np.nan
        found = {"accuracy": np.mean(named == y), "balanced_accuracy": balanced}
        if self._two:
            found["sensitivity"] = recalls[self.positive]
            found["specificity"] = recalls[1 - self.positive]
        return {name: float(value) for name, value in found.items()}

    def measure(self, y: NDArray[Any], predicted: Floats) -> dict[str, float]:
        aucs = [risks.plain_auc(predicted[:, c], y == c) for c in self._ranked(np.unique(y))]
        found = self._right(y, self.named(predicted))
        found["auc"] = float(np.mean(aucs)) if aucs else np.nan
        if self._two:
            event = y == self.positive
            line = risks.recalibration(self._log_odds(predicted), event)
            found |= _sizes(predicted[:, self.positive], event)
            found["calibration_slope"] = line[0] if line else np.nan
            found["prevalence"] = float(event.mean())
        return found

    @staticmethod
    def error(entry: Json) -> float | None:
        return None if entry["accuracy"] is None else float(1 - entry["accuracy"])

    def label_free(self, outputs: Tensor) -> Json:
        predicted = outputs.softmax(dim=1).numpy()
        confidence = predicted.max(axis=1)
        shares = np.bincount(self.named(predicted), minlength=outputs.shape[1]) / len(predicted)
        return {
            "confidence": round(float(confidence.mean()), 4),
            "predicted_shares": [round(share, 4) for share in shares.tolist()],
        }

    def check(self, details: Json) -> None:
        count, confusion = len(self.labels.classes), details.get("confusion", [])
        if [len(row) for row in _CONFUSION.validate_python(confusion)] != [count] * count:
            raise ValueError(f"its confusion matrix is not {count} by {count}")
        BINS.validate_python(details.get("calibration", []))
        _EVENTS.validate_python(details.get("events"), strict=True)
        declared = ("confusion", "calibration", "events") if self._two else ("confusion",)
        super().check({key: value for key, value in details.items() if key not in declared})


def _sizes(risk: Floats, event: risks.Events) -> dict[str, float]:
    expected = float(risk.mean())
    return {
        "brier": float(np.mean((risk - event) ** 2)),
        "observed_expected": float(event.mean()) / expected if expected > _NO_RISK else np.nan,
    }
