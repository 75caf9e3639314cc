"""Federated adversarial domain adaptation (Peng, Huang, Zhu, Saenko 2020).

Each source is aligned with the target, disentangles its features, and is weighted by how much its
update tightens the target's clusters.

Checked against the abstract and others' summaries. Here one encoder is shared, and no row's
features travel. The disentangler's invariant branch is the predictor's first layer, and the rest
stays at each source. The target is clustered once a round, and the shares are smoothed. Tried:
`weight` 0.1 and 0.3, `disentangle` 0 and 0.1, and `attention` 0.01 and 1.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import one_hot

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import SOURCE_WEIGHTS
from fedmdmn.methods.baselines.aligning import Aligning, pairs
from fedmdmn.methods.baselines.disentangler import Disentangler
from fedmdmn.models.network import Network
from fedmdmn.training.discriminator import AdversarialOptions, Discriminator
from fedmdmn.training.trainer import Objective, Term


class FadaOptions(AdversarialOptions):
    weight: float = Field(default=0.1, ge=0)
    disentangle: float = Field(default=0.1, ge=0)
    attention: float | None = Field(default=None, ge=0)


def clusters(z: Tensor, count: int) -> Tensor:
    """Ten steps of k-means from random rows. Each row's membership, (rows, clusters)."""
    centres = z[torch.randperm(len(z))[:count]]
    for _ in range(10):
        members = one_hot(torch.cdist(z, centres).argmin(dim=1), len(centres)).float()
        centres = members.T @ z / members.sum(dim=0).clamp(min=1)[:, None]
    return members


def gap_statistic(z: Tensor, members: Tensor) -> Tensor:
    """Over clusters, the summed distance between members, divided by twice their number."""
    within = (members * (torch.cdist(z, z) @ members)).sum(dim=0)
    return (within / (2 * members.sum(dim=0).clamp(min=1))).sum()


class Fada(Aligning[FadaOptions]):
    name = "fada"
    shares_models = True
    Options = FadaOptions
    regression = False

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.steps.unsummed, self.steps.private = ("update",), True
        self.discriminator = Discriminator(plan, network, pairs(plan), self.options)
        self.disentangler = Disentangler(network, plan.labels.outputs)
        # Gains are sums over a sample's rows. Unscaled, they cost these networks accuracy.
        scaled = plan.inputs.modality == "image" or plan.scenario.model.view == "tamed"
        usual = 0.01 if scaled else 1.0
        self.attention = usual if self.options.attention is None else self.options.attention

    def start(self, server: Server) -> None:
        self.discriminator.start(server)
        server[SOURCE_WEIGHTS] = self.plan.shares()

    def round(self, server: Server) -> None:
        shares, source = server[SOURCE_WEIGHTS], ~self.plan.is_target()
        shared, _ = self.discriminator.train(server)
        rows = self.discriminator.rows * shares[source]
        strength = self.options.weight * ramp(server.progress)
        sums = self.descend(server, shares, rows, strength, shared)

        updates = {"updates": sums.each("update")[source]}
        gains = server.sum(self.attend, updates, sites=self.plan.targets)["gains"]
        gains = self.attention * (gains / len(self.plan.targets))
        shares[source] = shares[source].lerp(gains.softmax(dim=0), 0.1)

    def term(self, site: Site, inbox: Payload) -> Term:
        return self.discriminator.term(inbox, invert=True)

    def objective(self, site: Site, inbox: Payload) -> Objective:
        aligned, weight = super().objective(site, inbox), self.options.disentangle
        if not (weight and isinstance(site, Source)):
            return aligned
        return replace(aligned, private=lambda z, y: weight * self.disentangler.term(site, z, y))

    @exchange("attend", gains=Total("cluster gains", ("sources",)))
    def attend(self, site: Site, inbox: Payload) -> Payload:
        """How far each source's update lowers the gap statistic of this target's features."""
        model, index = site.scratch["model"], site.sample(128)

        def features(values: Tensor) -> Tensor:
            site.network.flat.load(values)
            return site.apply(site.network.encode, index)

        before = features(model)
        members = clusters(before, self.plan.labels.outputs)
        after = [gap_statistic(features(model + update), members) for update in inbox["updates"]]
        return {"gains": gap_statistic(before, members) - torch.stack(after)}
