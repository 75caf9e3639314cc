"""Source hypothesis transfer (Liang, Hu, Feng 2020).

The sources train a model. Each target then freezes its predictor, and trains an encoder of its own
to give sure and varied predictions. Nothing leaves a target until it hands in that encoder.
The paper has no check, and `fall_back: false` gives its form.

Checked against https://github.com/tim-learn/SHOT. Here the source model is FedAvg's, with no label
smoothing, bottleneck or weight normalisation. Centroids come from a sample of the target's rows
each round, and `weight` stands in for the lower learning rate of that code's backbone.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import UPDATE, Payload, exchange
from fedmdmn.core.method import Anchored, Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import MODEL
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import Settings
from fedmdmn.training.harm_check import HarmCheck
from fedmdmn.training.self_training import information_loss
from fedmdmn.training.supervised import Supervised

ROWS_A_CLASS, FEWEST_ROWS = 20, 512
"""How many of a target's rows a round labels by their nearest centroids."""


class ShotOptions(Settings):
    weight: float = Field(default=0.3, ge=0)
    pseudo_labels: float = Field(default=0.3, ge=0)
    fall_back: bool = True


def nearest_centroids(z: Tensor, probabilities: Tensor) -> Tensor:
    """Each row's class by the nearest class centroid in angle, found twice over."""
    directions = functional.normalize(functional.pad(z, (0, 1), value=1.0), dim=1)
    members, classes = probabilities, probabilities.argmax(dim=1)
    for _ in range(2):
        likeness = directions @ functional.normalize(members.T @ directions, dim=1).T
        empty = classes.bincount(minlength=members.shape[1]) == 0
        classes = likeness.masked_fill(empty, -torch.inf).argmax(dim=1)
        members = functional.one_hot(classes, members.shape[1]).float()
    return classes


class Shot(Method[ShotOptions], Anchored):
    name = "shot"
    Options = ShotOptions
    regression = averages_updates = False
    self_trains = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.supervised = Supervised(plan, network)
        self.check = HarmCheck(plan, network, self.options.fall_back)
        self.first_rounds = (plan.rounds + 1) // 2

    def round(self, server: Server) -> None:
        if server.stage < self.first_rounds:
            self.supervised.compressed_round(server, self.first_rounds)
            return
        done, rounds = server.stage - self.first_rounds, self.plan.rounds - self.first_rounds
        shared = {"progress": torch.tensor(done / rounds)}
        shared |= {} if done else {"model": server[MODEL]}
        server.ask(self.adapt, shared, sites=self.plan.targets)

    def finish(self, server: Server) -> None:
        if self.plan.rounds == self.first_rounds:
            return
        replies = server.ask(self.hand_in, {}, sites=self.plan.targets)
        own = {target: server[MODEL] + reply["update"] for target, reply in replies.items()}
        for target in self.check.passed(server, server[MODEL], own, self.plan.shares()):
            server.state[f"own {target}"] = own[target]

    def model(self, server: Server) -> Model:
        named, state = self.network.flat.named, server.state
        own = {t: named(state[f"own {t}"]) for t in self.plan.targets if f"own {t}" in state}
        return Model("network", named(server[MODEL]), own)

    def unadapted(self, server: Server) -> Model:
        return Model("network", self.network.flat.named(server[MODEL]))

    @exchange("adapt")
    def adapt(self, site: Site, inbox: Payload) -> Payload:
        network, train, classes = site.network, self.plan.scenario.train, self.sizes["outputs"]
        assert train.local_steps and train.batch_size
        if "model" in inbox:
            site.state["source"] = site.state["model"] = inbox["model"]
        network.flat.load(site.state["model"])
        site.progress = float(inbox["progress"])
        rows = site.sample(max(FEWEST_ROWS, ROWS_A_CLASS * classes))
        z = site.apply(network.encode, rows).to(network.device)
        with torch.no_grad():
            taught = nearest_centroids(z.cpu(), network.predict(z).softmax(dim=1).cpu())
        even = torch.full((classes,), 1 / classes, device=network.device)

        def loss() -> Tensor:
            drawn = torch.randint(len(rows), (train.batch_size or 0,))
            network.predictor.eval()
            logits = network(site.batch(rows[drawn.numpy()]))
            learnt = functional.cross_entropy(logits, taught[drawn].to(network.device))
            own = information_loss(logits, even) + self.options.pseudo_labels * learnt
            return self.options.weight * own

        # It trains in half of the rounds, so it takes twice the steps in each.
        site.descend(loss, steps=2 * train.local_steps, only=network.flat.mask("encoder"))
        site.state["model"] = network.flat.values
        return {}

    @exchange("hand_in", update=UPDATE)
    def hand_in(self, site: Site, inbox: Payload) -> Payload:
        return {"update": site.state["model"] - site.state["source"]}
