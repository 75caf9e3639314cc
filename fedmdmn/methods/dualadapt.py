"""DualAdapt (Yao, Gong, Cui, Qi, Zhu, Yang 2022): the targets train only a small predictor each.

A target's own predictor seeks out where it can disagree with the shared one. The sources, on
mixtures of their rows that resemble the target's, train the encoder until the two agree.

Only the setting was checked, against the abstract: the steps and losses are from memory. Here the
labelled side is the sources, not the server. The mixtures are diagonal, on eight principal axes.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedmdmn.core.exchange import TOTAL_LOSS, TOTAL_UPDATE, Payload, PerSite, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import MODEL, Key
from fedmdmn.core.sums import stacked
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import Settings
from fedmdmn.training import trainer
from fedmdmn.training.heads import Heads, disagreement
from fedmdmn.training.mixture import Mixture
from fedmdmn.training.supervised import Supervised

WARM_UP, MIXTURE_ROWS = 0.25, 256
OFFSETS = Key("offsets")
"""(targets, predictor): each target's own predictor, less the shared one."""
MIXTURE = PerSite("feature mixtures", ("mixture",))


class DualAdaptOptions(Settings):
    weight: float = Field(default=1.0, ge=0)
    pseudo_labels: float = Field(default=1.0, ge=0)


class DualAdapt(Method[DualAdaptOptions]):
    name = "dualadapt"
    shares_models = True
    Options = DualAdaptOptions
    regression = False
    self_trains = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.supervised, self.heads = Supervised(plan, network), Heads(network)
        self.mixture = Mixture(network.features, 2 * plan.labels.outputs)
        self.sizes |= {"predictor": len(self.heads.where), "mixture": self.mixture.size}

    def start(self, server: Server) -> None:
        server[OFFSETS] = torch.zeros(len(self.plan.targets), self.sizes["predictor"])

    def round(self, server: Server) -> None:
        plan, model = self.plan, {"model": server[MODEL]}
        if server.progress < WARM_UP:
            self.supervised.round(server, plan.rounds)
            return
        # 1. The sources describe their features.
        ours = stacked(server.ask(self.describe, model, sites=plan.sources), "mixture")
        # 2. Each target trains its own predictor, and describes its features.
        replies = server.ask(self.disagree, model | {"mixtures": ours}, sites=plan.targets)
        replies = {target: replies[target] for target in plan.targets}
        server[OFFSETS] = stacked(replies, "offset")
        # 3. The sources train on their labels, and bring the predictors to agree.
        theirs = {"offsets": server[OFFSETS], "mixtures": stacked(replies, "mixture")}
        sums = server.sum(self.agree, model | theirs, sites=plan.sources, weights=plan.shares())
        server[MODEL] += sums["update"]
        server.log(loss=float(sums["loss"]))

    def model(self, server: Server) -> Model:
        """A target predicts with the mean of the shared predictor and its own."""
        shared = server[MODEL][self.heads.where]
        own = {
            target: {f"predictor.{n}": t for n, t in self.heads.named(shared + offset / 2).items()}
            for target, offset in zip(self.plan.targets, server[OFFSETS], strict=True)
        }
        return Model("network", self.network.flat.named(server[MODEL]), own)

    @exchange("describe", mixture=MIXTURE)
    def describe(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        z = site.apply(site.network.encode, site.sample(MIXTURE_ROWS))
        return {"mixture": self.mixture.fit(z)}

    @exchange("disagree", offset=PerSite("model updates", ("predictor",)), mixture=MIXTURE)
    def disagree(self, site: Site, inbox: Payload) -> Payload:
        network, where, device = site.network, self.heads.where, site.network.device
        shared = inbox["model"][where]
        own = shared + site.state.get("offset", torch.zeros(()))
        network.flat.load(inbox["model"].index_put((where,), own))
        z = site.apply(network.encode, site.sample(MIXTURE_ROWS))  # the encoder is frozen
        familiar = torch.stack([self.mixture.weights(m, z) for m in inbox["mixtures"]]).mean(dim=0)
        mixture, z, familiar = self.mixture.fit(z), z.to(device), familiar.to(device)
        logits = self.heads.outputs(shared.to(device), z)

        def loss() -> Tensor:
            rows = torch.randint(len(z), (self.plan.scenario.train.batch_size or 0,)).to(device)
            mine = network.predict(z[rows])
            taught = cross_entropy(mine, logits[rows].argmax(dim=1), reduction="none")
            apart = disagreement(mine, logits[rows]).mean() / self.sizes["outputs"]
            return self.options.pseudo_labels * (familiar[rows] * taught).mean() - apart

        site.descend(loss, only=network.flat.mask("predictor"))
        site.state["offset"] = offset = network.flat.copy()[where] - shared
        return {"offset": offset, "mixture": mixture}

    @exchange("agree", update=TOTAL_UPDATE, loss=TOTAL_LOSS)
    def agree(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        network = site.network
        shared = inbox["model"][self.heads.where].to(network.device)
        offsets, mixtures = (inbox[key].to(network.device) for key in ("offsets", "mixtures"))

        def loss() -> Tensor:
            x, y = site.labelled_batch()
            z = network.encode(x)
            # Token numbers cannot be mixed, so their features are.
            mixed = network.encode((x + x.roll(1, 0)) / 2) if x.is_floating_point() else None
            mixed = (z + z.roll(1, 0)) / 2 if mixed is None else mixed
            logits = self.heads.outputs(shared, mixed)
            apart = [
                self.mixture.weights(mixture, mixed)
                * disagreement(self.heads.outputs(shared + offset, mixed), logits)
                for offset, mixture in zip(offsets, mixtures, strict=True)
            ]
            labelled = self.plan.task.loss(network.predict(z), y)
            return labelled + self.options.weight * torch.stack(apart).mean()

        return trainer.stepped(site, inbox["model"], loss)
