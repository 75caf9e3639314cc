"""Train the critic across sites, on features that stay where they are."""

from dataclasses import replace

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.optimisers import adam_step
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.sums import stacked
from fedmdmn.models.critic import Critic
from fedmdmn.models.network import Network
from fedmdmn.seeds import seed_of

PENALTY = 10.0
ROWS_AN_EXCHANGE = 64
MANY_SITES, SAMPLED_HEADS = 40, 16
"""With more sites, each is sent only this many heads, so that a message does not grow with them.

Not under masks, since the gradients of different heads cannot be added.
"""
MEANS = PerSite("critic means", ("sites",))


def cache_probe(site: Site, model: Tensor, rows: int = 128) -> Tensor:
    """Leave `model`, and its features of some rows, in the site's scratch space."""
    site.network.flat.load(model)
    site.network.eval()
    with torch.no_grad():
        z = site.network.encode(site.batch(site.sample(rows)))
    site.scratch["model"], site.scratch["probe"] = model, z
    return z


class CriticTraining(Part):
    """Keeps the critic's values in `server.state[name]`."""

    def __init__(self, plan: Plan, network: Network, name: str, rate: float, probe: int) -> None:
        super().__init__(plan, network)
        self.name, self.rate, self.probe = name, rate, probe
        self.critic = Critic(
            network.features, len(plan.sites), 100 if network.features > 256 else 48
        )
        self.narrow = len(plan.sites) > MANY_SITES and not plan.scenario.privacy.masks
        self.sent = replace(self.critic, heads=1 + SAMPLED_HEADS) if self.narrow else self.critic
        self.unsummed = ("gradient",) * self.narrow  # each site is then sent heads of its own
        self.sizes |= {"critic": self.sent.size, "heads": self.sent.heads}

    def start(self, server: Server) -> None:
        server.state[self.name] = self.critic.initial(seed_of(self.plan.scenario.seed, "critic"))

    def cache(self, site: Site, model: Tensor) -> None:
        """Leave in the site's scratch space the features that the critic is to train on."""
        cache_probe(site, model, self.probe)

    def train(self, server: Server, model: Tensor, rows: Tensor, exchanges: int) -> Tensor:
        """Raise `(rows * means).sum()` on a fresh probe of `model`; return the last means.

        An absent site's are zero. The first exchange also leaves `model` in each site's scratch
        space.
        """
        here = self.plan.among(server.present)
        once = self._narrow_exchange if self.narrow else self._whole_exchange
        means = torch.zeros_like(rows)
        for step in range(exchanges):
            gradient, means[here] = once(server, {} if step else {"model": model}, rows[here])
            adam_step(server.state, self.name, gradient, self.rate)
        return means

    def _whole_exchange(
        self, server: Server, first: Payload, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        own = {site: {"row": row} for site, row in zip(server.present, rows, strict=True)}
        shared = {"critic": server.state[self.name]} | first
        sums = server.sum(self.step, shared, own if first else None)
        return sums["gradient"], sums.each("means")

    def _narrow_exchange(
        self, server: Server, first: Payload, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same means, and in expectation the same gradient.

        A site's term is linear in the heads, so one head, their sum weighted by its row, stands
        for them all. The penalty is taken on a sample of the heads, drawn as they are pulled.
        """
        values = server.state[self.name]
        heads = self.critic.parts(values)[2]
        shared, pull = len(values) - heads.numel(), rows.abs()
        sampled = torch.multinomial(pull + 1e-30, SAMPLED_HEADS, replacement=True)
        sent = torch.cat([(rows @ heads)[:, None], heads[sampled]], dim=1).flatten(1)
        own = {
            site: {"heads": these, "pull": total}
            for site, these, total in zip(server.present, sent, pull.sum(dim=1), strict=True)
        }
        replies = server.ask(self.step, {"critic": values[:shared]} | first, own)
        gradients = stacked(replies, "gradient")
        by_head = gradients[:, shared:].unflatten(1, (self.sent.heads, -1))
        hidden = -by_head[:, 0]  # the summed head's gradient is minus the mean hidden layer
        d_heads = (-rows.T @ hidden).index_add_(0, sampled.flatten(), by_head[:, 1:].flatten(0, 1))
        return torch.cat([gradients[:, :shared].sum(dim=0), d_heads.flatten()]), hidden @ heads.T

    @exchange(
        "step",
        gradient=Total("critic gradients", ("critic",)),
        means=PerSite("critic means", ("heads",)),
    )
    def step(self, site: Site, inbox: Payload) -> Payload:
        device, values = site.network.device, inbox["critic"]
        if "model" in inbox:
            self.cache(site, inbox["model"])
        if "row" in inbox:
            site.scratch["row"] = inbox["row"]
        z = site.scratch["probe"].to(device)
        if len(z) > ROWS_AN_EXCHANGE:
            z = z[torch.randperm(len(z))[:ROWS_AN_EXCHANGE]]
        # Each head is held to its slope as firmly as it is pulled, and where it is pulled.
        if self.narrow:
            values, row = torch.cat([values, inbox["heads"]]), torch.eye(1, self.sent.heads)[0]
            pull, checked = inbox["pull"], 1 + torch.arange(len(z)) % SAMPLED_HEADS
        else:
            row = site.scratch["row"]
            pull = row.abs()
            checked = torch.multinomial(pull + 1e-30, len(z), replacement=True)
        gradient, means = self.sent.gradient(
            values.to(device),
            z,
            row.to(device),
            PENALTY * float(pull.sum()) / 2,
            checked.to(device),
        )
        return {"gradient": gradient, "means": means}
