"""What every task gives: how labels are agreed and encoded, a loss, outputs and scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from fedmdmn.errors import Notice, UserError, suggestion
from fedmdmn.names import fold
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.results.run import Result
from fedmdmn.results.sites import SiteScores
from fedmdmn.scenario import Settings
from fedmdmn.tasks import TaskName, task_class
from fedmdmn.values import Floats, Ints, Json

if TYPE_CHECKING:
    from torch import Tensor

Where = Callable[[int], str]
"""Where row i is, for a message."""
Fraction = Annotated[float, Field(ge=0, le=1)]


class Labels(Settings):
    """What the sources' labels settled. It is stored with a model."""

    task: TaskName
    classes: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    mean: float = 0.0
    scale: float = 1.0
    positive: str | None = None
    """Of two classes, the one whose probability is the risk. By default it is the second."""
    threshold: float | None = None
    """The risk from which the positive class is predicted. By default the likelier class is."""
    horizon: float | None = None
    """For survival, the time by which the event's risk is given."""
    competing: bool = False
    """Whether there are events that rule it out. Their hazard is a second output."""
    codes: dict[str, float] = Field(default_factory=dict)
    """Where classes are value labels, the code of each, by its folded name."""
    spellings: dict[str, str] = Field(default_factory=dict)
    """The folded class of each other word that a source has for it."""

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1 + self.competing

    @property
    def decision(self) -> Json:
        """Whichever of `positive`, `threshold` and `horizon` the scenario set."""
        return self.model_dump(include={"positive", "threshold", "horizon"}, exclude_none=True)


@dataclass(frozen=True)
class Score:
    """One measure of a finished model."""

    name: str
    """Its key in a result."""
    words: str
    brief: str
    """For a narrow column."""
    sign: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    form: Literal["percentage", "fraction", "amount", "number"]
    """The first two lie between 0 and 1, an amount is not negative, and a number is anything."""
    always: bool = True
    """Whether any labelled rows define it."""

    @property
    def bounds(self) -> tuple[float, float]:
        return {"amount": (0, np.inf), "number": (-np.inf, np.inf)}.get(self.form, (0, 1))

    def written(self, value: float, digits: int = 1) -> str:
        """For a sentence. `digits` is for a percentage's decimals."""
        if self.form == "percentage":
            return f"{value:.{digits}%}"
        if self.form == "fraction":
            return f"{value:.3f}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Task(ABC):
    """A kind of prediction. An instance has the `Labels` that the sources settled.

    Labels are "raw" as a reader gives them, and `y` once encoded. `outputs` are a model's own,
    and `predicted` is what `decode` makes of them.
    """

    SCORES: ClassVar[tuple[Score, ...]]
    """Every score that the task can have."""
    SUMS: ClassVar[TypeAdapter[Any]]
    """The form of what `count` gives."""
    numeric: ClassVar[bool]
    """Whether raw labels are numbers, with NaN for none. Otherwise they are names, with ""."""
    trivial: ClassVar[str]
    """The trivial predictor, in words that follow "always"."""
    effect: ClassVar[str | None] = None
    """What the exponential of a linear model's coefficient is, if anything."""
    has_intercept: ClassVar[bool] = True
    """Whether adding a constant to a site's outputs changes the loss."""
    has_noise: ClassVar[bool] = False
    """Whether a linear model must estimate the labels' spread, and cannot take it as 1."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    @property
    def scores(self) -> tuple[Score, ...]:
        """Those that these labels have. The first leads."""
        return self.SCORES

    def scores_in(self, entry: SiteScores) -> list[Score]:
        """Those that a site's entry has. A stored result may lack some."""
        return [score for score in self.scores if score.name in entry.scores]

    @staticmethod
    @abstractmethod
    def labelled(raw: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows have a label."""

    @staticmethod
    @abstractmethod
    def count(raw: NDArray[Any], where: Where) -> Json:
        """The sums of a source's labels."""

    @staticmethod
    @abstractmethod
    def agree(sources: Mapping[str, Json], vectors: bool) -> tuple[Labels, list[Notice]]:
        """Join the sources' sums. `vectors` says whether their rows are vectors."""

    def unknown(self, raw: NDArray[Any]) -> NDArray[np.bool_]:
        """Which labels the model cannot predict, such as a class that no source has."""
        return np.zeros(len(raw), bool)

    @abstractmethod
    def encode(self, raw: NDArray[Any], where: Where) -> NDArray[Any]:
        """Labels as the loss takes them. A row that has none gets any value."""

    @staticmethod
    @abstractmethod
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        """The mean over rows, from outputs (rows, width); or one a site, with sites leading."""

    def given(self, tensors: Mapping[str, Tensor]) -> Task:
        """The task as it decodes the outputs of a finished model, which has these tensors."""
        return self

    def decoded(self, outputs: Tensor) -> Tensor:
        """Outputs in the user's own terms, in double precision. An exported model ends with it."""
        return outputs[:, 0].double()

    def decode(self, outputs: Tensor) -> Floats:
        return self.decoded(outputs).numpy()

    @abstractmethod
    def columns(self, predicted: Floats) -> dict[str, list[Any]]:
        """The columns of `predictions.csv` that follow the site and the id."""

    @abstractmethod
    def score(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> Json:
        """Each score, their `intervals`, the `trivial` ones, and why any is `undefined`.

        Rows that share a code in `groups` are not taken as independent. What describes too few
        `patients` is withheld.
        """

    def intervals(
        self, y: NDArray[Any], predicted: Floats, groups: Ints | None, patients: Patients = UNGATED
    ) -> dict[str, tuple[float, float]]:
        """95%, for those of `foreseen` that have one."""
        found = self.score(y, predicted, groups, patients)["intervals"]
        return {name: (ends[0], ends[1]) for name, ends in found.items() if ends}

    def withheld(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, str]:
        """The scores that would describe too few patients, or give a small count away, and why."""
        return {}

    def shared(self, y: NDArray[Any], predicted: Floats, patients: Patients) -> dict[str, float]:
        """The scores of `measure` that are defined, and may leave the site."""
        hidden = self.withheld(y, predicted, patients)
        found = self.measure(y, predicted).items()
        return {name: value for name, value in found if np.isfinite(value) and name not in hidden}

    @abstractmethod
    def curve_score(self, outputs: Tensor, y: Tensor) -> float | None:
        """The score that the learning curve shows, if these rows define it."""

    @staticmethod
    @abstractmethod
    def error(entry: Json) -> float | None:
        """One figure from a site's scores, of which lower is better and 0 is perfect."""

    @staticmethod
    @abstractmethod
    def strata(raw: NDArray[Any]) -> Ints:
        """Number the kinds of outcome, of which another site could have other shares."""

    @property
    def foreseen(self) -> tuple[Score, ...]:
        """What a forecast is made for."""
        return self.scores

    @abstractmethod
    def measure(self, y: NDArray[Any], predicted: Floats) -> dict[str, float]:
        """Each of `foreseen`, quickly and with no interval. NaN where one is not defined."""

    @abstractmethod
    def misfit(self, outputs: Tensor, y: Tensor, spread: float) -> Tensor:
        """The summed negative log-likelihood, if labels scatter about the outputs by `spread`.

        That is a temperature or a standard deviation, and 1 in the task's `loss`.
        """

    def misfits(self, outputs: Tensor, y: Tensor, spreads: list[float]) -> list[float]:
        return [float(self.misfit(outputs, y, spread)) for spread in spreads]

    @abstractmethod
    def imagine(self, outputs: Tensor, spread: float, rng: np.random.Generator) -> NDArray[Any]:
        """Draw labels from that likelihood."""

    @abstractmethod
    def curvature(self, x: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        """The Hessian of `misfit` at a spread of 1, in `w`, where `outputs = x @ w.T`.

        Its shape is (outputs, inputs, outputs, inputs).
        """

    def to_usual(self, outputs: Tensor) -> Tensor:
        """What to add to each row's outputs, so that outcomes are as common as at the sources."""
        return outputs.new_zeros(outputs.shape[1])

    def label_free(self, outputs: Tensor) -> Json:
        """What a target may say of its predictions."""
        return {}

    def check(self, details: Json) -> None:
        """Raise `ValueError` unless `score` could give these keys besides its scores."""
        if details:
            raise ValueError(f"{min(details)} is not declared")


def task_of(labels: Labels) -> Task:
    return task_class(labels.task)(labels)


def task_in(result: Result) -> Task:
    """A run's task, as far as its result tells: enough to speak of its scores."""
    known = result.model_dump(include={"task", "classes", "positive", "threshold", "horizon"})
    return task_of(Labels(**known))


def with_decision(labels: Labels, positive: str | None, threshold: float | None) -> Labels:
    """Add a scenario's `positive` and `threshold`, which only two classes can have."""
    if positive is None and threshold is None:
        return labels
    if len(labels.classes) != 2:
        key = "positive" if threshold is None else "threshold"
        has = f"{len(labels.classes):,} classes" if labels.classes else f"the task {labels.task}"
        raise UserError(f"{key}: it needs two classes, and this data has {has}. Remove the key.")
    if positive is not None:
        named = [name for name in labels.classes if fold(name) == fold(positive)]
        codes = {f"{labels.codes.get(fold(name), np.nan):.15g}": name for name in labels.classes}
        if not (named := named or [name for code, name in codes.items() if code == positive]):
            mend = suggestion(positive, labels.classes, "Classes")
            raise UserError(f'positive: no class named "{positive}". {mend}')
        positive = named[0]
    return labels.model_copy(update={"positive": positive, "threshold": threshold})
