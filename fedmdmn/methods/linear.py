"""Ridge logistic, multinomial, linear or Cox regression, with an intercept for each source."""

from dataclasses import replace
from functools import partial
from math import prod

import torch
from pydantic import Field
from scipy.special import stdtrit
from torch import Tensor

from fedmdmn.core.defaults import filled
from fedmdmn.core.exchange import Handler
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import Key
from fedmdmn.data import open_reader
from fedmdmn.data.reader import Inputs
from fedmdmn.errors import Notice
from fedmdmn.methods.coefficients import coefficient_table, spline_rows, term_rows
from fedmdmn.models.borrowing import profile
from fedmdmn.models.filling import Filling
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model, borrowed_biases
from fedmdmn.scenario import Scenario, Settings
from fedmdmn.training import newton, quasi_newton, secant
from fedmdmn.training.imputation import Imputation
from fedmdmn.training.likelihood import MOST_HESSIAN_VALUES, Likelihood
from fedmdmn.training.newton import Derivatives, Free, Solution
from fedmdmn.training.telling_words import word_scales

MOST_COEFFICIENTS = 700
"""Past this, a Hessian is too large to send."""
MOST_COARSE = 0.1
"""The share of rows whose Hessian may be coarse. A standard error is then off by 5% or so."""

COEFFICIENTS, COVARIANCE, OFFSETS = Key("coefficients"), Key("covariance"), Key("offsets")
PROFILES, PRECISIONS = Key("profiles"), Key("offset precisions")
SPREAD, LOSS, QUANTILE = Key("offset spread"), Key("loss"), Key("quantile")
TRIAL, TRIAL_OFFSETS = Key("trial coefficients"), Key("trial offsets")
PRIOR, PENALTIES = Key("prior variance"), Key("penalties")


class LinearOptions(Settings):
    ridge: float | None = Field(default=None, ge=0)
    site_intercepts: bool = True
    every_row: bool = True
    """Whether to fit the rows that `train.validation` would hold back, if rows are vectors."""


def _is_wide(coefficients: int, sources: int) -> bool:
    return coefficients > MOST_COEFFICIENTS or coefficients**2 * sources > MOST_HESSIAN_VALUES


class Linear(Method[LinearOptions]):
    """It is solved before the first round, and each step needs every source."""

    name = "linear"
    survival = True
    Options = LinearOptions
    adapts = False

    @staticmethod
    def suits(scenario: Scenario, inputs: Inputs) -> bool:
        """Whether it is a serious rival: on vectors, or on a frozen encoder's features."""
        model = scenario.model
        return model.freeze == "all" if model.pretrained else len(inputs.shape) == 1

    @classmethod
    def suit(cls, scenario: Scenario) -> Scenario:
        frozen = scenario.model.model_copy(update={"freeze": "all"})
        return filled(scenario, rounds=1).model_copy(update={"model": frozen})

    @classmethod
    def fits_every_row(cls, plan: Plan) -> bool:
        asked = plan.scenario.options.get(cls.name, {}).get("every_row", True)
        return asked and plan.inputs.modality == "vector"

    @classmethod
    def may_sum_exactly(cls, plan: Plan, rows: int) -> bool:
        """Whether a source of so many rows may send it exact sums over all of them."""
        free, inputs = plan.labels.outputs - (len(plan.labels.classes) == 2), plan.inputs.shape[0]
        narrow = free * (inputs + 1) <= MOST_COEFFICIENTS
        return cls.fits_every_row(plan) and (narrow or rows >= inputs)

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.likelihood = Likelihood(plan, network)
        self.imputation = Imputation(plan, network)
        self.wide = _is_wide(prod(self.likelihood.shape), len(plan.sources))
        several = len(plan.sources) > 1
        self.with_offsets = self.options.site_intercepts and plan.task.has_intercept and several

    def start(self, server: Server) -> None:
        sums = server.sum(self.likelihood.means, {})
        source = ~self.plan.is_target()
        means, rows = sums.each("mean"), sums.each("rows")[source]
        start = Solution(
            coefficients=means.new_zeros(self.likelihood.shape),
            offsets=means.new_zeros(len(rows), self.likelihood.shape[0]),
            ridge=1.0 if self.options.ridge is None else self.options.ridge,
            offset_ridge=4.0 if self.with_offsets else torch.inf,
        )
        server.state.update(self.imputation.learn(server))
        if self.wide:
            centre = rows.double() @ means[source] / rows.sum()
            square = sums["square"] / rows.sum()
            variance = float((square - centre @ centre).clamp(min=1e-3 * square + 1e-12))
            known = quasi_newton.Rows(centre, variance, int(rows.sum()))
            found = self._by_gradients(server, start, known, rows)
        else:
            found = self._by_hessians(server, start, int(rows.sum()))
        self._keep(server, found, torch.stack([profile(mean) for mean in means]))
        server[LOSS] = found.misfit / rows.sum()

    def _derivatives(
        self, server: Server, coefficients: Tensor, offsets: Tensor, fill: bool = True
    ) -> Derivatives:
        sums = self.likelihood.ask(server, self.likelihood.hessian, coefficients, offsets, fill)
        own = sums.each("own_gradient"), sums.each("own_hessian"), float(sums["coarse_rows"])
        return Derivatives(sums["misfit"], sums["gradient"], sums["hessian"], *own)

    def _gradients(
        self, server: Server, handler: Handler, coefficients: Tensor, offsets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        sums = self.likelihood.ask(server, handler, coefficients, offsets)
        return sums["misfit"], sums["gradient"], sums.each("own_gradient")

    def _by_hessians(self, server: Server, start: Solution, rows: int) -> Solution:
        """With the gate on, by one Hessian. `tables` asks for a second, which no rehearsal does."""
        likelihood = self.likelihood
        free = Free(self.options.ridge is None, self.with_offsets, self.plan.task.has_noise)
        if not self.plan.gated:
            return newton.solve(partial(self._derivatives, server), start, free, rows)
        # Fits fill gaps differently, so their first Hessians would differ by just those rows.
        first = self._derivatives(server, start.coefficients, start.offsets, fill=False)
        ask = partial(self._gradients, server, likelihood.slope)
        if Filling.among(server.state):
            first = replace(first, gradient=ask(start.coefficients, start.offsets)[1])
        found = secant.solve(ask, first, start, free, rows)
        sums = likelihood.ask(server, likelihood.precision, found.coefficients, found.offsets)
        server[PENALTIES] = torch.tensor(
            [found.ridge, found.offset_ridge, found.noise], dtype=torch.float64
        )
        return replace(found, offset_precisions=sums.each("precision") / found.noise)

    def _covariance(self, server: Server) -> Tensor | None:
        if PENALTIES.name not in server.state:
            return server.state.get(COVARIANCE.name)
        at = Solution(server[COEFFICIENTS], server[OFFSETS], *server[PENALTIES].tolist())
        sums, plan = self._derivatives(server, at.coefficients, at.offsets), self.plan
        if sums.coarse_rows <= MOST_COARSE * sum(plan.rows[plan.index[s]] for s in plan.sources):
            return newton.step(at, sums)[0].covariance
        message = (
            "coefficients.csv has no intervals: many rows are at sites with under twice as many "
            "patients as inputs, which do not send how the inputs go together."
        )
        server.warn(Notice(None, "no-intervals", message))
        return None

    def _by_gradients(
        self, server: Server, start: Solution, known: quasi_newton.Rows, rows: Tensor
    ) -> Solution:
        """A trial without the validation rows chooses the ridge, and they then join the rest."""
        likelihood = self.likelihood
        ask = partial(self._gradients, server, likelihood.gradient)

        def validate(coefficients: Tensor, offsets: Tensor) -> float:
            return float(
                likelihood.ask(server, likelihood.validate, coefficients, offsets)["misfit"]
            )

        if self.options.ridge is None:
            trial = partial(self._gradients, server, likelihood.trial)
            two, mean = len(self.plan.labels.classes) == 2, known.centre
            if self.plan.inputs.modality == "counts" and two and mean.min() >= 0 < mean.sum():
                gradient = trial(start.coefficients, start.offsets)[1][0, :-1]
                entry = float((known.variance + mean @ mean) / mean.sum())
                known = replace(known, scales=word_scales(gradient, known.count * mean, entry))
            found = quasi_newton.tuned(trial, validate, start, known)
            if self.plan.every_row:
                server[TRIAL], server[TRIAL_OFFSETS] = found.coefficients, found.offsets
                found = quasi_newton.refitted(ask, found, known)
        else:
            found = quasi_newton.solve(ask, start, known)
        # With no Hessian, take a row to say as much of its intercept as an uncertain one does.
        precisions = rows[:, None].expand_as(found.offsets) * (0.2 / len(found.coefficients))
        return replace(found, offset_precisions=precisions.double())

    def _keep(self, server: Server, found: Solution, profiles: Tensor) -> None:
        assert found.offset_precisions is not None
        server[COEFFICIENTS], server[OFFSETS] = found.coefficients, found.offsets
        server[PROFILES], server[PRECISIONS] = profiles, found.offset_precisions.clamp(min=1e-6)
        spread = (found.noise / found.offset_ridge) ** 0.5
        server[SPREAD] = torch.tensor(spread, dtype=torch.float64)
        if found.covariance is not None:
            server[COVARIANCE] = found.covariance
        server[PRIOR] = found.noise / torch.tensor(found.ridge, dtype=torch.float64)
        server[QUANTILE] = torch.tensor(stdtrit(min(found.freedom, 1e9), 0.975))
        server.record(linear={"ridge": found.ridge, "intercept_spread": spread})
        if not found.settled:
            message = (
                "The linear model did not settle, as when a column separates the classes. Its "
                "coefficients mean little: raise options.linear.ridge, or remove that key."
            )
            server.warn(Notice(None, "not-settled", message))

    def round(self, server: Server) -> None:
        server.log(loss=float(server[LOSS]))

    def trial(self, server: Server) -> Model | None:
        """The model at the sources before the validation rows joined the rest, if there was one."""
        if TRIAL.name not in server.state:
            return None
        whole, last = self.likelihood.whole, server[TRIAL][:, -1]
        shared = {"linear.weight": whole(server[TRIAL])[:, :-1].float()}
        shared |= {"linear.bias": whole(last).float(), **Filling.among(server.state)}
        offsets = zip(self.plan.sources, server[TRIAL_OFFSETS], strict=True)
        own = {site: {"linear.bias": whole(last + offset).float()} for site, offset in offsets}
        return Model("linear", shared, own)

    def optimism(self, server: Server) -> float:
        """How much lower the misfit of all rows is for having been fitted (Akaike 1974)."""
        slopes = server[COEFFICIENTS][:, :-1]
        if self.options.ridge is not None:
            return slopes.numel()
        return float(slopes.square().sum() / server[PRIOR])  # the tuned ridge's degrees of freedom

    def model(self, server: Server) -> Model:
        whole, plan = self.likelihood.whole, self.plan
        coefficients = whole(server[COEFFICIENTS])
        shared = {
            "linear.weight": coefficients[:, :-1].float(),
            "linear.bias": coefficients[:, -1].float(),
            **Filling.among(server.state),
        }
        if not self.with_offsets:
            return Model("linear", shared)
        offsets, precisions, target = server[OFFSETS], server[PRECISIONS], plan.is_target()
        shared |= {
            "sources.profiles": server[PROFILES][~target],
            # What each source's rows alone say, before the penalty draws it towards the others.
            "sources.offsets": offsets * (1 + 1 / (precisions * server[SPREAD] ** 2)),
            "sources.variances": 1 / precisions,
            "sources.spread": server[SPREAD],
        }
        biases = dict(
            zip(plan.sources, (coefficients[:, -1] + whole(offsets.T).T).float(), strict=True)
        )
        sites = [site for site in plan.sites if site in plan.targets]
        biases |= zip(sites, borrowed_biases(shared, server[PROFILES][target]), strict=True)
        return Model("linear", shared, {site: {"linear.bias": biases[site]} for site in plan.sites})

    def tables(self, server: Server) -> dict[str, list[list[object]]]:
        if self.plan.inputs.modality != "vector":
            return {}
        coefficients, fixed = server[COEFFICIENTS], self.likelihood.fixed
        offsets = {
            site: own["linear.bias"][fixed:] - coefficients[:, -1]
            for site, own in self.model(server).own.items()
        }
        doubt = self._covariance(server), server[PRIOR], server[QUANTILE]
        plan, inputs = (
            self.plan,
            open_reader(self.plan.scenario.data).explain(self.plan.inputs, None),
        )
        terms = term_rows(inputs, plan.task.has_intercept)
        found = {"coefficients.csv": coefficient_table(plan, terms, coefficients, *doubt, offsets)}
        if points := list(spline_rows(inputs)):
            found["splines.csv"] = coefficient_table(plan, points, coefficients, *doubt, {})
            found["splines.csv"][0][1] = "value"
        return found
