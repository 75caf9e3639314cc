"""Which sites are alike: measured once, before any method has drawn them together.

Alignment erases the differences that it is steered by, so a trained encoder is a poor witness.
The survey trains a critic of its own on the untrained encoder's features. A critic finds some
difference between any two samples, so it trains on half of each site and is judged on the rest.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.sums import stacked
from fedmdmn.diagnostics.distances import Distances, held_out_distances
from fedmdmn.models.network import Network
from fedmdmn.seeds import seed_of
from fedmdmn.training.critic import MEANS, CriticTraining
from fedmdmn.training.matching import coefficients, matching_weights

MEASURED_ROWS = 1024


def halves(site: Site) -> tuple[Site, Site]:
    """The site with one of each pair of its units, and with the other.

    Rows are paired at random. Stretches are paired in order, so that both halves have as much of
    each recording: it may be the only one of its class.
    """
    unit = site.units(site.training)
    if not unit.any():  # a lone unit cannot be parted
        return site, site
    rng = np.random.default_rng(seed_of(site.plan.scenario.seed, "halves", site.name))
    place = rng.permutation(unit) if site.unit is None else unit
    first = rng.integers(2, size=len(place))[place // 2] == place % 2
    seen, unseen = (replace(site, training=site.training[half]) for half in (first, ~first))
    return seen, unseen


@contextmanager
def _borrowing(network: Network) -> Iterator[None]:
    """The survey's steps fall between the method's, which must find the network as it left it."""
    values, training = network.flat.copy(), network.training
    yield
    network.flat.load(values)
    network.train(training)


class Survey(CriticTraining):
    scratch_space = "survey"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, "survey", rate=1e-2, probe=512)

    def cache(self, site: Site, model: Tensor) -> None:
        with _borrowing(site.network):
            super().cache(halves(site)[0], model)

    def run(self, server: Server) -> Distances:
        """`server` is the survey's own, with the first model."""
        count, model = len(self.plan.sites), server.state["model"]
        if count == 1:
            return Distances(*torch.zeros(3, 1, 1))
        self.start(server)
        exchanges = 6 if self.plan.scenario.preset == "few-exchanges" else 30
        uniform = matching_weights(torch.zeros(count, count), 0.0)
        self.train(server, model, coefficients(uniform, torch.ones(count)), exchanges)
        replies = server.ask(self.measure, {"model": model, "critic": server.state[self.name]})
        seen, unseen, variances, units = (
            stacked(replies, field) for field in ("seen", "unseen", "variances", "units")
        )
        return held_out_distances(seen, unseen, variances.clamp(min=0), units.clamp(min=1))

    @exchange("measure", seen=MEANS, unseen=MEANS, variances=MEANS, units=PerSite(MEANS.kind))
    def measure(self, site: Site, inbox: Payload) -> Payload:
        """`units` is how many equal independent units the unseen rows are worth (Kish)."""
        rows = halves(site)[1].sample(MEASURED_ROWS)
        with _borrowing(site.network):
            site.network.flat.load(inbox["model"])
            scores = self.critic.scores(inbox["critic"], site.apply(site.network.encode, rows))
        unit, means = torch.from_numpy(site.units(rows)), scores.mean(dim=0)
        sizes = unit.bincount().float()
        units = len(rows) ** 2 / sizes.square().sum()
        sums = scores.new_zeros(len(sizes), len(means)).index_add_(0, unit, scores - means)
        return {
            "seen": self.critic.means(inbox["critic"], site.scratch["probe"]),
            "unseen": means,
            "variances": (sums * units / len(rows)).square().sum(dim=0) / (units - 1).clamp(min=1),
            "units": units,
        }
