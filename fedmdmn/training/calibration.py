"""Soften a model's probabilities to fit the sources' validation rows. No class changes."""

from collections.abc import Iterable

import torch
from torch.nn import functional

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.models.network import Network

TEMPERATURES = [1.15**step for step in range(16)]


class Calibration(Part):
    name = "calibration"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.sizes["temperatures"] = len(TEMPERATURES)

    def run(self, server: Server, sources: Iterable[str]) -> None:
        """Divide the last layer by the temperature with the least loss; 1 if nothing validates."""
        sums = server.sum(self.losses, {"model": server.state["model"]}, sites=sources)
        best = int(sums["losses"].argmin())
        last = self.network.flat.mask(f"predictor.{len(self.network.predictor) - 1}")
        server.state["model"][last] /= TEMPERATURES[best]

    @exchange("losses", losses=Total("losses", ("temperatures",)))
    def losses(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if not len(site.validation):
            return {"losses": torch.zeros(len(TEMPERATURES))}
        site.network.flat.load(inbox["model"])
        logits, y = site.apply(site.network, site.validation), site.labels(site.validation).cpu()
        losses = [functional.cross_entropy(logits / t, y, reduction="sum") for t in TEMPERATURES]
        return {"losses": torch.stack(losses)}
