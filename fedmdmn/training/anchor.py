"""An unadapted model, trained beside an adapted one: to steer it, to check it, and to fall back on.

Nothing here reads a target's labels, and only a few means leave a site.
"""

from collections.abc import Sequence
from math import ceil, prod

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fedmdmn.core.exchange import Handler, Payload, PerSite, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import MODEL, Key
from fedmdmn.core.sums import Sums, stacked
from fedmdmn.data.features import Index
from fedmdmn.errors import Notice
from fedmdmn.models.network import Network
from fedmdmn.training import agreement, clusters
from fedmdmn.training.supervised import Supervised

ANCHOR, CLUSTERING, COHERENCES = Key("anchor"), Key("clustering"), Key("coherences")
ROWS, MOST_VALUES, MEASUREMENTS = 512, 2**25, 10
GAPS = PerSite("agreement sums", ("pair",))

FIRM = (0.45, 0.65)
"""The anchor's coherence at a target, over that of the sources' labels: no trust, and full trust.

Mistakes that fall at random lower that ratio to about the square of the anchor's kappa. Adapting
sharpens what the anchor believes, so from a poor start it is as likely to end wrong as right.
"""
FAITHFUL = (0.1, 0.25)
"""The same, for the two models' agreement. A collapsed or scrambled model has next to none."""


class Anchor(Supervised):
    name = memory = "anchor"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, unsummed=("update",))  # for `Focus`
        self.sizes["pair"] = 2
        self.as_they_are = plan.inputs.modality in ("vector", "counts") or (
            plan.scenario.model.pretrained is not None and plan.scenario.model.freeze == "all"
        )
        """Whether near rows mean anything before the anchor has encoded them."""

    def start(self, server: Server, shares: Tensor) -> None:
        server[ANCHOR] = server[MODEL].clone()
        server[COHERENCES] = torch.zeros(len(self.plan.targets), 2)
        self._measure_clustering(server, shares)

    def advance(self, server: Server, shares: Tensor) -> Sums:
        """A round of FedAvg, on the batches that `fedavg` draws. Gives the sources' replies."""
        here = self.plan.among(server.present) & (shares > 0)
        replies = self.average(server, shares * here / shares[here].sum(), ANCHOR)
        if server.round % ceil(self.plan.rounds / MEASUREMENTS):
            return replies
        if not self.as_they_are:  # and clusters of the anchor's own features would only echo it
            self._measure_clustering(server, shares)
        elif self.plan.labels.classes and server[CLUSTERING] > clusters.CLEAR[0] / 2:
            found = stacked(self._ask_targets(server, self.weigh_shares), "coherences")
            server[COHERENCES] = server[COHERENCES].lerp(found, 0.4) if server.round else found
        return replies

    def predictions(self, server: Server) -> tuple[Tensor, Tensor, Tensor]:
        """For each target: the mean probabilities, the predicted shares, and the mean doubt."""
        replies = self._ask_targets(server, self.predict)
        return stacked(replies, "mean"), stacked(replies, "shares"), stacked(replies, "doubt")

    def kept(self, server: Server) -> Tensor:
        """How much of the adaptation each target keeps, from 0 to 1. Records and warns."""
        models = {"model": server[ANCHOR], "adapted": server[MODEL]}
        replies, found = server.ask(self.compare, models, sites=self.plan.targets), {}
        for target in self.plan.targets:
            agreed = agreement.beyond_chance(replies[target]["between"])
            coherent = agreement.beyond_chance(replies[target]["neighbours"])
            coherent = min(1.0, coherent / max(float(server[CLUSTERING]), 1e-6))
            firm, faithful = agreement.rising(coherent, FIRM), agreement.rising(agreed, FAITHFUL)
            found[target] = {"kept": firm * faithful, "agreement": agreed, "coherence": coherent}
            if firm * faithful < 0.5:
                server.warn(_undone(target, firm * faithful, firm < faithful))
        server.record(
            adaptation={t: {k: round(v, 3) for k, v in own.items()} for t, own in found.items()}
        )
        return torch.tensor([own["kept"] for own in found.values()])

    def _ask_targets(self, server: Server, handler: Handler) -> dict[str, Payload]:
        replies = server.ask(handler, {"model": server[ANCHOR]}, sites=self.plan.targets)
        return {target: replies[target] for target in self.plan.targets}

    def _labelled(self, shares: Tensor) -> Sequence[str]:
        return [site for site in self.plan.sources if shares[self.plan.index[site]] > 0]

    def _measure_clustering(self, server: Server, shares: Tensor) -> None:
        """How far a row's neighbours share its label at the sources, from 0 to 1."""
        model = {} if self.as_they_are else {"model": server[ANCHOR]}
        sums = server.sum(self.clustering, model, sites=self._labelled(shares), weights=shares)
        if sums.replies:
            server[CLUSTERING] = torch.tensor(agreement.beyond_chance(sums["gaps"]))

    def _rows(self, site: Site) -> Index:
        width = prod(site.features.take(site.training[:1]).shape) if self.as_they_are else 1
        return site.sample(min(ROWS, MOST_VALUES // width))

    def _points(self, site: Site, rows: Index) -> Tensor:
        return (
            site.features.take(rows) if self.as_they_are else site.apply(site.network.encode, rows)
        )

    def _labelling(self, y: Tensor) -> Tensor:
        classes = len(self.plan.labels.classes)
        return (one_hot(y, classes) if classes else y.reshape(len(y), -1)).float()

    def _predicted(self, site: Site, model: Tensor, rows: Index) -> Tensor:
        site.network.flat.load(model)
        outputs = site.apply(site.network, rows)
        return self._labelling(outputs.argmax(dim=1) if self.plan.labels.classes else outputs)

    @exchange("clustering", gaps=Total(GAPS.kind, GAPS.shape))
    def clustering(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if "model" in inbox:
            site.network.flat.load(inbox["model"])
        rows = self._rows(site)
        labels = self._labelling(site.labels(rows).cpu())
        return {"gaps": agreement.neighbour_gaps(self._points(site, rows), labels)}

    @exchange(
        "predict",
        mean=PerSite("predicted shares", ("outputs",)),
        shares=PerSite("predicted shares", ("outputs",)),
        doubt=PerSite("predicted shares"),
    )
    def predict(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        probabilities = site.apply(site.network, site.sample(ROWS // 2)).softmax(dim=1)
        sure, classes = probabilities.max(dim=1)
        shares = self._labelling(classes).mean(dim=0)
        return {"mean": probabilities.mean(dim=0), "shares": shares, "doubt": 1 - sure.mean()}

    @exchange("weigh_shares", coherences=GAPS)
    def weigh_shares(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        rows, sources = self._rows(site), torch.tensor(self.plan.labels.shares)
        log_p = site.apply(site.network, rows).log_softmax(dim=1)
        return {"coherences": clusters.coherences(self._points(site, rows), log_p, sources)}

    @exchange("compare", between=GAPS, neighbours=GAPS)
    def compare(self, site: Site, inbox: Payload) -> Payload:
        rows = self._rows(site)
        adapted, anchored = (self._predicted(site, inbox[k], rows) for k in ("adapted", "model"))
        return {
            "between": agreement.gaps(anchored, adapted),
            "neighbours": agreement.neighbour_gaps(self._points(site, rows), anchored),
        }


def _undone(target: str, kept: float, unsure_start: bool) -> Notice:
    why = (
        "the unadapted model gives unlike predictions to rows that are alike, so adapting had no "
        "firm start"
        if unsure_start
        else "the adapted model agrees with the unadapted one little more than by chance"
    )
    return Notice(
        target,
        "adaptation-undone",
        f'At "{target}" {why}. Its model keeps {kept:.0%} of the adaptation. Label a few of its '
        "rows before you rely on the predictions.",
    )
