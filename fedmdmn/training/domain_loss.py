"""MDMN's domain loss across sites: the critic raises it, and each site lowers its own term.

With critic means `M`, matching weights `w` and site weights `beta`, the loss is
`sum_s beta[s] (M[s, s] - sum_d w[s, d] M[d, s])`. Absent sites are left out of both sums.
"""

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import adversary_rate
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import MATCHING, MODEL
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.training import absence, matching
from fedmdmn.training.critic import CriticTraining
from fedmdmn.training.local_steps import Pull
from fedmdmn.training.trainer import WrittenOut


class CriticOptions(Settings):
    critic_exchanges: int | None = Field(default=None, ge=1)
    critic_rate: float | None = Field(default=None, gt=0)


class DomainLoss(CriticTraining):
    def __init__(self, plan: Plan, network: Network, options: CriticOptions) -> None:
        rate = options.critic_rate or adversary_rate(network.features)
        super().__init__(plan, network, "critic", rate, probe=128)
        steps = plan.scenario.train.local_steps or 1
        usual = 1 if plan.scenario.preset == "few-exchanges" else (steps + 1) // 2
        self.exchanges = options.critic_exchanges or usual

    def coefficients(self, server: Server, weights: Tensor) -> Tensor:
        """R, such that the loss is `(R * means).sum()`."""
        here = self.plan.among(server.present)
        beta = absence.betas_among(self.plan, here)
        return matching.coefficients(matching.among(weights, here), beta)

    def ascend(self, server: Server, weights: Tensor) -> Tensor:
        """Take the critic's steps, and return its means."""
        return self.train(server, server[MODEL], self.coefficients(server, weights), self.exchanges)

    def pull(self, server: Server, weights: Tensor, means: Tensor, rho: float) -> Pull:
        """`rho` times the loss, for the sites' local steps. Logs the loss and the weights."""
        here, rows = self.plan.among(server.present), self.coefficients(server, weights)
        targets = [self.plan.index[target] for target in self.plan.targets]
        server[MATCHING] = rho * matching.among(weights, here)[targets]
        server.log(
            domain_loss=float((rows * means).sum()),
            weights={t: weights[self.plan.index[t]].tolist() for t in self.plan.targets},
        )
        return Pull(
            rows * rho,
            size=absence.betas_among(self.plan, here),
            shared={"critic": server.state[self.name]},
            each={"gap": matching.gaps(means, matching.among(weights, here))},
        )

    def term(self, site: Site, inbox: Payload) -> WrittenOut:
        """This site's clamped term."""
        critic, row, gap = (inbox[key].to(site.network.device) for key in ("critic", "row", "gap"))
        weight, bias, heads = self.critic.parts(critic)
        start: list[Tensor] = []

        def slope(z: Tensor) -> Tensor:
            hidden = functional.linear(z, weight, bias).relu_()
            start.append(means := functional.linear(hidden.mean(dim=-2), heads))
            pull = (matching.clamped(row, means, start[0], gap) @ heads).div_(z.shape[-2])
            return hidden.sign_().mul_(pull.unsqueeze(-2)) @ weight

        return WrittenOut(slope)
