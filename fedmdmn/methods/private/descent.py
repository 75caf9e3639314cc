"""Training under `privacy.epsilon`: a round is one step on clipped, noised gradients.

Each step takes every patient, so nothing rests on which rows were sampled (Abadi et al. 2016, at a
sampling rate of one). The steps have Nesterov's momentum, and the later ones are averaged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Any

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.data.features import Index
from fedmdmn.methods.private.census import Census, Taken
from fedmdmn.methods.private.cohort import Charge, Cohort, site_weights
from fedmdmn.methods.private.tally import Tally
from fedmdmn.models.network import Network

MOMENTUM, AVERAGED = 0.85, 0.75
GRADIENTS = "noised gradients"


@dataclass
class Descent:
    """Some values on their way down a mean loss, plus half of `ridge` times their squares.

    `curvature` is the most that the loss is expected to have.
    """

    values: Tensor
    ridge: Tensor
    curvature: float

    def __post_init__(self) -> None:
        self.average, self._velocity = self.values.clone(), torch.zeros_like(self.values)
        self._step = 1 / (self.curvature + self.ridge)

    @property
    def ahead(self) -> Tensor:
        """Where the next gradient is to be taken."""
        return self.values - self._step * MOMENTUM * self._velocity

    def step(self, gradient: Tensor, round: int, rounds: int) -> None:
        self._velocity = MOMENTUM * self._velocity + gradient + self.ridge * self.ahead
        self.values = self.values - self._step * self._velocity
        averaged = max(round + 1 - int((1 - AVERAGED) * rounds), 1)
        self.average += (self.values - self.average) / averaged


class Private(Method[Any]):
    """It keeps its state in itself, since such a run has no checkpoint."""

    predictor: str
    length: float
    """To which a patient's gradient is cut."""

    def __init__(self, plan: Plan, network: Network, values: int) -> None:
        super().__init__(plan, network)
        self.census, self.tally = Census(plan, network), Tally(plan, network, self.predictor)
        self.sizes["values"] = values
        self.noise = Charge(plan, 1 - self.census.cost).noise
        """Of the mean of a site's answers in all rounds, at a `length` of one."""
        self.weights = site_weights(plan, self.noise * sqrt(2 * values))
        self.patients = self.weights.new_tensor(plan.rows)
        shares = plan.labels.shares
        most = max((share * (1 - share) for share in shares), default=1.0)
        self.label_variance = most * (2 if len(shares) > 2 else 1)
        """The most that the loss curves in the outputs, at a model that knows no input."""

    def begin(self, taken: Taken) -> None:
        """In the place of `start`, since it needs what the census found."""
        raise NotImplementedError

    def asked(self, server: Server, **sent: Tensor) -> Payload:
        charge = Charge(self.plan, (1 - self.census.cost) / self.plan.rounds)
        return charge(self.length, round=torch.tensor(server.round), **sent)

    @staticmethod
    def of_labelled(
        site: Cohort, gradients: Callable[[Tensor, Tensor], Tensor]
    ) -> Callable[[Index], Tensor]:
        """Each row's gradient, given a function of rows and labels; 0 for a row with no label."""

        def of_rows(index: Index) -> Tensor:
            each = gradients(site.features.take(index), torch.from_numpy(site.y[index])).cpu()
            return each.masked_fill_(torch.from_numpy(~site.labelled[index, None]), 0)

        return of_rows
