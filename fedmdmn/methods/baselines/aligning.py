"""Local steps on the labelled loss plus a term that draws the sites' features together."""

from abc import abstractmethod

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Method, Options, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.sums import Sums
from fedmdmn.models.network import Network
from fedmdmn.training.local_steps import LocalSteps, Pull
from fedmdmn.training.trainer import Objective, Term, WrittenOut


def sides(plan: Plan) -> Tensor:
    """The sources as one against the targets as one: signed weights, (sites, 1)."""
    return (plan.shares() - plan.target_shares())[:, None]


def pairs(plan: Plan) -> Tensor:
    """Each source against the targets as one: signed weights, (sites, sources)."""
    target = plan.is_target()
    return torch.eye(len(target))[:, ~target] - (target / len(plan.targets))[:, None]


class Aligning(Method[Options]):
    """Sites step and are combined as in `mdmn`; a subclass supplies the term."""

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.steps = LocalSteps(plan, network, self.objective)

    @abstractmethod
    def term(self, site: Site, inbox: Payload) -> Term:
        """This site's part of the domain loss, weighted by `inbox["row"]`, given features."""

    def objective(self, site: Site, inbox: Payload) -> Objective:
        on_device = {key: value.to(site.network.device) for key, value in inbox.items()}
        return Objective(inbox["share"], WrittenOut.of(self.term(site, on_device)))

    def descend(
        self, server: Server, shares: Tensor, rows: Tensor, strength: float, shared: Payload
    ) -> Sums:
        """Take the local steps from the model in each site's scratch space, and combine them."""
        return self.steps.descend(
            server, shares, Pull(strength * rows, rows.abs().sum(dim=1), shared)
        )
