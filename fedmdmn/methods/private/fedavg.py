"""`fedavg` under `privacy.epsilon`: one step a round, on all of each source's patients."""

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.methods.fedavg import FedAvgOptions
from fedmdmn.methods.private.census import Taken
from fedmdmn.methods.private.cohort import Cohort
from fedmdmn.methods.private.descent import GRADIENTS, Descent, Private
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model

LENGTH, CURVATURE, RIDGE = 3.0, 8.0, 1.0
"""A gradient's cut; the loss's curvature over the label's variance; the penalty over the noise."""


class PrivateFedAvg(Private):
    name, predictor = "fedavg", "network"
    Options = FedAvgOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, len(network.flat.values))

    def begin(self, taken: Taken) -> None:
        """From the network's own first values, with the last biases at the classes' shares."""
        values, outputs, self.length = self.network.flat.copy(), self.plan.labels.outputs, LENGTH
        logs = torch.tensor(self.plan.labels.shares or [1.0]).log()
        values[-outputs:] = logs - logs.mean()
        ridge = torch.full_like(values, RIDGE * LENGTH * self.noise * float(self.weights.norm()))
        ridge[-outputs:] = 0
        self.descent = Descent(values.double(), ridge.double(), CURVATURE * self.label_variance)

    def round(self, server: Server) -> None:
        asked = self.asked(server, values=self.descent.ahead)
        sums = server.sum(self.gradient, asked, sites=self.plan.sources, weights=self.weights)
        self.descent.step(sums["sum"], server.round, self.plan.rounds)

    @exchange("gradient", sum=Total(GRADIENTS, ("values",), torch.float64))
    def gradient(self, site: Cohort, inbox: Payload) -> Payload:
        network, device = site.network.eval(), site.network.device
        values = network.flat.named(inbox["values"].float().to(device))

        def loss(values: dict[str, Tensor], row: Tensor, label: Tensor) -> Tensor:
            return self.plan.task.misfit(
                functional_call(network, values, row[None]), label[None], 1
            )

        def gradients(x: Tensor, y: Tensor) -> Tensor:
            each = vmap(grad(loss), (None, 0, 0))(values, x.to(device), y.to(device))
            return torch.cat([part.flatten(1) for part in each.values()], dim=1)

        return site.release("gradient", inbox, self.of_labelled(site, gradients))

    def model(self, server: Server) -> Model:
        return Model("network", self.network.flat.named(self.descent.average.float()))
