"""`fedavg` under `privacy.epsilon`: one step a round, on all of each source's patients."""

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap
from torch.nn import functional

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.methods.fedavg import FedAvgOptions
from fedmdmn.methods.private.census import Taken
from fedmdmn.methods.private.cohort import Cohort
from fedmdmn.methods.private.descent import GRADIENTS, Descent, Private
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model

LENGTH, CURVATURE, RIDGE = 3.0, 32.0, 2.0
"""A gradient's length at an error of one, the curvature over the label's variance, and the
penalty over the noise."""


class PrivateFedAvg(Private):
    name, predictor = "fedavg", "network"
    Options = FedAvgOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, len(network.flat.values))
        self._unit_error = 2**0.5 if plan.labels.classes else 1.0
        self.length = LENGTH if plan.labels.classes else 2 * LENGTH

    def begin(self, taken: Taken) -> None:
        """From the network's own first values, with the last biases at the classes' shares."""
        values, outputs = self.network.flat.copy(), self.plan.labels.outputs
        logs = torch.tensor(self.plan.labels.shares or [1.0]).log()
        values[-outputs:] = logs - logs.mean()
        ridge = torch.full_like(
            values, RIDGE * self.length * self.noise * float(self.weights.norm())
        )
        ridge[-outputs:] = 0
        self.descent = Descent(values.double(), ridge.double(), CURVATURE * self.label_variance)

    def round(self, server: Server) -> None:
        asked = self.asked(server, values=self.descent.ahead)
        sums = server.sum(self.gradient, asked, sites=self.plan.sources, weights=self.weights)
        self.descent.step(sums["sum"], server.round, self.plan.rounds)

    @exchange("gradient", sum=Total(GRADIENTS, ("values",), torch.float64))
    def gradient(self, site: Cohort, inbox: Payload) -> Payload:
        """A row's gradient is scaled to the size of its error, so that hardly any is cut.

        Cutting would fall on the rare class, whose errors are large, and halve its risk.
        """
        network, device, misfit = site.network.eval(), site.network.device, self.plan.task.misfit
        values = network.flat.named(inbox["values"].float().to(device))

        def loss(values: Payload, row: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
            outputs = functional_call(network, values, row[None])
            return misfit(outputs, label[None], 1), outputs[0]

        def gradients(x: Tensor, y: Tensor) -> Tensor:
            x, y = x.to(device), y.to(device)
            parts, outputs = vmap(grad(loss, has_aux=True), (None, 0, 0))(values, x, y)
            each = torch.cat([part.flatten(1) for part in parts.values()], dim=1)
            error: Tensor = grad(misfit)(outputs, y, 1).norm(dim=1) / self._unit_error
            return functional.normalize(each, dim=1) * (LENGTH * error[:, None])

        return site.release("gradient", inbox, self.of_labelled(site, gradients))

    def model(self, server: Server) -> Model:
        return Model("network", self.network.flat.named(self.descent.average.float()))
