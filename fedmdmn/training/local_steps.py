"""A round's local steps at every site, and the sum of their updates."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fedmdmn.core.exchange import TOTAL_LOSS, TOTAL_UPDATE, Handler, Payload, exchange
from fedmdmn.core.method import Grouping, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import MODEL
from fedmdmn.core.sums import Sums
from fedmdmn.models.network import Network
from fedmdmn.training import absence, stacks, trainer
from fedmdmn.training.perceptron import is_perceptron
from fedmdmn.training.trainer import Objective


@dataclass(frozen=True)
class Pull:
    """A loss that draws the sites' features together, as a sum of one term a site."""

    rows: Tensor
    """(sites, coefficients): the weights in each site's term."""
    size: Tensor
    """(sites,): how much of the loss each site has, whatever the round's strength."""
    shared: Payload
    """What every site's term needs."""
    each: Payload = field(default_factory=dict)
    """What else, with a row for each site."""


class LocalSteps(Grouping):
    """`objective` runs at a site, once the round's model is loaded, on what the site was sent.

    That holds its `share` of the labelled loss and its `row` of the pull. The model is in the
    message or else in the site's scratch space. At a source, the objective's term is `WrittenOut`
    unless it has a `private` loss too.
    """

    name = "steps"
    memory = "momentum"
    """Where a site keeps the optimiser's state. A second model needs a second place."""
    private = False
    """Whether its objective has a `private` loss."""

    def __init__(
        self,
        plan: Plan,
        network: Network,
        objective: Callable[[Site, Payload], Objective],
        unsummed: Collection[str] = (),
    ) -> None:
        super().__init__(plan, network)
        self.objective, self.unsummed = objective, unsummed

    def descend(self, server: Server, shares: Tensor, pull: Pull, **shared: Tensor) -> Sums:
        """Lower the labelled loss, divided among the sources by `shares`, plus the pull.

        A site descends its part of that divided by its weight, and its update is multiplied by
        the weight. To first order the updates add up to the pooled step, while every site moves at
        the pace of one that trains alone.
        """
        here = self.plan.among(server.present)
        shares = absence.shares_among(shares, here)
        weight = torch.maximum(shares, pull.size[here]).clamp(min=1e-12)
        own = {"share": shares / weight, "row": pull.rows[here] / weight[:, None]}
        own |= {key: value[here] for key, value in pull.each.items()}
        parts = zip(server.present, zip(*own.values(), strict=True), strict=True)
        each = {site: dict(zip(own, values, strict=True)) for site, values in parts}
        weights = {
            field: torch.zeros(len(here)).masked_scatter(here, values)
            for field, values in (("update", weight), ("loss", shares))
        }
        sums = server.sum(self.train, pull.shared | shared, each, weights=weights)

        update = sums["update"]
        update[len(self.network.flat.parameters) :] /= weight.sum()  # statistics are averaged
        server[MODEL] += update
        server.log(loss=float(sums["loss"]))
        return sums

    def _begin(self, site: Site, inbox: Payload) -> tuple[Tensor, Objective]:
        model = (inbox if "model" in inbox else site.scratch)["model"]
        site.network.flat.load(model)
        site.progress = float(inbox.get("progress", site.progress))
        return model, self.objective(site, inbox)

    @exchange("train", update=TOTAL_UPDATE, loss=TOTAL_LOSS)
    def train(self, site: Site, inbox: Payload) -> Payload:
        return trainer.descend(site, *self._begin(site, inbox), key=self.memory)

    def groups(self, handler: Handler, sites: Sequence[str], round: int) -> list[list[str]]:
        """A plug-in's sites step one by one, since it may have changed what a stack assumes."""
        scenario = self.plan.scenario
        plain = getattr(handler, "__func__", None) is LocalSteps.train and not self.private
        wanted = scenario.train.stacked and ":" not in scenario.method
        if not (plain and wanted and is_perceptron(self.network)):
            return []
        return stacks.of(self.plan, self.network, sites, round)

    def answer_group(self, asked: Iterable[tuple[Site, Payload]]) -> list[Payload]:
        begun = ((site, *self._begin(site, inbox)) for site, inbox in asked)
        return trainer.descend_together(begun, self.memory)
