"""FedAvg on the sources alone (McMahan et al. 2017), with FedProx and FedBN as options."""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.exchange import TOTAL_LOSS, TOTAL_UPDATE, Payload, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import MODEL
from fedmdmn.errors import UserError
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.training.supervised import Supervised


class FedAvgOptions(Settings):
    proximal: float = Field(default=0.0, ge=0)
    local_norm: bool = False


class LocalNorm(Supervised):
    """Each site keeps its own batch normalisation (Li et al. 2021)."""

    def mask(self) -> Tensor:
        layers = self.network.named_modules()
        return self.network.flat.mask(*(n for n, m in layers if hasattr(m, "running_mean")))

    @exchange("train", update=TOTAL_UPDATE, loss=TOTAL_LOSS)
    def train(self, site: Site, inbox: Payload) -> Payload:
        flat, start = site.network.flat, inbox["model"]
        if "norm" in site.state:
            start = start.index_put((self.mask(),), site.state["norm"])
        reply = super().train(site, inbox | {"model": start})
        site.state["norm"] = flat.copy()[self.mask()]
        return reply | {"update": flat.copy() - inbox["model"]}

    @exchange("normalise", update=TOTAL_UPDATE)
    def normalise(self, site: Site, inbox: Payload) -> Payload:
        """Move the running statistics to a target's own."""
        site.network.flat.load(inbox["model"])
        site.network.train()
        with torch.no_grad():
            for _ in range(50):
                site.network(site.take(site.draw()))
        return {"update": site.network.flat.copy() - inbox["model"]}


class FedAvg(Method[FedAvgOptions]):
    name = "fedavg"
    survival = True
    Options = FedAvgOptions
    adapts = False
    allows_absence = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        steps = LocalNorm if self.options.local_norm else Supervised
        self.steps = steps(plan, network, proximal=self.options.proximal)

    def shares(self) -> Tensor:
        """Each site's weight in the average."""
        return self.plan.shares().double()

    def start(self, server: Server) -> None:
        if isinstance(self.steps, LocalNorm) and not self.steps.mask().any():
            raise UserError(
                f"options.{self.name}.local_norm: the network has no batch normalisation. Set "
                "model.batch_norm to true."
            )

    def round(self, server: Server) -> None:
        self.steps.average(server, self.shares())

    def finish(self, server: Server) -> None:
        if isinstance(self.steps, LocalNorm) and self.plan.targets:
            plan, model = self.plan, {"model": server[MODEL]}
            sums = server.sum(self.steps.normalise, model, None, plan.targets, plan.target_shares())
            server[MODEL] += sums["update"]
