"""`auto` trains nothing itself. Rehearsals settle which fit it makes, most often a blend."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from fedmdmn.core.traits import Traits
from fedmdmn.scenario import Scenario, Settings

BLEND = "blend"
_WORDS: dict[tuple[str, Any], str] = {
    ("scaling", "site"): "with each site scaled by itself",
    ("scaling", "shared"): "with one scaling for all sites",
    ("site_intercepts", False): "with one intercept",
    ("features", True): "on the network's features",
    ("own_means", False): "without own class means",
    ("site_views", False): "without site scaling",
}


class AutoOptions(Settings):
    candidates: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Methods to choose among, simplest first, in place of the blend."""
    rescale: bool = True
    """Whether a scaling other than `data.scaling` may be used."""


@dataclass(frozen=True)
class Candidate:
    """A method, and what it changes of the scenario."""

    method: str
    scaling: str | None = None
    options: tuple[tuple[str, Any], ...] = ()

    def given(self, **options: Any) -> "Candidate":
        return replace(self, options=tuple((dict(self.options) | options).items()))

    @property
    def words(self) -> str:
        changes = (*self.options, ("scaling", self.scaling))
        said = " and ".join(_WORDS[each] for each in changes if each in _WORDS)
        return f"{self.method} {said}".strip()

    @property
    def data(self) -> dict[str, Any]:
        return {"scaling": self.scaling} if self.scaling else {}

    def keys(self, scenario: Scenario) -> dict[str, Any]:
        """For `Federation.fit`. The scenario's own options for the method come first."""
        options = dict(scenario.options)
        if own := dict(self.options):
            options[self.method] = own | options.get(self.method, {})
        return {"method": self.method, "data": scenario.data | self.data, "options": options}

    def lesser(self) -> list["Candidate"]:
        """For a blend with every family, those with fewer. One fit gives them all."""
        if self.method != BLEND or not dict(self.options).get("own_means"):
            return []
        plain = self.given(own_means=False)
        return list(dict.fromkeys([plain, plain.given(site_views=False)]))


class Auto(Traits):
    name = "auto"
    Options = AutoOptions
    allows_absence = survival = True
    needs_a_target = False
