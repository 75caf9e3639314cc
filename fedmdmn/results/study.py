"""`study.json`. docs/reference.md says what each key means."""

from typing import Literal

from fedmdmn.results.batch import BatchSummary
from fedmdmn.results.record import Interval, Record
from fedmdmn.results.sites import Bound

Verdict = Literal["helpful", "unclear", "harmful"]
EffectKey = Literal["effect", "brier_effect", "shapley"]


class Estimate(Record):
    mean: float
    interval: Interval | None
    values: list[float | None] = []
    """By seed."""


class Effect(Estimate):
    """A gain, tested against zero."""

    p: float | None = None
    smallest_visible: float | None = None


Matrix = dict[str, dict[str, Estimate | None]]
"""By source, then by target."""


class StudiedSource(Record):
    effect: Effect | None
    verdict: Verdict | None
    brier_effect: Effect | None = None
    brier_verdict: Verdict | None = None
    shapley: Effect | None
    signals: dict[str, float | None]

    def judged(self, key: EffectKey) -> tuple[Effect | None, Verdict | None]:
        return {
            "effect": (self.effect, self.verdict),
            "brier_effect": (self.brier_effect, self.brier_verdict),
            "shapley": (self.shapley, None),
        }[key]


class Agreement(Record):
    """How well a signal picked out harm."""

    spearman: float | None
    auc: float | None
    auc_planted: float | None

    @property
    def measures(self) -> tuple[float | None, ...]:
        return self.spearman, self.auc, self.auc_planted


class NearestStep(Record):
    added: str
    score: Estimate | None


class DosePoint(Record):
    """One of `strength` and `sources` is given."""

    strength: float = 0
    sources: int = 0
    score: Estimate | None
    harm: Estimate | None = None

    @property
    def dose(self) -> float:
        return self.sources if "sources" in self.model_fields_set else self.strength


class Fault(Record):
    site: str
    kind: str


class DoseCurves(Fault):
    points: list[DosePoint]
    """Those of the study's own method, by strength."""
    curves: dict[str, dict[str, list[DosePoint]]] = {}
    """By what varies, then by method."""


class ShiftedScore(Record):
    score: Estimate | None
    gain: Estimate | None
    """Over the study's own method, on the same seeds and rows."""


class ShiftPoint(Record):
    factor: float
    rows: float | None
    event_share: float | None
    """Like `rows`, it is of those that were scored, and a mean over seeds."""
    scores: dict[str, dict[str, ShiftedScore]]
    """By score, then by method."""


class StudiedTarget(Record):
    labelled: bool
    score: Estimate | None
    bound: Bound
    sources: dict[str, StudiedSource]
    agreement: dict[str, Agreement]
    nearest: list[NearestStep] | None
    dose: list[DoseCurves] | None
    label_shift: list[ShiftPoint] | None = None

    def effects(self, key: EffectKey) -> dict[str, Effect]:
        """Those that were measured, by source."""
        return {site: found for site, own in self.sources.items() if (found := own.judged(key)[0])}


class Correlation(Record):
    """With the distance between sites."""

    spearman: float
    p: float
    sites: int


class RaisedWarning(Record):
    site: str | None
    kind: str
    message: str
    seeds: int
    """In how many of the runs that give the signals."""


class Study(BatchSummary):
    method: str
    signal_method: str
    sources: list[str]
    harm: list[Fault]
    family: int | None = None
    """How many effects the intervals hold for together. None if they are of the seeds alone."""
    targets: dict[str, StudiedTarget]
    transfer: Matrix | None
    distances: dict[str, dict[str, float | None]] = {}
    correlations: dict[str, Correlation | None] = {}
    warnings: list[RaisedWarning]
    signal_runs: int | None = None
