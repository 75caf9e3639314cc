"""`validation.json`. docs/reference.md says what each key means. Every interval is 95%."""

from typing import Literal

from fedmdmn.errors import Notice
from fedmdmn.results.record import Interval, Record, Scored, Summary


class RiskBin(Record):
    """Rows of like prediction: their mean prediction, and their mean outcome."""

    rows: int
    expected: float
    observed: float


class Performance(Scored):
    """At a site that was left out, or in one of its subgroups."""

    n: int | None
    """None if there are too few patients to say."""
    events: int | None = None
    intervals: dict[str, Interval] = {}
    scaled: dict[str, tuple[float, float]] = {}
    """Each score and its standard error, on the scale on which it is pooled."""
    undefined: dict[str, str] = {}


class SitePerformance(Performance):
    calibration: list[RiskBin] = []
    subgroups: dict[str, dict[str, Performance]] = {}
    """By column and then by level."""
    chosen: str | None = None
    """What `auto` chose without this site."""


class Pooled(Record):
    """One score over the sites. `tau` is on the `scale`, and the rest in the score's own terms."""

    estimate: float | None
    low: float | None
    high: float | None
    tau: float | None
    i2: float | None
    prediction: Interval | None
    """Where the true score at a new site like these will lie. It needs three sites."""
    sites: int
    scale: Literal["logit", "log", "plain"]

    @property
    def interval(self) -> Interval | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


class Subgroup(Record):
    n: int
    events: int | None
    pooled: dict[str, Pooled]


class NetBenefit(Record):
    """True positives for each patient, less false ones weighed by the odds of the threshold."""

    threshold: float
    model: float
    treat_all: float


class Validation(Summary):
    method: str
    trained: bool
    """False for a published equation, from which no site needs leaving out."""
    task: Literal["classification", "regression", "survival"]
    classes: list[str]
    outcome: str
    """In words."""
    sites: dict[str, SitePerformance]
    pooled: dict[str, Pooled]
    calibration: list[RiskBin]
    decision_curve: list[NetBenefit]
    subgroups: dict[str, dict[str, Subgroup]]
    generated: list[str]
    warnings: list[Notice]
