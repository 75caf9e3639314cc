"""The forms of the replies that every run asks for. The server trusts none of them."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from fedmdmn.data.labels import Warnings
from fedmdmn.data.reader import Summary
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.values import Json

Share = Annotated[float, Field(ge=0, le=1)]
MOST_PARTS = 30


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Description(Reply):
    """The reply to `describe`."""

    site: str
    rows: int = Field(ge=1, lt=2**53)
    training: int = Field(ge=1, lt=2**53)
    labelled: int = Field(ge=0)
    labels: Json | None
    """Class counts or label sums, from a source only."""
    summary: Summary
    least: PositiveInt = 1
    """The site's `min_count`, which its own settings may have raised."""
    sits_out: bool = False
    """Whether it has too few patients. It then tells only about how many are `labelled`."""


class Ready(Reply):
    """The reply to `prepare`."""

    device: Literal["cpu", "cuda"]
    warnings: Warnings = {}


class Receipt(Reply):
    """The reply to `save`: checksums of the site's data, and of the state that it kept."""

    data: int
    answers: int | None = None
    """None in a checkpoint of format 1."""
    state: str = Field(max_length=32)


class Restored(Reply):
    """The reply to `restore`."""

    found: bool


class Jackknife(Reply):
    """The reply to `jackknife`: by score, its change as each part of the rows is left out."""

    changes: dict[str, Annotated[list[float], Field(max_length=MOST_PARTS)]] = {}


class _Predicted(Reply):
    """What a target predicts, where there are classes. It needs no labels."""

    confidence: Share | None = None
    predicted_shares: list[Share] | None = None

    @model_validator(mode="after")
    def _a_target_has_a_share_for_each_class(self, info: ValidationInfo) -> Self:
        plan, site = info.context or (None, None)
        if plan and site in plan.targets and plan.labels.classes:
            count = len(plan.labels.classes)
            if self.confidence is None or len(self.predicted_shares or ()) != count:
                raise ValueError(f"a target sends its confidence and {count} shares")
        return self


class Validation(_Predicted):
    """The reply to `validate`: a source's loss and score, or what a target predicts."""

    loss: float | None = None
    score: float | None = None


class Scores(_Predicted):
    """The reply to `score`: a site's entry in `result.json`."""

    model_config = ConfigDict(extra="allow")
    """Its other keys are the task's: the scores themselves, and any details."""

    n: PositiveInt
    scored: NonNegativeInt
    scored_rows_were_adapted_to: bool = False
    intervals: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)] | None] = {}
    trivial: dict[str, float | None] = {}
    undefined: dict[str, str]

    def is_withheld(self, score: str) -> bool:
        return self.undefined[score].startswith(WITHHELD)

    @model_validator(mode="after")
    def _every_score_is_given_or_explained(self, info: ValidationInfo) -> Self:
        plan, site = info.context or (None, None)
        assert plan is not None
        if (site in plan.targets) != ("scored_rows_were_adapted_to" in self.model_fields_set):
            raise ValueError("a target, and no source, says which rows it scored")
        details = dict(self.model_extra or {})
        for score in plan.task.scores:
            name, (low, high) = score.name, score.bounds
            if (value := details.get(name)) is None:
                unexplained = name not in details or name not in self.undefined
                if unexplained or (self.scored and score.always and not self.is_withheld(name)):
                    raise ValueError(f"{name} is missing")
            elif not (isinstance(value, int | float) and low <= value <= high):
                raise ValueError(f"{name} is not a number from {low} to {high}")
            elif name not in self.intervals or name not in self.trivial:
                raise ValueError(f"{name} lacks its interval or its trivial score")
            del details[name]
        if self.scored or details:
            plan.task.check(details)
        return self
