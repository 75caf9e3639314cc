"""Knowledge distillation based decentralised domain adaptation (Feng et al. 2021).

The sources' models vote on the target's rows, and the target trains on the vote. A source is
weighted by what it adds to the consensus.

Checked against https://github.com/FengHZ/KD3A, which has a weight of 1. Here a source's
contribution is found by leaving it out, not over all subsets, and multiplies its usual share. There
is no mixup. Tried: `weight` 1, 4 and 8.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import UPDATE, Payload, PerSite, Total, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import SOURCE_WEIGHTS
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.training import trainer
from fedmdmn.training.supervised import Supervised


class Kd3aOptions(Settings):
    weight: float = Field(default=4.0, ge=0)
    first_gate: float = Field(default=0.9, ge=0, lt=1)
    last_gate: float = Field(default=0.95, ge=0, lt=1)


def ballots(probabilities: Tensor, gate: float) -> Tensor:
    """Each model's top probability where it passes the gate, else 0; (sources, rows, classes)."""
    top, chosen = probabilities.max(dim=2, keepdim=True)
    return torch.zeros_like(probabilities).scatter_(2, chosen, top * (top > gate))


def consensus_focus(votes: Tensor) -> Tensor:
    """How much support the winning classes lose, a row, without each source's `ballots`."""
    total = votes.sum(dim=0)
    return (total.amax(dim=1) - (total - votes).amax(dim=2)).mean(dim=1)


class Kd3a(Method[Kd3aOptions]):
    name = "kd3a"
    shares_models = True
    Options = Kd3aOptions
    regression = False
    self_trains = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.supervised = Supervised(plan, network, unsummed=("update",))

    def start(self, server: Server) -> None:
        server[SOURCE_WEIGHTS] = self.plan.shares()

    def round(self, server: Server) -> None:
        state, plan, weight = server.state, self.plan, self.options.weight
        sources = self.supervised.updates(server, plan.sources, server[SOURCE_WEIGHTS])
        server.log(loss=float(sources["loss"]))
        shared = {"model": state["model"], "updates": sources.each("update")}
        targets = server.sum(self.distil, shared, sites=plan.targets)

        focus = plan.shares()
        focus[~plan.is_target()] *= targets["focus"] / len(plan.targets)
        if focus.sum() > 0:
            server[SOURCE_WEIGHTS] = server[SOURCE_WEIGHTS].lerp(focus / focus.sum(), 0.1)
        # The targets count as `weight` more sources, as far as their rows pass the gate.
        own = targets.each("passed") / len(plan.targets) * weight / (len(plan.sources) + weight)
        theirs = torch.zeros(len(plan.sites)).masked_scatter(plan.is_target(), own)
        update = sources.weighted("update", server[SOURCE_WEIGHTS])
        state["model"] += (1 - own.sum()) * update + targets.weighted("update", theirs)

    @exchange(
        "distil",
        update=UPDATE,
        focus=Total("vote summaries", ("sources",)),
        passed=PerSite("vote summaries"),
    )
    def distil(self, site: Site, inbox: Payload) -> Payload:
        network, options = site.network, self.options
        gate = options.first_gate + site.progress * (options.last_gate - options.first_gate)
        batches = [site.batch() for _ in range(self.plan.scenario.train.local_steps or 1)]
        network.eval()
        outputs = []
        with torch.no_grad():
            for update in inbox["updates"]:
                network.flat.load(inbox["model"] + update)
                outputs.append(torch.cat([network(x) for x in batches]))
        votes = ballots(torch.stack(outputs).softmax(dim=2), gate)
        support, winner = votes.sum(dim=0).max(dim=1)
        passed = (support > 0).float()
        lessons = zip(batches, winner.chunk(len(batches)), passed.chunk(len(batches)), strict=True)

        def loss() -> Tensor:
            x, y, counts = next(lessons)
            return (counts * functional.cross_entropy(network(x), y, reduction="none")).mean()

        update = trainer.stepped(site, inbox["model"], loss)["update"]
        return {"update": update, "focus": consensus_focus(votes), "passed": passed.mean()}
