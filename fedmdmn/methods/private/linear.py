"""`linear` under `privacy.epsilon`, with an intercept for each source."""

from math import sqrt

import torch
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.methods.coefficients import coefficient_table, term_rows
from fedmdmn.methods.linear import LinearOptions
from fedmdmn.methods.private.census import Taken
from fedmdmn.methods.private.cohort import Cohort
from fedmdmn.methods.private.descent import GRADIENTS, Descent, Private
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model

SLOPE, OFFSET = 0.3, 0.5
"""How large a coefficient and a source's offset are thought to be, before any rows are seen."""
_OFFSETS_SLOWER = 3.3
"""They move beside the shared intercept, and together they must not overshoot."""


class PrivateLinear(Private):
    """Its values are (free outputs, inputs + 1), for centred inputs. Two classes have one free."""

    name = predictor = "linear"
    Options = LinearOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        self.fixed, self.inputs = int(plan.labels.outputs == 2), plan.inputs.shape[0]
        self.free = plan.labels.outputs - self.fixed
        super().__init__(plan, network, self.free * (self.inputs + 1))
        self.sizes["free"] = self.free

    def begin(self, taken: Taken) -> None:
        """A cut shorter than a usual row would spare noise, and understate a rare risk."""
        plan, square, self.means = self.plan, taken.variance + 1, torch.from_numpy(taken.means)
        self.length = sqrt(square) * (1 if plan.labels.classes else 2)
        noise, variance = self.length * self.noise, self.label_variance
        one, given = float(self.weights.square() @ self.patients), self.options.ridge
        ridge = (one / SLOPE + noise * float(self.weights.norm())) / SLOPE
        slopes = functional.pad(self.means.new_ones(self.inputs), (0, 1))
        logs = self.means.new_tensor(plan.labels.shares or [1.0]).log()
        intercepts = (logs - (logs[0] if self.fixed else logs.mean()))[self.fixed :]
        self.shared = Descent(
            functional.pad(intercepts[:, None], (self.inputs, 0)),
            slopes * (ridge if given is None else one * given),
            variance * square,
        )
        self.sizes_of_sources = patients = self.patients[~plan.is_target()][:, None]
        self.offsets = Descent(
            patients.new_zeros(len(patients), self.free),
            (1 + noise**2 / (patients * variance)) / (patients * OFFSET**2),
            variance * _OFFSETS_SLOWER,
        )

    def round(self, server: Server) -> None:
        ahead, rounds = self.offsets.ahead, self.plan.rounds
        each = {site: {"offset": own} for site, own in zip(self.plan.sources, ahead, strict=True)}
        asked = self.asked(server, values=self.shared.ahead, means=self.means)
        sums = server.sum(self.gradient, asked, each, weights=self.weights)
        self.shared.step(sums["sum"].view(self.free, -1), server.round, rounds)
        if self._has_offsets:
            self.offsets.step(sums.each("own") / self.sizes_of_sources, server.round, rounds)

    @property
    def _has_offsets(self) -> bool:
        return bool(self.options.site_intercepts) and len(self.plan.sources) > 1

    @exchange(
        "gradient",
        sum=Total(GRADIENTS, ("values",), torch.float64),
        own=PerSite(GRADIENTS, ("free",), torch.float64),
    )
    def gradient(self, site: Cohort, inbox: Payload) -> Payload:
        """`own` is the intercepts' part of the same noised sum, and so costs nothing more."""

        def gradients(x: Tensor, y: Tensor) -> Tensor:
            x = functional.pad(x.double() - inbox["means"], (0, 1), value=1)
            free = (x @ inbox["values"].T + inbox["offset"]).requires_grad_()
            misfit = self.plan.task.misfit(functional.pad(free, (self.fixed, 0)), y, 1.0)
            return (torch.autograd.grad(misfit, free)[0][:, :, None] * x[:, None]).flatten(1)

        intercepts = slice(self.inputs, None, self.inputs + 1)
        return site.release("gradient", inbox, self.of_labelled(site, gradients), own=intercepts)

    def _solution(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The coefficients at a usual site, for uncentred inputs, and each source's offset."""
        coefficients, offsets = self.shared.average.clone(), self.offsets.average
        trust = 1 / (self.label_variance + self.offsets.ridge)
        usual = (trust * offsets).sum(dim=0) / trust.sum()
        coefficients[:, -1] += usual - coefficients[:, :-1] @ self.means
        own = zip(self.plan.sources, offsets - usual, strict=True)
        return coefficients, dict(own) if self._has_offsets else {}

    def model(self, server: Server) -> Model:
        coefficients, offsets = self._solution()
        whole = functional.pad(coefficients, (0, 0, self.fixed, 0)).float()
        own = {
            site: {"linear.bias": whole[:, -1] + functional.pad(offset, (self.fixed, 0)).float()}
            for site, offset in offsets.items()
        }
        return Model("linear", {"linear.weight": whole[:, :-1], "linear.bias": whole[:, -1]}, own)

    def tables(self, server: Server) -> dict[str, list[list[object]]]:
        """With no intervals, which would need a Hessian."""
        (coefficients, offsets), one = self._solution(), torch.ones(())
        terms = term_rows(
            open_reader(self.plan.scenario.data).explain(self.plan.inputs, None), True
        )
        table = coefficient_table(self.plan, terms, coefficients, None, one, one, offsets)
        return {"coefficients.csv": table}
