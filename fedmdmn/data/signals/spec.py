"""The keys of a `data` block that names recordings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from fedmdmn.data.reader import DataSpec, Scaling
from fedmdmn.scenario import Name

Rate = Annotated[float, Field(gt=0, le=1e6)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
Band = tuple[NonNegativeFloat, NonNegativeFloat]
Edges = tuple[NonNegativeFloat | None, NonNegativeFloat | None]
Kind = Literal["raw", "band-power", "amplitude"]
RHYTHMS: dict[Band, str] = {
    (1, 4): "delta",
    (4, 8): "theta",
    (8, 13): "alpha",
    (13, 30): "beta",
    (30, 45): "gamma",
}


class WindowSpec(DataSpec):
    """How recordings become rows. Times are in seconds, and frequencies in Hz."""

    task: Literal["classification"] = "classification"
    rate: Rate | None = None
    channels: tuple[Name, ...] | None = Field(None, min_length=1)
    filter: Edges = (None, None)
    window: Seconds = 2.0
    step: Seconds | None = None
    features: Kind = "raw"
    bands: tuple[Band, ...] = Field(tuple(RHYTHMS), min_length=1)
    scaling: Scaling = "shared"
    split: Literal["recording", "time"] = "recording"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, pairs in (("filter", [self.filter]), ("bands", self.bands)):
            for low, high in pairs:
                if high is not None and (low or 0) >= high:
                    raise ValueError(f"{key} has [{low}, {high}]; put the lower frequency first.")
        if self.channels and len({c.casefold() for c in self.channels}) < len(self.channels):
            raise ValueError("channels names a channel twice; name each once.")
        return self

    def length(self, rate: float) -> int:
        """A window's samples."""
        return round(self.window * rate)
