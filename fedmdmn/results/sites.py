"""A site's entry in `result.json`."""

from dataclasses import dataclass

from fedmdmn.results.record import Interval, Record, Scored


@dataclass(frozen=True)
class Measure:
    """A score that is defined, with what is known of it."""

    value: float
    interval: Interval | None
    trivial: float | None


class RiskBin(Record):
    rows: int
    expected: float
    observed: float
    interval: Interval


class SurvivalPoint(Record):
    time: float
    at_risk: int
    survival: float
    interval: Interval


class SurvivalCurve(Record):
    rows: int
    events: int
    at: list[SurvivalPoint]


class SiteScores(Scored):
    n: int
    scored: int = 0
    intervals: dict[str, Interval | None] = {}
    trivial: dict[str, float | None] = {}
    """The scores of giving every row the same answer."""
    undefined: dict[str, str] = {}
    """Why a score is None."""
    confusion: list[list[int | None]] = []
    """None stands for a count that is withheld."""
    calibration: list[RiskBin] = []
    events: int | None = None
    """The scored rows that had the event, or are of the positive class of two."""
    curves: list[SurvivalCurve] = []

    @property
    def class_rows(self) -> list[int]:
        """The scored rows of each class; empty if any count is withheld."""
        if any(None in row for row in self.confusion):
            return []
        return [sum(count or 0 for count in row) for row in self.confusion]

    def measure(self, name: str) -> Measure | None:
        if (value := self.scores.get(name)) is None:
            return None
        return Measure(value, self.intervals.get(name), self.trivial.get(name))


class Forecast(Record):
    """Of one score, with its 90% range."""

    estimate: float | None
    low: float | None
    high: float | None
    why: str = ""
    """Why any of them is None."""

    @property
    def range(self) -> Interval | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


class ShiftedColumn(Record):
    column: str
    difference: float
    missing: float
    effect: float


class Bound(Record):
    """The two terms of the paper's bound on a target's error that can be estimated."""

    source_error: float | None = None
    distance: float | None = None


class Recalibration(Record):
    slope: float
    offsets: list[float]


class Target(SiteScores):
    scored_rows_were_adapted_to: bool = False
    sits_out: bool = False
    """Whether it has too few patients to take part. It has its predictions, and nothing else."""
    confidence: float | None = None
    predicted_shares: list[float] = []
    forecast: dict[str, Forecast] = {}
    shifted: list[ShiftedColumn] = []
    bound: Bound = Bound()
    labels_used: int = 0
    """By `adapt`."""
    trained: str | None = None
    """What those labels trained, beyond a recalibration."""
    recalibration: Recalibration | None = None
