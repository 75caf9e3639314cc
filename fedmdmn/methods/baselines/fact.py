"""Federated adversarial cross training (Schrod, Lippl, Schäfer, Altenbuchinger 2023).

Predictors fitted at different sources disagree where the target's features lie outside theirs.
The target trains the encoder until they agree.

Checked against the abstract and https://github.com/jonas-lippl/FACT, whose weight is 1 / classes.
Here two random halves of the sources train each round, so that it sees as many rows as other
methods; `all_sources: false` draws two sources, as published. The target runs the predictors
without dropout. Tried: `weight` 0.1, 0.3, 1 and 3.
"""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.exchange import TOTAL_LOSS, TOTAL_UPDATE, Payload, Total, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.training import trainer
from fedmdmn.training.heads import Heads, disagreement
from fedmdmn.training.supervised import Supervised


class FactOptions(Settings):
    weight: float | None = Field(default=None, ge=0)
    all_sources: bool = True


class Fact(Method[FactOptions]):
    name = "fact"
    shares_models = True
    Options = FactOptions
    regression = False
    self_trains = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.supervised = Supervised(plan, network, unsummed=("update",))
        authors = 1 / plan.labels.outputs  # they take the mean over classes, not the sum
        vector = 0.1 if plan.scenario.model.view == "tamed" else 3.0
        usual = {"vector": vector, "counts": authors}.get(plan.inputs.modality, 0.3)
        self.weight = usual if self.options.weight is None else self.options.weight
        self.in_predictor = network.flat.mask("predictor")
        self.heads = Heads(network)
        self.where = self.heads.where
        self.sizes["predictor"] = len(self.where)

    def groups(self) -> tuple[list[str], list[str]]:
        """Two random sources, or two random halves of them all. A lone source is on both sides."""
        drawn = [self.plan.sources[i] for i in torch.randperm(len(self.plan.sources))]
        drawn = drawn if self.options.all_sources else drawn[:2]
        return drawn[::2], drawn[1::2] or drawn

    def round(self, server: Server) -> None:
        model, index, groups = server.state["model"], self.plan.index, self.groups()
        sites = [site for site in index if site in groups[0] + groups[1]]
        shares = self.plan.shares() if self.options.all_sources else torch.ones(len(index))
        shares = shares * self.plan.among(sites) / shares[self.plan.among(sites)].sum()
        before, sums = model.clone(), self.supervised.average(server, shares)
        own = {site: (before + r["update"])[self.where] for site, r in sums.replies.items()}

        predictors, sizes = [], []
        for group in groups:
            each = {site: {"predictor": own[site]} for site in group}
            sizes.append(shares[self.plan.among(group)].sum())
            sums = server.sum(self.refit, {"model": model}, each, weights=shares / sizes[-1])
            predictors.append(sums["predictor"])

        shared = {"model": model, "predictors": torch.stack(predictors)}
        sums = server.sum(self.agree, shared, None, self.plan.targets, self.plan.target_shares())
        model += sums["update"]
        model[self.where] = predictors[0].lerp(predictors[1], sizes[1] / sum(sizes))
        server.log(domain_loss=float(sums["loss"]))

    @exchange("refit", predictor=Total("model updates", ("predictor",)))
    def refit(self, site: Site, inbox: Payload) -> Payload:
        """Fit this source's predictor to the averaged encoder."""
        assert isinstance(site, Source)
        network = site.network
        network.flat.load(inbox["model"].index_put((self.where,), inbox["predictor"]))

        def loss() -> Tensor:
            x, y = site.labelled_batch()
            with torch.no_grad():
                z = network.encode(x)
            return self.plan.task.loss(network.predict(z), y)

        site.descend(loss, key="refit", only=self.in_predictor)
        return {"predictor": network.flat.copy()[self.where]}

    @exchange("agree", update=TOTAL_UPDATE, loss=TOTAL_LOSS)
    def agree(self, site: Site, inbox: Payload) -> Payload:
        network, predictors = site.network, inbox["predictors"].to(site.network.device)

        def loss() -> Tensor:
            z = network.encode(site.batch())
            first, second = (self.heads.outputs(values, z) for values in predictors)
            return self.weight * disagreement(first, second).mean()

        return trainer.stepped(site, inbox["model"], loss, decay=False)
