"""Plain labelled training at the sources, for methods that adapt in a separate step."""

from collections.abc import Iterable

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, weighted_sum
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import MODEL
from fedmdmn.models.network import Network
from fedmdmn.training.local_steps import LocalSteps
from fedmdmn.training.trainer import Objective


class Supervised(LocalSteps):
    name = "supervised"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, lambda site, inbox: Objective())

    def ask(
        self, server: Server, sources: Iterable[str] | None = None, progress: float | None = None
    ) -> dict[str, Payload]:
        """Each source's update to the run's model, and its loss. `progress` sets the rate."""
        progress = server.round / self.plan.rounds if progress is None else progress
        shared = {"model": server[MODEL], "progress": torch.tensor(progress, dtype=torch.float64)}
        return server.ask(self.train, shared, sites=sources or self.plan.sources)

    def average(self, server: Server, replies: dict[str, Payload], shares: Tensor) -> Tensor:
        """The updates weighted by `shares`, a vector over all sites. Logs the loss."""
        weights = [float(shares[self.plan.index[site]]) for site in replies]
        server.log(loss=float(weighted_sum(replies, "loss", weights)) / sum(weights))
        return weighted_sum(replies, "update", weights)

    def round(self, server: Server, rounds: int) -> None:
        """One of a first phase's `rounds` of FedAvg, within which the learning rate falls."""
        self._step(server, server.round / rounds)

    def compressed_round(self, server: Server, rounds: int) -> None:
        """The same, with as many exchanges as make the phase a whole run of FedAvg."""
        whole = self.plan.rounds
        for done in range(server.round * whole // rounds, (server.round + 1) * whole // rounds):
            self._step(server, done / whole)

    def _step(self, server: Server, progress: float) -> None:
        server[MODEL] += self.average(server, self.ask(server, None, progress), self.plan.shares())
