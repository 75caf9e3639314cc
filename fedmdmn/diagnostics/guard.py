"""The guard: find sources whose labels conflict, with no target label and no row moved.

Each source briefly trains a model of its own. Its nearest sources' models are then scored on its
rows, and only tables of classes by classes come back.
"""

from dataclasses import asdict

import torch
from torch import Tensor

from fedmdmn.core.exchange import CLASS_COUNTS, UPDATE, Payload, PerSite, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.sums import stacked
from fedmdmn.diagnostics import conflict_words, peer_auc
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.diagnostics.label_conflict import Evidence, find_conflicts
from fedmdmn.diagnostics.warnings import FAR
from fedmdmn.models.network import Network
from fedmdmn.training import trainer
from fedmdmn.training.trainer import Objective

MOST_PEERS, CHECKED_ROWS, SOLO_ROUNDS = 8, 512, 8
TABLES = PerSite("agreement tables", ("peers", "outputs", "outputs"))


class Guard(Part):
    name = "guard"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.sizes["peers"] = min(MOST_PEERS, len(plan.sources) - 1)

    def trust(self, server: Server) -> Tensor:
        """1 for each site, and 0 for one whose labels are to be left out. Writes the warnings."""
        plan, sources, classes = self.plan, self.plan.sources, self.plan.labels.classes
        if not classes or len(sources) < 2:
            return torch.ones(len(plan.sites))
        found = find_conflicts(self._evidence(server))
        named = {sources[number]: finding for number, finding in found.findings.items()}
        server.record(
            label_conflict={sources[s]: round(1 - a, 4) for s, a in found.agreement.items()}
        )
        if not found.majority:
            server.warn(conflict_words.unsettled(named, classes))
            return torch.ones(len(plan.sites))
        server.record(label_findings={site: asdict(finding) for site, finding in named.items()})
        for site, finding in named.items():
            server.warn(conflict_words.notice(site, finding, classes))
        return (~plan.among(site for site, finding in named.items() if finding.left_out)).float()

    def _evidence(self, server: Server) -> Evidence:
        sources, model = self.plan.sources, server.state["model"]
        distances = Distances.at(server).among(~self.plan.is_target())
        nearest = distances.values.clone().fill_diagonal_(torch.inf).argsort(dim=1, stable=True)
        peers = nearest[:, : self.sizes["peers"]]
        solo = stacked(server.ask(self.train_alone, {"model": model}, sites=sources), "update")
        sent = {
            site: {"peers": model + solo[own]} for site, own in zip(sources, peers, strict=True)
        }
        replies = server.ask(self.score_peers, {}, sent)
        tables, pairs, units = (
            stacked(replies, field).double().numpy() for field in ("tables", "pairs", "units")
        )

        def remote(source: int) -> bool:
            return distances.remoteness(source, torch.arange(len(sources)) != source) > FAR

        return Evidence(peers.numpy(), tables, pairs, units, remote)

    @exchange("train_alone", update=UPDATE)
    def train_alone(self, site: Site, inbox: Payload) -> Payload:
        steps = SOLO_ROUNDS * max(site.plan.scenario.train.local_steps or 0, 5)
        reply = trainer.descend(site, inbox["model"], Objective(), key="solo", steps=steps)
        del site.state["solo"]
        return {"update": reply["update"]}

    @exchange("hear", tables=TABLES, pairs=TABLES, units=PerSite(CLASS_COUNTS.kind, ("outputs",)))
    def score_peers(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        rows = site.sample(CHECKED_ROWS)
        y, scores = site.labels(rows).cpu(), []
        for peer in inbox["peers"]:
            site.network.flat.load(peer)
            scores.append(site.apply(site.network, rows).log_softmax(dim=1))
        unit = torch.from_numpy(site.units(rows))
        return {
            "tables": torch.stack([peer_auc.agreement_table(each, y) for each in scores]),
            "pairs": torch.stack([peer_auc.pair_table(each, y) for each in scores]),
            "units": peer_auc.class_units(y, unit, self.sizes["outputs"]),
        }
