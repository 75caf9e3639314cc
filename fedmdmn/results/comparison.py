"""`comparison.json`. docs/reference.md says what each key means."""

from typing import Any, Literal

from pydantic import Field

from fedmdmn.results.batch import BatchSummary
from fedmdmn.results.record import Interval, Record, Scored


class Difference(Record):
    """From a baseline."""

    difference: float | None
    interval: Interval | None


class Contrast(Difference):
    """Over all targets."""

    worse: int | None
    """At how many."""


class Cell(Difference, Scored):
    """One method at one target. Its `scores` are those of calibration."""

    mean: float | None
    spread: float | None
    by_seed: list[float | None] = Field(alias="scores")
    chosen: dict[str, Any] = {}
    """The point of the grid."""
    runs: list[str] = []


class Standing(Contrast, Scored):
    """One method over all targets. Its `scores` are those of calibration."""

    method: str = ""
    variant: dict[str, Any] = {}
    reference: str | None = None
    unguarded: bool = False
    """Whether its check on adapting was turned off."""
    seconds: float | None = None
    bytes: float | None = None
    chose: dict[str, int] = {}
    mean: float | None
    spread: float | None
    rank: float | None
    against_linear: Contrast | None = None
    targets: dict[str, Cell]


class Comparison(BatchSummary):
    baseline: str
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
