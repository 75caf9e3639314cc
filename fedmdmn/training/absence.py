"""Who takes part in a round, and who lags. And how to do without the sites that are absent."""

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import Key
from fedmdmn.privacy.masks import FEWEST
from fedmdmn.seeds import seed_of
from fedmdmn.training import matching

SMOOTHED, HEARD = Key("smoothed"), Key("heard")


def present(plan: Plan, round: int) -> tuple[str, ...]:
    """The sites of a round: every target, and the sampled sources less those that drop out.

    At least one source stays, and three under masks. Everyone takes part in the work before and
    after the rounds. The draw follows from the seed and the round.
    """
    settings = plan.scenario.participation
    if settings.full or not 0 <= round < plan.schedule.most_rounds:
        return plan.sites
    random = np.random.default_rng(seed_of(plan.scenario.seed, "participation", round))
    count = max(1, int(settings.fraction * len(plan.sources) + 0.5))
    order, fewest = (
        random.permutation(len(plan.sources)),
        FEWEST if plan.scenario.privacy.masks else 1,
    )
    stayed = order[:count][random.random(count) >= settings.dropout]
    if len(stayed) < fewest:
        stayed = order[:fewest]
    here = {*plan.targets, *(plan.sources[i] for i in stayed)}
    return tuple(site for site in plan.sites if site in here)


def pace(plan: Plan, site: str, round: int) -> float:
    """The share of its local steps that a site has time for: at a straggler, any in (0, 1]."""
    chance = plan.scenario.participation.stragglers
    if not chance or site in plan.targets or not 0 <= round < plan.schedule.most_rounds:
        return 1.0
    draw = (seed_of(plan.scenario.seed, "pace", site, round) + 1) / 2**63
    return min(1.0, draw / chance)


def shares_among(shares: Tensor, here: Tensor) -> Tensor:
    """The shares of the sites that are `here`, were they the only ones."""
    return shares if here.all() else shares[here] / shares[here].sum().clamp(min=1e-30)


def betas_among(plan: Plan, here: Tensor) -> Tensor:
    """Each site's weight in the domain loss, were those `here` the only ones."""
    beta = torch.zeros(len(here))
    beta[here] = matching.betas(plan.is_target()[here])
    return beta


class SmoothedDistances:
    """A running mean of the distances between sites, over the rounds in which both took part."""

    def __init__(self, plan: Plan, keep: float) -> None:
        self.plan, self.keep, self.full = plan, keep, plan.scenario.participation.full

    def start(self, server: Server) -> None:
        for key in (SMOOTHED,) if self.full else (SMOOTHED, HEARD):
            server[key] = torch.zeros(len(self.plan.sites), len(self.plan.sites))

    def add(self, server: Server, distances: Tensor) -> None:
        if not self.full:  # a mean from an earlier critic cannot be set against a new one
            here = self.plan.among(server.present)
            measured = here[:, None] & here
            server[HEARD] = self.keep * server[HEARD] + (1 - self.keep) * measured
            distances = distances * measured
        server[SMOOTHED] = self.keep * server[SMOOTHED] + (1 - self.keep) * distances

    def now(self, server: Server) -> Tensor:
        return server[SMOOTHED] if self.full else aged_distances(server[SMOOTHED], server[HEARD])


def aged_distances(smoothed: Tensor, heard: Tensor) -> Tensor:
    """Smoothed distances when a pair of sites is measured only in some rounds.

    `heard` is 1 for a measured pair and 0 for another, smoothed as the distances are. So the ratio
    is a mean in which old measurements count for less. A pair with none gets its row's mean.
    """
    known = (heard > 1e-6).fill_diagonal_(False)
    distances = torch.where(known, smoothed / heard, 0.0)
    usual = distances.sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
    return torch.where(known, distances, usual).fill_diagonal_(0) * heard.max()
