"""Rounds of FedAvg: plain labelled training, and the weighted mean of the sites' updates."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor

from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import MODEL, Key
from fedmdmn.core.sums import Sums
from fedmdmn.models.network import Network
from fedmdmn.training.local_steps import LocalSteps
from fedmdmn.training.trainer import Objective


class Supervised(LocalSteps):
    name = "supervised"

    def __init__(
        self, plan: Plan, network: Network, unsummed: Collection[str] = (), proximal: float = 0.0
    ) -> None:
        super().__init__(plan, network, lambda site, inbox: Objective(proximal=proximal), unsummed)

    def average(
        self, server: Server, shares: Tensor, model: Key = MODEL, progress: float | None = None
    ) -> Sums:
        """Move `server[model]` by a round, at the sites that have `shares` and are present.

        `progress` sets the learning rate, if not the run's own.
        """
        chosen = (shares > 0) & self.plan.among(server.present)
        if not chosen.equal(shares > 0):
            shares = shares / shares[chosen].sum()
        sites = [
            site for site, taken in zip(self.plan.sites, chosen.tolist(), strict=True) if taken
        ]
        sums = self.updates(server, sites, shares, model, progress)
        if sites:
            server[model] += sums["update"]
        if sites and model == MODEL:
            server.log(loss=float(sums["loss"]))
        return sums

    def updates(
        self,
        server: Server,
        sites: Iterable[str],
        shares: Tensor,
        model: Key = MODEL,
        progress: float | None = None,
    ) -> Sums:
        """The sites' updates to `server[model]`, and their losses."""
        progress = server.progress if progress is None else progress
        shared = {"model": server[model], "progress": torch.tensor(progress, dtype=torch.float64)}
        return server.sum(self.train, shared, sites=sites, weights=shares)

    def round(self, server: Server, rounds: int) -> None:
        """One of a first phase's `rounds` of FedAvg, within which the learning rate falls."""
        self.average(server, self.plan.shares(), progress=server.stage / rounds)

    def compressed_round(self, server: Server, rounds: int) -> None:
        """The same, with as many exchanges as make the phase a whole run of FedAvg."""
        whole = self.plan.rounds
        for done in range(server.stage * whole // rounds, (server.stage + 1) * whole // rounds):
            self.average(server, self.plan.shares(), progress=done / whole)
