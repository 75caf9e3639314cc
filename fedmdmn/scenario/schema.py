"""Every key of a scenario. A `None` is filled in to suit the data once the sites describe it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fedmdmn.scenario.settings import Name, Settings
from fedmdmn.scenario.validation import ValidationSettings

_ONE_OR_MANY = BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)
Names = Annotated[tuple[Name, ...], _ONE_OR_MANY]


class ModelSettings(Settings):
    """The network that every method trains."""

    encoder: str | None = None
    width: int | None = Field(default=None, ge=1, le=4096)
    dropout: float | None = Field(default=None, ge=0, lt=1)
    view: Literal["plain", "tamed"] | None = None
    batch_norm: bool = False
    pretrained: str | None = None
    freeze: Literal["none", "all"] | Annotated[int, Field(ge=0)] = "all"
    arguments: dict[str, Any] = Field(default_factory=dict)


class TrainSettings(Settings):
    """A site's local steps and the server's step, the same for every method."""

    fewest_rounds: int | None = Field(default=None, ge=1)
    """Where the scenario gives no `rounds`, and training goes on until it has converged."""
    local_steps: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=2)
    optimiser: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: float | None = Field(default=None, gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float | None = Field(default=None, ge=0)
    clip: float | None = Field(default=5.0, gt=0)
    server_optimiser: Literal["average", "momentum", "adam"] = "average"
    server_rate: float | None = Field(default=None, gt=0)
    server_momentum: float | None = Field(default=None, ge=0, lt=1)
    augment: bool = True
    weighting: Literal["rows", "equal"] = "rows"
    validation: float = Field(default=0.1, ge=0, le=0.5)
    holdout: float = Field(default=0.0, ge=0, le=0.9)
    precision: Literal["float32", "bfloat16"] = "float32"
    stacked: bool | None = None
    """Whether a worker steps its sources together. By default it does, in the tamed view."""


class Participation(Settings):
    """Which sources take part in a round, and how fully. Targets always do."""

    fraction: float = Field(default=1.0, gt=0, le=1)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    stragglers: float = Field(default=0.0, ge=0, le=1)

    @property
    def full(self) -> bool:
        return self.fraction == 1 and not self.dropout


class Harm(Settings):
    """A fault planted at one source. A study also plants `label-shift` at its targets."""

    site: Name
    kind: Literal[
        "label-noise",
        "swap-classes",
        "shift-classes",
        "class-skew",
        "label-shift",
        "feature-noise",
        "unit-mix-up",
        "unrelated",
    ]
    strength: float = Field(default=1.0, ge=0, le=1)
    classes: Names = ()
    column: Name | None = None
    factor: float = 10.0


class EngineSettings(Settings):
    """Where the sites run. Nothing here changes the model."""

    workers: int | None = Field(default=None, ge=1)
    address: str | None = None
    timeout: float = Field(default=3600.0, gt=0, le=1e7)
    checkpoint_seconds: float | None = Field(default=None, ge=0)


class Privacy(Settings):
    """What the sites let out."""

    min_count: int = Field(default=5, ge=1)
    """The fewest patients that anything sent may describe. 1 turns the gate off."""
    epsilon: float | None = Field(default=None, gt=0)
    delta: float = Field(default=1e-5, gt=0, lt=1)
    masks: bool | None = None
    """None is on in a deployment, and off in a simulation."""


class Scenario(Settings):
    """A whole run. The reader validates `data`, and each method its block of `options`."""

    data: dict[str, Any]
    targets: Names = ()
    sites: Names = ()
    exclude: Names = ()
    method: str = "auto"
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    positive: Name | None = None
    threshold: float | None = Field(default=None, gt=0, lt=1)
    forecast: bool | None = None
    validation: ValidationSettings | None = None
    rounds: int | None = Field(default=None, ge=1)
    preset: Literal["standard", "few-exchanges"] = "standard"
    seed: int = Field(default=0, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    participation: Participation = Participation()
    allow: Annotated[tuple[Literal["row-features", "pooled-rows"], ...], _ONE_OR_MANY] = ()
    privacy: Privacy = Privacy()
    accept: Names = ()
    embedding: bool = False
    harm: tuple[Harm, ...] = ()
    engine: EngineSettings = EngineSettings()
