"""The paper's own algorithm, on rows gathered at the server: a reference for `mdmn`."""

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import adam_step, ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Dense
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.models.critic import Critic
from fedmdmn.models.network import Network
from fedmdmn.training import matching
from fedmdmn.training.critic import PENALTY


def penalty_between(critic: Critic, values: Tensor, z: Tensor, weights: Tensor) -> Tensor:
    """Each head's gradient penalty, between its site's rows and those of drawn neighbours.

    `z` is (sites, rows, features).
    """
    sites, rows, _ = z.shape
    others = z[torch.multinomial(weights, rows, replacement=True), torch.arange(rows)]
    between = z.lerp(others, torch.rand(sites, rows, 1))
    weight, bias, heads = critic.parts(values)
    slope = ((between @ weight.T + bias > 0) * heads[:, None]) @ weight
    penalties: Tensor = (slope.norm(dim=2) - 1).relu().square().mean(dim=1)
    return penalties


class MdmnPooled(Mdmn):
    """One critic step and one encoder step in turn, on a batch from every site, unclamped."""

    name = "mdmn-pooled"
    needs = ("pooled-rows",)
    allows_absence = averages_updates = survival = False
    needs_a_target = True
    reference = "trained on every site's rows gathered in one place"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self._pool: list[Source] = []

    @exchange("gather", x=PerSite("rows", ("rows", "rows")), y=PerSite("labels", ("rows",)))
    def gather(self, site: Site, inbox: Payload) -> Payload:
        x = site.features.take(site.training).flatten(1)
        y = site.labels(site.training) if isinstance(site, Source) else torch.zeros(0)
        return {"x": x, "y": y}

    def pool(self, server: Server) -> list[Source]:
        if not self._pool:
            for name, reply in server.ask(self.gather, {}).items():
                x, shape = reply["x"], self.plan.inputs.shape
                x = x.view(-1, *shape) if x.shape[1] == np.prod(shape) else x
                rows = np.arange(len(x))
                site = name, self.plan, self.network, Dense(x.numpy()), rows, server.state
                self._pool.append(Source(*site, y=reply["y"].numpy(), validation=rows[:0]))
        return self._pool

    def round(self, server: Server) -> None:
        state, network, critic = server.state, self.network, self.critic.critic
        sites, shares, weights = self.pool(server), self.plan.shares(), self.weights(server)
        rows, beta = (
            self.critic.coefficients(server, weights),
            matching.betas(self.plan.is_target()),
        )
        rho = self.options.rho * ramp(server.progress)
        seen: list[tuple[Tensor, Tensor]] = []

        def loss() -> Tensor:
            batches = [site.draw() for site in sites]
            z = [network.encode(site.batch(i)) for site, i in zip(sites, batches, strict=True)]
            fixed, values = torch.stack(z).detach(), state["critic"].clone().requires_grad_()
            gain = (rows * torch.stack([critic.means(values, each) for each in fixed])).sum()
            cost = PENALTY * beta @ penalty_between(critic, values, fixed, weights)
            (gradient,) = torch.autograd.grad(cost - gain, values)
            adam_step(state, "critic", gradient, self.critic.rate)

            means = torch.stack([critic.means(state["critic"], each) for each in z])
            labelled = torch.stack(
                [
                    shares[d]
                    * self.plan.task.loss(network.predict(z[d]), sites[d].labels(batches[d]))
                    for d in shares.nonzero().flatten().tolist()
                ]
            ).sum()
            seen.append((labelled.detach(), means.detach()))
            return labelled + rho * (rows * means).sum()

        network.flat.load(state["model"])
        sites[0].progress = server.progress
        sites[0].descend(loss)
        state["model"] = network.flat.copy()
        labelled, means = (torch.stack(column).mean(dim=0) for column in zip(*seen, strict=True))
        self.distances.add(server, matching.distances_from(means))
        self.critic.pull(server, self.weights(server), means, rho)  # for its log
        server.log(loss=float(labelled))
