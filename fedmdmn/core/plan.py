"""What the server and every site agree on before training."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from fedmdmn.data.reader import Inputs
from fedmdmn.lazy import Tensor, torch
from fedmdmn.scenario import Scenario
from fedmdmn.seeds import seed_of
from fedmdmn.tasks.task import Labels, Task, task_of

if TYPE_CHECKING:
    from fedmdmn.models.network import Network
    from fedmdmn.models.store import Card


class Plan(BaseModel):
    """A scenario with every default filled in, and what the sites' sums settled."""

    model_config = ConfigDict(frozen=True)

    scenario: Scenario
    sites: tuple[str, ...]
    """In the order of every vector and matrix over sites."""
    rows: tuple[int, ...]
    inputs: Inputs
    labels: Labels
    lopsided: tuple[str, ...] = ()
    """Targets of a rehearsal that drop most rows of some classes."""

    @property
    def targets(self) -> tuple[str, ...]:
        return self.scenario.targets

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
        assert self.scenario.rounds is not None
        return self.scenario.rounds

    def among(self, sites: Iterable[str]) -> Tensor:
        """A boolean for each site: whether it is one of these."""
        chosen = torch.zeros(len(self.sites), dtype=torch.bool)
        chosen[[self.index[site] for site in sites]] = True
        return chosen

    def is_target(self) -> Tensor:
        return self.among(self.targets)

    def shares(self) -> Tensor:
        """Each site's usual share of the labelled loss: 0 at a target, summing to 1."""
        by_rows = self.scenario.train.weighting == "rows"
        size = torch.tensor(self.rows) if by_rows else torch.ones(len(self.sites))
        size = size.float() * ~self.is_target()
        return size / size.sum()

    def target_shares(self) -> Tensor:
        """Equal among the targets, summing to 1."""
        return self.is_target() / len(self.targets)

    def card(self) -> "Card":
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

    def network(self, device: "torch.device | None" = None) -> "Network":
        """A new network, with the run's initial weights."""
        return self.card().network(device)
