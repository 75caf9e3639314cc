"""What near rows say: how far classes are clusters, and which class shares a target's bear out."""

from math import prod

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import Key
from fedmdmn.data.features import Index
from fedmdmn.models.network import Network
from fedmdmn.models.view import tamed
from fedmdmn.training import concordance, self_training

CLUSTERING = Key("clustering")
"""From 0 to 1: the agreement beyond chance between the labels of near rows."""
ROWS, MOST_VALUES = 512, 2**25
SCALINGS = 20
"""Of a target's probabilities towards some class shares, by Sinkhorn's method."""


class Clustering(Part):
    name = "clustering"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        frozen = bool(plan.scenario.model.pretrained) and plan.scenario.model.freeze == "all"
        self.as_they_are = frozen or plan.inputs.modality in ("vector", "counts")
        """Whether near rows mean anything before a trained encoder has seen them."""

    def measure(self, server: Server, unadapted: Tensor, shares: Tensor) -> None:
        """Set `server[CLUSTERING]`, from the sources that have `shares` and are present."""
        sites = [site for site in self.plan.sources if shares[self.plan.index[site]] > 0]
        model = {} if self.as_they_are else {"model": unadapted}
        sums = server.sum(self.clustering, model, sites=sites, weights=shares)
        if sums.positions:
            server[CLUSTERING] = torch.tensor(concordance.beyond_chance(sums["gaps"]))

    def backing(self, server: Server, unadapted: Tensor) -> Tensor:
        """For each target, how far its rows bear out moving its predictions to the sources' shares.

        A boundary in the wrong place and a class that is really rare both give lopsided
        predictions. But only in the second case does evening them out cut through a cluster.
        """
        replies = server.ask(self.weigh_shares, {"model": unadapted}, sites=self.plan.targets)
        return torch.stack([replies[target]["backing"] for target in self.plan.targets])

    def points(self, site: Site) -> tuple[Index, Tensor]:
        """Some of a site's rows, and where they lie. The unadapted model must be loaded."""
        if not self.as_they_are:
            rows = site.sample(ROWS)
            return rows, site.apply(site.network.encode, rows)
        rows = site.sample(min(ROWS, MOST_VALUES // prod(site.network.input_shape)))
        x = site.features.take(rows)
        return rows, tamed(x) if self.plan.scenario.model.view == "tamed" else x

    def labelling(self, y: Tensor) -> Tensor:
        classes = len(self.plan.labels.classes)
        return (one_hot(y, classes) if classes else y.reshape(len(y), -1)).float()

    @exchange("clustering", gaps=Total("agreement sums", (2,)))
    def clustering(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if "model" in inbox:
            site.network.flat.load(inbox["model"])
        rows, points = self.points(site)
        return {"gaps": concordance.neighbour_gaps(points, self.labelling(site.labels(rows).cpu()))}

    @exchange("weigh_shares", backing=PerSite("agreement sums"))
    def weigh_shares(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        rows, points = self.points(site)
        own = moved = site.apply(site.network, rows).softmax(dim=1)
        for _ in range(SCALINGS):
            moved = self_training.rebalanced(moved, torch.tensor(self.plan.labels.shares))
        return {"backing": concordance.backing(points, own.argmax(dim=1), moved.argmax(dim=1))}
