"""What lasts between exchanges, at the server and at a site."""

from collections import UserDict
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Key:
    """Names a tensor at the server, as in `server[DISTANCES]`. Checkpoints store the name."""

    name: str
    framework: bool = False
    """Such a value is kept apart from the method's `state`, where any name is free."""


MODEL = Key("model")
"""The network's values, as one vector."""
DISTANCES = Key("distances", framework=True)
"""(sites, sites), from the survey, which runs when they are first read."""
DISTANCE_ERRORS = Key("distance errors", framework=True)
NOISE_FLOORS = Key("noise floors", framework=True)
SURVEYED = (DISTANCES, DISTANCE_ERRORS, NOISE_FLOORS)
SOURCE_WEIGHTS = Key("source weights", framework=True)
"""Each site's share of the labelled loss, where a method departs from `Plan.shares`."""
LOSSES = Key("losses", framework=True)
"""The sources' loss at even steps, until it has levelled off."""
MATCHING = Key("matching", framework=True)
"""(targets, sites): how hard this round draws each target towards each site, if it does."""


class SiteState(UserDict[str, Tensor]):
    """Assigning keeps a copy on the CPU. Reading gives that tensor, so a change in place lasts."""

    def __setitem__(self, key: str, value: Tensor) -> None:
        self.data[key] = value.detach().to("cpu", copy=True)

    def setdefault(self, key: str, default: Tensor) -> Tensor:
        if key not in self:
            self[key] = default
        return self[key]
