"""Multiple domain matching (Li, Murias, Major, Dawson, Carlson 2018), federated.

It departs from the paper in these ways. `mdmn-pooled` has neither of the first two.

- The critic's gradient penalty is taken at a site's own features, since points between two sites'
  features would need both sites' rows.
- A site's term for a head stops once its mean has moved half of the round's gap. Alone the term has
  no floor, and over several local steps the features would run away.
- With `relative`, distances are divided by their row's mean size, so that one kappa suits features
  of any scale.
- The penalty is one-sided, since a slope under 1 breaks no constraint.
- With more heads than hidden units, the penalty shrinks each head by as much, but in a direction
  that is worked out from all sites' rows (`Critic.head_penalty`).
- Sources share the labelled loss by their rows, as in FedAvg, so that a tiny site does not weigh as
  much as a large one.
"""

from pydantic import Field
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Method, Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.models.network import Network
from fedmdmn.training.absence import SmoothedDistances
from fedmdmn.training.domain_loss import CriticOptions, DomainLoss
from fedmdmn.training.local_steps import LocalSteps
from fedmdmn.training.matching import distances_from, matching_weights
from fedmdmn.training.supervised import Supervised
from fedmdmn.training.trainer import Objective

SMOOTHING = 0.9


class MdmnOptions(CriticOptions):
    rho: float = Field(default=0.1, ge=0)
    kappa: float = Field(default=3.0, ge=0)
    relative: bool = True


class Mdmn(Method[MdmnOptions]):
    name = "mdmn"
    survival = True
    Options = MdmnOptions
    allows_absence = True
    needs_a_target = False

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.critic = DomainLoss(plan, network, self.options)
        self.distances = SmoothedDistances(plan, SMOOTHING)
        self.steps = LocalSteps(plan, network, self.objective)
        self.alone = Supervised(plan, network) if len(plan.sites) == 1 else None

    def start(self, server: Server) -> None:
        self.critic.start(server)
        self.distances.start(server)

    def round(self, server: Server) -> None:
        if self.alone:  # there is nothing to match
            self.alone.average(server, self.plan.shares())
            return
        # 1. The critic raises the domain loss L_D.
        means = self.critic.ascend(server, self.weights(server))
        # 2. Distances are smoothed, and nearer sites weigh more.
        self.distances.add(server, distances_from(means))
        weights = self.weights(server)
        # 3. The encoder and predictor lower L_Y + rho L_D.
        rho = self.options.rho * ramp(server.progress)
        domain_loss = self.critic.pull(server, weights, means, rho)
        self.steps.descend(server, self.plan.shares(), domain_loss)

    def weights(self, server: Server) -> Tensor:
        """`w[s] = softmax over d != s of (-kappa * l[s, d])`."""
        options = self.options
        return matching_weights(self.distances.now(server), options.kappa, options.relative)

    def objective(self, site: Site, inbox: Payload) -> Objective:
        """A site's own part of L_Y + rho L_D."""
        return Objective(labelled=inbox["share"], term=self.critic.term(site, inbox))
