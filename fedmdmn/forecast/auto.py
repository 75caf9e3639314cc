"""`auto` trains nothing itself. It names candidates, among which rehearsals choose."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from fedmdmn.core.traits import Traits
from fedmdmn.scenario import Scenario, Settings


class AutoOptions(Settings):
    candidates: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Simplest first."""
    rescale: bool = True
    """Whether to try the other `data.scaling`."""


@dataclass(frozen=True)
class Candidate:
    """A method, and what it changes of the scenario."""

    method: str
    scaling: str | None = None
    one_intercept: bool = False

    @property
    def words(self) -> str:
        scaled = {"site": "each site scaled by itself", "shared": "one scaling for all sites"}
        changes = ["one intercept"] * self.one_intercept
        changes += [scaled[self.scaling]] if self.scaling else []
        return self.method + f" with {' and '.join(changes)}" * bool(changes)

    @property
    def data(self) -> dict[str, Any]:
        return {"scaling": self.scaling} if self.scaling else {}

    def keys(self, scenario: Scenario) -> dict[str, Any]:
        """For `Federation.fit`."""
        options = dict(scenario.options)
        if self.one_intercept:
            options["linear"] = options.get("linear", {}) | {"site_intercepts": False}
        return {"method": self.method, "data": scenario.data | self.data, "options": options}


class Auto(Traits):
    name = "auto"
    Options = AutoOptions
    allows_absence = survival = True
