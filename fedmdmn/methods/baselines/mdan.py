"""Multisource domain adversarial networks (Zhao et al. 2018), in the smoothed form.

Each source has a discriminator against the target, and the worst source counts most.

Checked against https://github.com/hanzhaoml/MDAN, which has a weight of 0.01 and a `gamma` of 10.
Here the heads share a hidden layer. A source's share comes from losses smoothed over earlier
rounds, times its usual share. One whose discriminator does well counts more, where in that code it
counts less. Tried: `gamma` 1 and 10.
"""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import SOURCE_WEIGHTS
from fedmdmn.methods.baselines.aligning import Aligning, pairs
from fedmdmn.models.network import Network
from fedmdmn.training.discriminator import AdversarialOptions, Discriminator
from fedmdmn.training.trainer import Term


class MdanOptions(AdversarialOptions):
    weight: float = Field(default=0.3, ge=0)
    gamma: float = Field(default=1.0, ge=0)


def soft_worst(risks: Tensor, usual: Tensor, gamma: float) -> Tensor:
    """The gradient of `log(usual @ exp(gamma * risks)) / gamma`: each source's share."""
    return (gamma * risks + usual.log()).softmax(dim=0)


class Mdan(Aligning[MdanOptions]):
    name = "mdan"
    survival = True
    Options = MdanOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.steps.unsummed = ("loss",)
        self.discriminator = Discriminator(plan, network, pairs(plan), self.options)

    def start(self, server: Server) -> None:
        self.discriminator.start(server)
        server.state["risks"] = torch.zeros(len(self.plan.sources))

    def round(self, server: Server) -> None:
        state, source = server.state, ~self.plan.is_target()
        strength = self.options.weight * ramp(server.progress)
        shared, confusion = self.discriminator.train(server)
        shares = server[SOURCE_WEIGHTS] = self.plan.shares()
        shares[source] = soft_worst(state["risks"], shares[source], self.options.gamma)
        rows = self.discriminator.rows * shares[source]
        sums = self.descend(server, shares, rows, strength, shared)
        # A source is far from the target where its discriminator's loss is low.
        risks = sums.each("loss")[source] - strength * confusion
        state["risks"] = state["risks"].lerp(risks, 0.1)

    def term(self, site: Site, inbox: Payload) -> Term:
        return self.discriminator.term(inbox)
