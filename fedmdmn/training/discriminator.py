"""A source-or-target classifier, trained across sites on features that stay where they are.

It has the critic's shape, with a logit a head. `rows[d, h]` is site d's weight in head h's
cross-entropy: positive on the sources' side, negative on the targets', 0 if it takes no part.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import linear, softplus

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.optimisers import adam_step
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.models.critic import Critic
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.seeds import seed_of
from fedmdmn.training.critic import ROWS_AN_EXCHANGE, cache_probe
from fedmdmn.training.trainer import Term


class AdversarialOptions(Settings):
    discriminator_exchanges: int | None = Field(default=None, ge=1)
    discriminator_rate: float = Field(default=3e-3, gt=0)


def logits_of(shape: Critic, values: Tensor, z: Tensor) -> Tensor:
    """Each head's log-odds that a row is a source's, (rows, heads)."""
    weight, bias, heads = shape.parts(values)
    return linear(z, weight, bias).relu() @ heads.T


def cross_entropy(logits: Tensor, row: Tensor) -> Tensor:
    """One site's weighted part of each head's loss, (heads,); in a stack, (sites, heads)."""
    return row.abs() * softplus(-row.sign().unsqueeze(-2) * logits).mean(dim=-2)


def gradient_of(shape: Critic, values: Tensor, z: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of the summed `cross_entropy`, and the logits. Written out, for speed."""
    weight, bias, heads = shape.parts(values)
    hidden = torch.addmm(bias, z, weight.T).relu_()
    logits = hidden @ heads.T
    d_logits = (-row.sign() * logits).sigmoid_().mul_(-row / len(z))
    d_hidden = (d_logits @ heads).mul_(hidden.sign())
    parts = d_hidden.T @ z, d_hidden.sum(dim=0), d_logits.T @ hidden
    return torch.cat([part.flatten() for part in parts]), logits


class Discriminator(Part):
    """Keeps its values in `server.state["discriminator"]`."""

    name = "discriminator"

    def __init__(
        self, plan: Plan, network: Network, rows: Tensor, options: AdversarialOptions
    ) -> None:
        super().__init__(plan, network)
        self.rows, self.rate = rows, options.discriminator_rate
        self.shape = Critic(network.features, rows.shape[1], 100 if network.features > 256 else 48)
        self.sizes |= {"discriminator": self.shape.size, "heads": self.shape.heads}
        steps = plan.scenario.train.local_steps or 1
        self.exchanges = options.discriminator_exchanges or (steps + 1) // 2

    def start(self, server: Server) -> None:
        server.state[self.name] = self.shape.initial(seed_of(self.plan.scenario.seed, "critic"))

    def train(self, server: Server, source_model: Tensor | None = None) -> tuple[Payload, Tensor]:
        """Train on a fresh probe. Return what `term` needs, and each head's loss.

        Sites encode with the run's model; sources with `source_model`, if one is given.
        """
        state = server.state
        models = {} if source_model is None else dict.fromkeys(self.plan.sources, source_model)
        own = {site: {"model": models.get(site, state["model"])} for site in self.plan.sites}
        for step in range(self.exchanges):
            sums = server.sum(self.step, {self.name: state[self.name]}, None if step else own)
            adam_step(state, self.name, sums["gradient"], self.rate)
        losses = sums["losses"]
        server.log(domain_loss=float(losses.mean()))
        gap = (self.rows * sums.each("means")).sum(dim=0)
        return {self.name: state[self.name], "gap": gap}, losses

    def term(self, inbox: Payload, invert: bool = False, reach: float = 0.5) -> Term:
        """What an encoder lowers: the negated loss or, with `invert`, that of the other label.

        Against a fixed discriminator features would run away, so a head's part stops once the
        site's mean logit has crossed `reach` of the gap between the two sides.
        """
        row, limit = inbox["row"], inbox["gap"] * reach
        start: list[Tensor] = []

        def term(z: Tensor) -> Tensor:
            logits = logits_of(self.shape, inbox[self.name], z)
            start.append(logits.detach().mean(dim=-2))
            live = row * (row.sign() * (start[0] - start[-1]) < limit)
            losses = cross_entropy(logits, -live) if invert else -cross_entropy(logits, live)
            return losses.sum()

        return term

    @exchange(
        "step",
        gradient=Total("discriminator gradients", ("discriminator",)),
        means=PerSite("discriminator means", ("heads",)),
        losses=Total("losses", ("heads",)),
    )
    def step(self, site: Site, inbox: Payload) -> Payload:
        device = site.network.device
        z = cache_probe(site, inbox["model"]) if "model" in inbox else site.scratch["probe"]
        z = z[torch.randperm(len(z))[:ROWS_AN_EXCHANGE]].to(device)
        row = self.rows[site.index].to(device)
        gradient, logits = gradient_of(self.shape, inbox[self.name].to(device), z, row)
        losses = cross_entropy(logits, row)
        return {"gradient": gradient, "means": logits.mean(dim=0), "losses": losses}
