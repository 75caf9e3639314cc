"""Domain-adversarial training (Ganin et al. 2016): the encoder undoes one discriminator.

Checked against the abstract. Here all sources are one side, and all targets the other. Tried:
`weight` 0.1, 0.3 and 1; `discriminator_rate` 0.003 and 0.02.
"""

from pydantic import Field

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.methods.baselines.aligning import Aligning, sides
from fedmdmn.models.network import Network
from fedmdmn.training.discriminator import AdversarialOptions, Discriminator
from fedmdmn.training.trainer import Term


class DannOptions(AdversarialOptions):
    weight: float = Field(default=1.0, ge=0)


class Dann(Aligning[DannOptions]):
    name = "dann"
    survival = True
    Options = DannOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.discriminator = Discriminator(plan, network, sides(plan), self.options)

    def start(self, server: Server) -> None:
        self.discriminator.start(server)

    def round(self, server: Server) -> None:
        shared, _ = self.discriminator.train(server)
        strength = self.options.weight * ramp(server.progress)
        self.descend(server, self.plan.shares(), self.discriminator.rows, strength, shared)

    def term(self, site: Site, inbox: Payload) -> Term:
        return self.discriminator.term(inbox)
