"""`result.json`, of a run and of `adapt`. docs/reference.md says what each key means."""

from typing import Literal

from fedmdmn.errors import Notice
from fedmdmn.results.record import BySite, Interval, Record, Scored, Summary
from fedmdmn.results.sites import SiteScores, Target
from fedmdmn.results.validation import Validation

Changes = dict[str, dict[str, list[float]]]
"""By target and then by score, how it changes as each part of the rows is left out."""
Use = Literal["target rows", "target labels"]


class RehearsalScores(Scored):
    site: str
    method: str
    variant: str
    lopsided: bool
    n: int
    implied: dict[str, float]
    ranges: dict[str, Interval]
    """The 90% that chance alone gives."""
    in_forecast: bool
    in_choice: bool


class Chosen(Record):
    method: str
    variant: str
    why: str


class Member(Record):
    """One of the models whose predictions a site's model averages."""

    member: str
    view: str
    weight: float


class Fallback(Record):
    """How much of its adaptation a target kept, and the figures that decided it."""

    kept: float
    agreement: float
    coherence: float
    forced: float | None = None


class Spent(Record):
    """What guarded the sites' replies. `epsilon` is what the run spent."""

    min_count: int
    epsilon: float | None
    delta: float | None
    masks: bool


class Traffic(Record):
    """The bytes of a method's own exchanges: from all the sites, and to them."""

    up: int
    down: int


class RoundPoint(Record):
    """The model as it stood after a round. `scores` are by target, and then by name."""

    round: int
    bytes: int
    scores: dict[str, dict[str, float | None]]


class LabelsPoint(Record):
    """The finished model, once each target has taught it with so many labels."""

    labels: int
    scores: dict[str, dict[str, float | None]]


class Origin(Record):
    run: str
    site: str


class Result(Summary):
    """What a run and an adaptation both have."""

    method: str
    adapted: Origin | None = None
    task: Literal["classification", "regression", "survival"]
    classes: list[str]
    positive: str | None = None
    threshold: float | None = None
    horizon: float | None = None
    outcome: str | None = None
    """What is predicted, in the words of the data. An earlier release's result lacks it."""
    generated: list[str]
    """The sites whose rows are generated or altered."""
    targets: dict[str, Target]
    chosen: Chosen | None = None
    blend: dict[str, list[Member]] = {}
    rehearsals: list[RehearsalScores] = []
    warnings: list[Notice]

    @property
    def event(self) -> str:
        """The outcome whose risk is predicted, for a sentence."""
        return self.outcome or self.positive or self.classes[1]


class RunResult(Result):
    """Its other keys are what the method recorded."""

    reference: str | None
    uses: list[Use] = []
    seed: int
    rounds: int
    sites: list[str]
    sources: dict[str, SiteScores]
    every_row: bool = False
    """Whether the sources were scored on rows that they taught, with none held back."""
    matching_weights: dict[str, BySite]
    """Empty, like the next three, if the run did not measure the distances."""
    distances: dict[str, BySite]
    distance_errors: dict[str, BySite] = {}
    noise_floors: dict[str, BySite] = {}
    trained_weights: dict[str, BySite] = {}
    trained_by: Literal["labels", "matching"] = "labels"
    source_weights: BySite
    label_conflict: BySite | None = None
    adaptation: dict[str, Fallback] = {}
    own_models: list[str] = []
    sent: dict[str, dict[str, int]]
    traffic: Traffic | None = None
    exchanges: int | None = None
    privacy: Spent | None = None
    devices: list[str]
    precision: str
    stacked: bool = False
    seconds: dict[str, float] = {}
    jackknife: Changes = {}
    """This and the next three are of a comparison's run."""
    unseen: dict[str, Target] = {}
    """The targets that were absent from training."""
    round_curve: list[RoundPoint] = []
    label_curve: list[LabelsPoint] = []
    validation: Validation | None = None


class AdaptedResult(Result):
    adapted: Origin


class FitScores(Record):
    """All that a study keeps of most of its fits."""

    run: str
    targets: dict[str, Target] = {}
    jackknife: Changes = {}
    untrained: str = ""
    """Why its sources have nothing to teach."""
