"""Whether near sources should count for more, rehearsed among the sources.

Each source poses as the target. Its own update shows where its labels would take the model. If its
near neighbours' updates foretell that better than everyone's do, nearness is worth following.
"""

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import Key
from fedmdmn.core.sums import Sums

SUMS = Key("focus sums")
MOST = 0.9
FEWEST = 3
"""With no more sources than this, favouring the nearest throws away more rows than it is worth."""
SLOPES = (0.05, 0.15)
"""Of the rehearsal: no support for nearness, and full support. Noisy updates keep it under 1."""


def near_shares(weights: Tensor, usual: Tensor) -> Tensor:
    """For each row of matching weights, the `usual` shares tilted towards the nearest.

    Cubing triples kappa: labels should come from nearer neighbours than matching uses.
    """
    near = weights.clamp(min=1e-9) ** 3 * usual
    return near / near.sum(dim=1, keepdim=True)


def slope_sums(updates: Tensor, weights: Tensor, usual: Tensor) -> Tensor:
    """The sums xy and xx of the regression of each source's update on its neighbours'.

    `updates` is (sources, values). Both are taken less the usual mean of the other sources'.
    """
    others = usual * (1 - torch.eye(len(usual)))
    everyone = others / others.sum(dim=1, keepdim=True)
    x, y = (near_shares(weights, others) - everyone) @ updates, updates - everyone @ updates
    return torch.stack([(x * y).sum(), x.square().sum()])


def focus(sources: int, slope: float, progress: float) -> float:
    """How far to move the sources' shares towards the nearest.

    The critic needs some rounds to find the neighbours, so the rehearsal takes over from full
    support during the first half of a run.
    """
    rehearsed = float(np.interp(slope, SLOPES, (0, 1)))
    support = 1 + (rehearsed - 1) * min(1.0, 2 * progress)
    return MOST * max(0.0, 1 - (FEWEST / sources) ** 2) * support


class Focus:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def start(self, server: Server) -> None:
        server[SUMS] = torch.zeros(2)

    def add(self, server: Server, sums: Sums, weights: Tensor) -> None:
        """Take in a round's unadapted updates."""
        if len(at := sums.positions) > 2:
            updates = sums.each("update")
            server[SUMS] += slope_sums(updates, weights[at][:, at], self.plan.shares()[at])

    def now(self, server: Server) -> float:
        xy, xx = server[SUMS].tolist()
        return focus(len(self.plan.sources), xy / xx if xx else 0.0, server.progress)
