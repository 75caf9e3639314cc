"""Train the critic across sites, on features that stay where they are."""

from dataclasses import replace

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.optimisers import adam_step
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.models.critic import Critic
from fedmdmn.models.network import Network
from fedmdmn.seeds import seed_of

PENALTY = 10.0
ROWS_AN_EXCHANGE = 64
SAMPLED_HEADS = 16
GRADIENTS = "critic gradients"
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
        size, heads, hidden = self.critic.size, self.critic.heads, self.critic.hidden
        self.narrow = heads > hidden
        """Whether a site is sent only a few heads, since all would make a large message."""
        self.sizes |= {"critic": size, "shared critic": size - heads * hidden, "hidden": hidden}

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
        """The same means and, but for the heads' penalty, in expectation the same gradient.

        A site's term is linear in the heads, so one head, their sum weighted by its row, stands
        for them all. The penalty is taken on a sample of the heads, drawn as they are pulled.
        """
        values = server.state[self.name]
        heads, pull = self.critic.parts(values)[2], rows.abs()
        sampled = torch.multinomial(pull + 1e-30, SAMPLED_HEADS, replacement=True)
        sent = torch.cat([(rows @ heads)[:, None], heads[sampled]], dim=1).flatten(1)
        own = {
            site: {"heads": these, "sampled": which, "pull": total}
            for site, these, which, total in zip(
                server.present, sent, sampled, pull.sum(dim=1), strict=True
            )
        }
        shared = {"critic": values[: self.sizes["shared critic"]]} | first
        sums = server.sum(self.narrow_step, shared, own)
        hidden = sums.each("hidden")
        d_heads = self.critic.head_penalty(values, sums["excess"], sums["together"])
        d_heads -= rows.T @ hidden
        return torch.cat([sums["gradient"], d_heads.flatten()]), hidden @ heads.T

    def _probe(self, site: Site, inbox: Payload) -> Tensor:
        if "model" in inbox:
            self.cache(site, inbox["model"])
        z = site.scratch["probe"].to(site.network.device)
        return z[torch.randperm(len(z))[:ROWS_AN_EXCHANGE]] if len(z) > ROWS_AN_EXCHANGE else z

    @exchange("step", gradient=Total(GRADIENTS, ("critic",)), means=MEANS)
    def step(self, site: Site, inbox: Payload) -> Payload:
        """Each head is held to its slope as firmly as it is pulled, and where it is pulled."""
        z = self._probe(site, inbox)
        if "row" in inbox:
            site.scratch["row"] = inbox["row"]
        pull = (row := site.scratch["row"]).abs()
        checked = torch.multinomial(pull + 1e-30, len(z), replacement=True)
        values, row, checked = (each.to(z.device) for each in (inbox["critic"], row, checked))
        penalty = PENALTY * float(pull.sum()) / 2
        gradient, means = self.critic.gradient(values, z, row, penalty, checked)
        return {"gradient": gradient, "means": means}

    @exchange(
        gradient=Total(GRADIENTS, ("shared critic",)),
        excess=Total(GRADIENTS, ("sites",)),
        together=Total(GRADIENTS, ("hidden", "hidden")),
        hidden=PerSite(MEANS.kind, ("hidden",)),
    )
    def narrow_step(self, site: Site, inbox: Payload) -> Payload:
        """The mean hidden layer tells no more than the means of so many heads would."""
        z, few = self._probe(site, inbox), replace(self.critic, heads=1 + SAMPLED_HEADS)
        values, pull = torch.cat([inbox["critic"], inbox["heads"]]).to(z.device), inbox["pull"]
        row = torch.eye(1, few.heads, device=z.device)[0]
        checked = 1 + torch.arange(len(z), device=z.device) % SAMPLED_HEADS
        gradient = few.gradient(values, z, row, PENALTY * float(pull) / 2, checked)[0]
        (weight, bias, heads), d_heads = few.parts(values), few.parts(gradient)[2]
        along = (heads * d_heads).sum(dim=1)[1:].cpu()
        on = torch.addmm(bias, z, weight.T).relu_().sign_()
        return {
            "gradient": gradient[: len(inbox["critic"])],
            "excess": torch.zeros(self.critic.heads).index_add_(0, inbox["sampled"], along),
            "together": (on.T @ on).mul_(float(pull) / len(z)),
            "hidden": -d_heads[0],  # the summed head's gradient is minus the mean hidden layer
        }
