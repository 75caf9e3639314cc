"""`comparison.json`. docs/reference.md says what each key means."""

from typing import Any, Literal

from pydantic import Field

from fedmdmn.results.batch import BatchSummary
from fedmdmn.results.record import Interval, Record, Scored
from fedmdmn.results.run import Use


class Difference(Record):
    """From a baseline."""

    difference: float | None
    interval: Interval | None


class Contrast(Difference):
    """Over all targets."""

    worse: int | None
    """At how many."""


class OracleChoice(Record):
    """A reference: the score, had the targets' labels chosen the point of the grid."""

    mean: float | None
    chosen: dict[str, Any] = {}


class CurvePoint(Record):
    """It has `round` and `bytes`, or else `labels`."""

    round: int = 0
    bytes: float = 0
    labels: int = 0
    mean: float | None
    spread: float | None


class Cell(Difference, Scored):
    """One method at one target. Its `scores` are those of calibration."""

    mean: float | None
    spread: float | None
    by_seed: list[float | None] = Field(alias="scores")
    chosen: dict[str, Any] = {}
    """The point of the grid."""
    oracle: OracleChoice | None = None
    runs: list[str] = []


class Standing(Contrast, Scored):
    """One method over all targets. Its `scores` are those of calibration."""

    method: str = ""
    variant: dict[str, Any] = {}
    reference: str | None = None
    uses: list[Use] = []
    unguarded: bool = False
    """Whether its check on adapting was turned off."""
    seconds: float | None = None
    bytes: float | None = None
    """The next two together. An earlier release has this alone: all that the sites sent."""
    bytes_up: float | None = None
    bytes_down: float | None = None
    chose: dict[str, int] = {}
    mean: float | None
    spread: float | None
    rank: float | None
    against_linear: Contrast | None = None
    oracle: OracleChoice | None = None
    round_curve: list[CurvePoint] = []
    label_curve: list[CurvePoint] = []
    targets: dict[str, Cell]


class Comparison(BatchSummary):
    baseline: str
    setting: Literal["adaptation", "generalisation"] = "adaptation"
    targets: list[str]
    paired_by: Literal["target", "seed"]
    grid: dict[str, list[Any]]
    resampled: bool = False
    """Whether intervals allow for the targets' rows."""
    select: str | None
    methods: dict[str, Standing]


def counted_targets(methods: dict[str, Standing]) -> list[str]:
    """Those at which some method's score is defined."""
    rows = [standing.targets for standing in methods.values()]
    return [target for target in rows[0] if any(row[target].mean is not None for row in rows)]
