"""What the server and every site agree on before training."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from fedmdmn.core.schedule import Schedule
from fedmdmn.data.reader import Inputs
from fedmdmn.scenario.stored import StoredScenario
from fedmdmn.seeds import seed_of
from fedmdmn.tasks.task import Labels, Task, task_of
from fedmdmn.values import Json

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from fedmdmn.models.network import Network
    from fedmdmn.models.store import Card


class Plan(BaseModel):
    """A scenario with every default filled in, and what the sites' sums settled."""

    model_config = ConfigDict(frozen=True)

    scenario: StoredScenario
    sites: tuple[str, ...]
    """In the order of every vector and matrix over sites."""
    rows: tuple[int, ...]
    inputs: Inputs
    labels: Labels
    lopsided: tuple[str, ...] = ()
    """Targets of a rehearsal that drop most rows of some classes."""
    ticket: str = ""
    """Under `privacy.epsilon`, it tells a site a run that is resumed from a new one."""
    every_row: bool = False
    """Whether the sources train on all their rows, and are scored on those."""
    gated: bool = False
    """Whether any site holds back what describes too few patients."""

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """The scenario's, less any that sit out. There may be none."""
        return tuple(site for site in self.scenario.targets if site in self.sites)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(site for site in self.sites if site not in self.targets)

    @cached_property
    def task(self) -> Task:
        return task_of(self.labels)

    @cached_property
    def index(self) -> dict[str, int]:
        return {site: i for i, site in enumerate(self.sites)}

    @property
    def rounds(self) -> int:
        """The fewest, and all unless the fit is to go on until it has converged."""
        rounds = self.scenario.rounds or self.scenario.train.fewest_rounds
        assert rounds is not None
        return rounds

    @cached_property
    def schedule(self) -> Schedule:
        """As it stands before the first round."""
        return Schedule(self.rounds, fixed=self.scenario.rounds is not None)

    def among(self, sites: Iterable[str]) -> Tensor:
        """A boolean for each site: whether it is one of these."""
        import torch

        chosen = torch.zeros(len(self.sites), dtype=torch.bool)
        chosen[[self.index[site] for site in sites]] = True
        return chosen

    def is_target(self) -> Tensor:
        return self.among(self.targets)

    def shares(self) -> Tensor:
        """Each site's usual share of the labelled loss: 0 at a target, summing to 1."""
        import torch

        by_rows = self.scenario.train.weighting == "rows"
        size = torch.tensor(self.rows) if by_rows else torch.ones(len(self.sites))
        size = size.float() * ~self.is_target()
        return size / size.sum()

    def target_shares(self) -> Tensor:
        """Equal among the targets, summing to 1."""
        return self.is_target() / len(self.targets)

    def text_for(self, site: str | None) -> str:
        """As JSON, with no scaling but that site's own and the shared one."""
        own = _only_for(site, self.inputs.preprocessing)
        inputs = self.inputs.model_copy(update={"preprocessing": own})
        return self.model_copy(update={"inputs": inputs}).model_dump_json()

    @property
    def scales_sites(self) -> bool:
        """Whether sites have scalings of their own."""
        return _only_for(None, self.inputs.preprocessing) != self.inputs.preprocessing

    def card(self) -> Card:
        """What it takes to build the network again."""
        from fedmdmn.models.store import Card

        return Card(
            inputs=self.inputs,
            labels=self.labels,
            model=self.scenario.model,
            seed=seed_of(self.scenario.seed, "network"),
            bfloat16=self.scenario.train.precision == "bfloat16",
            default_site=self.targets[0] if len(self.targets) == 1 else None,
        )

    def network(self, device: torch.device | None = None) -> Network:
        """A new network, with the run's initial weights."""
        return self.card().network(device)


def _only_for(site: str | None, preprocessing: Json) -> Json:
    """A reader keeps what is each site's own in a mapping called `sites`, at any depth."""
    kept = {k: _only_for(site, v) if isinstance(v, dict) else v for k, v in preprocessing.items()}
    by_site = preprocessing.get("sites")
    if isinstance(by_site, dict) and "kind" not in by_site:  # or it is a column of that name
        kept["sites"] = {name: own for name, own in by_site.items() if name == site or own is None}
    return kept
