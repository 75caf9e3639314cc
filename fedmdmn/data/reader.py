"""What every reader does, and where each step runs.

    server  site_names   which sites there are
    site    read         the site's own rows, as the file has them
    site    blanked      the rows without what too few patients have
    site    mended       the same, with the mends that a site can make alone
    site    summarise    site-level sums, whose size does not depend on the number of rows
    server  agree        one description of the model's inputs, from all the sums
    site    transform    rows to model inputs

A bad file raises `UserError`, naming the file and the row, in `read`, `summarise`, `agree` or
`transform`: all of them run before training starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from fedmdmn.checks import Accepted
from fedmdmn.data.features import Features, Index
from fedmdmn.data.label_faults import without_faults
from fedmdmn.data.splines import Curve
from fedmdmn.errors import Notice, UserError
from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.scenario import Settings
from fedmdmn.tasks import TaskName as Task
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Floats, Ints, Json

MAX_SITES = 1_000
MAX_FEATURES = 262_144
_HARMLESS = 3
"""A few values may lie this many times as far out as a column is clipped."""

Scaling = Literal["shared", "site"]


class DataSpec(Settings):
    """The keys that every `data` block has."""

    TIMED: ClassVar[bool] = False
    """Whether its reader can give the times that survival needs."""

    kind: str
    task: Task = "classification"

    @field_validator("task")
    @classmethod
    def _survival_has_times(cls, task: Task) -> Task:
        if task == "survival" and not cls.TIMED:
            raise ValueError("survival needs a table, with a column for data.time.")
        return task


@dataclass(frozen=True)
class Rows:
    """One site's rows as read. Nothing but `labels` may depend on the labels."""

    x: Any
    """In the reader's own form; only its `summarise` and `transform` look inside."""
    ids: NDArray[Any]
    """What names each row in `predictions.csv`."""
    labels: NDArray[Any] | None
    """Class names (str, "" where missing) or, for regression, floats (NaN where missing).

    For survival, floats (rows, 2): the time, and 1 for an event or 0 for censoring.
    """
    where: Callable[[int], str]
    """Where row i is, for a message: `patients.csv: row 17`."""
    held_out: NDArray[np.bool_] | None = None
    """The data set's own test rows: never trained on, and the ones scored at a target."""
    recording: NDArray[np.int64] | None = None
    """For windows in time order, the recording of each: no split then scatters them."""
    position: NDArray[np.int64] | None = None
    """For new rows whose file mixes sites, each one's place among all the new rows."""
    group: Ints | None = None
    """Rows with one code, such as a patient's visits, stay together in a split or a resample."""
    label_fault: str | None = None
    """Where and why a label could not be read. It stops a source; at a target it is no label."""
    partly_labelled: bool = False
    """Whether a source may have rows with no label, such as windows outside every span."""
    label_codes: Mapping[str, float] = field(default_factory=dict)
    """Where classes are value labels, the code of each, by its folded name."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """For new rows: where and why one could not be read, by its index. It gets no prediction."""
    mends: Sequence[Notice] = ()
    """What `Reader.mended` did."""
    least: int = 1
    """The fewest patients that anything sent of these rows may describe."""
    summed: Mask | None = None
    """Once they are `blanked`: the rows whose sums are sent."""

    def __len__(self) -> int:
        return len(self.ids)

    def readable(self) -> "Rows":
        """These rows, for a caller that cannot pass over one with a fault."""
        if self.faults:
            raise UserError(self.faults[min(self.faults)])
        return self

    @property
    def patients(self) -> Patients:
        return Patients(self.group, self.least)

    def singled_out(self, some: Mask) -> bool:
        """Whether sums would tell of a few patients, if one fit alone changed `some` rows."""
        return self.summed is not None and self.patients.few(some & self.summed)

    def clipped(self, z: Floats, clip: float) -> Floats:
        """Each fit clips at its own points. So a few patients' values are not moved to them."""
        if not self.singled_out(beyond := np.abs(z) > clip) or beyond.all():
            return z.clip(-clip, clip)
        drawn_in = z.clip(z[~beyond].min(), z[~beyond].max())
        return np.where(np.abs(z) > _HARMLESS * clip, drawn_in, z)


@dataclass(frozen=True)
class Summary:
    """What a reader tells the server about one site's inputs."""

    sums: Json
    """Plain JSON, finite numbers only."""
    missing: dict[str, int] = field(default_factory=dict)
    """Missing values by column, for `check`."""
    notices: Sequence[Notice] = ()
    label_codes: Mapping[str, float] = field(default_factory=dict)
    """Those of `Rows.label_codes` whose classes the site counts."""


@dataclass(frozen=True)
class Review:
    """How new rows differ from a run's."""

    notices: Sequence[Notice] = ()
    """Stops and warnings."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Where and why a row can have no prediction, by its index."""
    oddities: Mapping[str, Ints] = field(default_factory=dict)
    """What is odd about some rows that do get one, and their indices."""


class Inputs(Settings):
    """The model's inputs, the same at every site. Stored with a run, for `predict`."""

    modality: Literal["vector", "counts", "image", "signal", "tokens"]
    shape: tuple[int, ...]
    """Of one row: (features,), (3, height, width), (channels, time) or (tokens,)."""
    preprocessing: Json = Field(default_factory=dict)
    """Whatever `transform` needs: column lists, means, categories."""


@dataclass(frozen=True)
class Input:
    """What one input of a vector stands for: `(value - mean) / scale`, in the user's own units."""

    column: str
    category: str | None = None
    """If given, the value is 1 for a row of this category and 0 otherwise."""
    mean: float = 0.0
    scale: float = 1.0
    clip: float = float("inf")
    """The input goes no farther from 0 than this."""
    knee: float | None = None
    """If given, `arcsinh(value / knee)` takes the value's place."""
    missing: tuple[float, ...] = ()
    """Values that stand for none."""
    gaps: bool = False
    """Whether some of the sources' rows lack the column. Its inputs are all 0 for those alone."""
    curve: Curve | None = None
    """If given, the input is this function of the standardised and clipped value."""


SpecT = TypeVar("SpecT", bound=DataSpec)


class Reader(ABC, Generic[SpecT]):
    """One kind of data. A process keeps one reader for all the sites it hosts."""

    Spec: ClassVar[type[DataSpec]]

    def __init__(self, spec: SpecT) -> None:
        self.spec = spec
        self.pretrained: str | None = None
        """The scenario's `model.pretrained`, for readers whose inputs depend on it."""
        self.alone: str | None = None
        """At a real site, its name. A file that names no site is then that site's."""
        self.reads_new_labels = False
        """Whether `read_new` also gives any labels that the rows have, as `adapt` wants."""
        self.thorough = True
        """False in `check`, where a reader of many slow files may open only a sample."""
        self.accepted = Accepted()
        """The mends that `agree` is not to make."""
        self.left_out: Collection[str] = ()
        """In a rehearsal, the columns that `agree` left out for the real targets' sake."""

    @property
    def label_name(self) -> str:
        """What a message calls the label."""
        return "label"

    def timed(self, labels: Labels) -> Labels:
        """The agreed labels, with any horizon that the data block sets."""
        return labels

    @abstractmethod
    def site_names(self) -> list[str]:
        """The sites, in a fixed order, from file names or a site column alone.

        Downloads, where there are any, happen here.
        """

    def generated(self) -> list[str]:
        """The sites whose rows are generated or altered, rather than real."""
        return []

    @abstractmethod
    def read(self, site: str) -> Rows:
        """One site's rows. The same call always gives the same rows in the same order."""

    @abstractmethod
    def read_new(self, path: Path, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        """A new file or folder for `predict`, by site where it names sites. Needs no labels.

        Must work when the training data is no longer there.
        """

    def mended(self, site: str | None, rows: Rows, accepted: Accepted) -> Rows:
        """Rows from `read` or `read_new`, with what is clearly amiss put right."""
        if rows.labels is None:
            return rows
        labels, told = without_faults(rows.labels, rows.where, site, self.label_name, accepted)
        return replace(rows, labels=labels, partly_labelled=True, mends=told) if told else rows

    def review(self, site: str | None, rows: Rows, inputs: Inputs, accepted: Accepted) -> Review:
        """Of one site's rows from `read_new`, or of those that name none."""
        return Review(faults=rows.faults)

    def blanked(self, rows: Rows, among: Mask) -> Rows:
        """The rows without the values that fewer than `rows.least` patients have `among` some.

        Pixels and samples have none that a sum would single out, so by default nothing changes.
        """
        return rows

    def complete(self, rows: Rows, among: Index) -> Index:
        """Of these `blanked` rows, those `among` some from which to learn how to fill gaps."""
        return among

    @abstractmethod
    def summarise(self, site: str, rows: Rows) -> Summary:
        """Sums over a site's rows. At a target, `rows.labels` is None."""

    @abstractmethod
    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        """Settle the inputs from every site's sums, or say which site does not fit."""

    @abstractmethod
    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Features:
        """Preprocess rows. `site` is None, or unknown to the run, for some rows to predict."""

    def scaled_for(self, site: str, rows: Rows, inputs: Inputs) -> Inputs:
        """For a run with `scaling: site`: inputs that scale every row as this site's are."""
        return inputs

    def explain(self, inputs: Inputs, site: str | None) -> list[Input]:
        """What each input stands for, as `transform` makes it at `site`. For vectors."""
        return [Input(f"x{i}") for i in range(inputs.shape[0])]

    def select(self, rows: Rows, index: Index) -> Rows | None:
        """The rows at `index`, which may repeat rows; None if `rows.x` cannot be indexed so."""
        if isinstance(rows.x, Sequence | Mapping) or not hasattr(rows.x, "__getitem__"):
            return None
        each = ("ids", "labels", "held_out", "recording", "position", "group")
        return replace(
            rows,
            x=rows.x[index],
            where=lambda i: rows.where(int(index[i])),
            **{name: value[index] for name in each if (value := getattr(rows, name)) is not None},
        )
