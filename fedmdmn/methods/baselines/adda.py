"""Adversarial discriminative domain adaptation (Tzeng, Hoffman, Saenko, Darrell 2017).

Train on the sources and freeze. Then the target's copy of the encoder learns to pass its features
off as the frozen one's.

Checked against https://github.com/erictzeng/adda, which trains both players by Adam at a fifth of
the source's rate, and shows the discriminator the network's outputs. Here it sees the encoder's
features, and several targets average one encoder. The finished model is the targets', so it may
score low at the sources. Tried: `weight` 0.0003, 0.003, 0.03 and 0.3.
"""

import torch
from pydantic import Field

from fedmdmn.core.exchange import TOTAL_UPDATE, Payload, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.methods.baselines.aligning import sides
from fedmdmn.models.network import Network
from fedmdmn.training import trainer
from fedmdmn.training.discriminator import AdversarialOptions, Discriminator
from fedmdmn.training.supervised import Supervised
from fedmdmn.training.trainer import Objective


class AddaOptions(AdversarialOptions):
    weight: float | None = Field(default=None, ge=0)


class Adda(Method[AddaOptions]):
    name = "adda"
    averages_updates = False
    survival = True
    Options = AddaOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.supervised = Supervised(plan, network)
        self.discriminator = Discriminator(plan, network, sides(plan), self.options)
        self.first_rounds = (plan.rounds + 1) // 2
        # No label holds the target's encoder in place, and a deep one soon forgets the classes.
        gentle = plan.inputs.modality == "image" or plan.scenario.model.view == "tamed"
        usual = 0.003 if gentle else 0.03
        self.weight = usual if self.options.weight is None else self.options.weight

    def start(self, server: Server) -> None:
        self.discriminator.start(server)

    def round(self, server: Server) -> None:
        state = server.state
        if server.stage < self.first_rounds:
            self.supervised.compressed_round(server, self.first_rounds)
            state["frozen"] = state["model"].clone()
            return
        shared, _ = self.discriminator.train(server, source_model=state["frozen"])
        progress = (server.stage - self.first_rounds) / (self.plan.rounds - self.first_rounds)
        shared["row"] = torch.tensor([-self.weight * ramp(progress)])
        shared["progress"] = torch.tensor(progress)
        sums = server.sum(self.fool, shared, sites=self.plan.targets)
        state["model"] += sums["update"] / len(self.plan.targets)

    @exchange("fool", update=TOTAL_UPDATE)
    def fool(self, site: Site, inbox: Payload) -> Payload:
        network, model = site.network, site.scratch["model"]
        site.progress = float(inbox["progress"])
        inbox = {key: value.to(network.device) for key, value in inbox.items()}
        term = self.discriminator.term(inbox, invert=True, reach=1.0)  # the sources stand still
        return {"update": trainer.descend(site, model, Objective(term=term))["update"]}
