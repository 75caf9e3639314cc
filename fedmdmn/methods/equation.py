"""A published equation, given as coefficients. Nothing is learnt."""

from math import log

import torch
from pydantic import Field

from fedmdmn.core.defaults import filled
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.data.reader import Input
from fedmdmn.errors import UserError, suggestion
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.names import fold
from fedmdmn.scenario import Name, Scenario, Settings
from fedmdmn.tasks.incidence import BASELINE, STEPS

_UNWANTED_MENDS = ("long-tail", "wild-values", "later-dates", "missing-at-target")
"""Each would change what a coefficient multiplies."""
_KEY = "options.equation.coefficients"


class EquationOptions(Settings):
    intercept: float = 0.0
    coefficients: dict[Name, float | dict[Name, float]] = Field(min_length=1)
    """By column: one for each unit, or one for each category but the reference."""
    baseline_survival: float | None = Field(default=None, gt=0, lt=1)
    """The chance of no event by `data.horizon`, where the sum is 0."""


class Equation(Method[EquationOptions]):
    """The sum is the log odds of the positive class, a quantity, or a log relative hazard."""

    name = "equation"
    Options = EquationOptions
    survival = allows_absence = True
    adapts = learns = False

    @classmethod
    def reading(cls, scenario: Scenario) -> Scenario:
        data, columns = dict(scenario.data), list(scenario.options[cls.name]["coefficients"])
        data |= {"scaling": "shared"} if "scaling" in data else {}
        data |= {"columns": columns} if "columns" in data else {}
        data |= {"splines": {}} if "splines" in data else {}
        lifted = (f"{kind}:{column}" for column in columns for kind in _UNWANTED_MENDS)
        accept = tuple(dict.fromkeys([*scenario.accept, *lifted]))
        return scenario.model_copy(update={"data": data, "accept": accept})

    @classmethod
    def suit(cls, scenario: Scenario) -> Scenario:
        return filled(scenario, rounds=1)

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        labels = plan.labels
        if plan.inputs.modality != "vector" or len(labels.classes) > 2:
            raise UserError("method: an equation needs columns, and no more than two classes.")
        inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)
        slopes = torch.zeros(len(inputs), dtype=torch.float64)
        for column, given in self.options.coefficients.items():
            for place, slope in _placed(column, given, inputs).items():
                slopes[place] = slope
        means, scales = slopes.new_tensor([(each.mean, each.scale) for each in inputs]).T
        weight = (slopes * scales / labels.scale)[None]
        bias = ((self.options.intercept + slopes @ means - labels.mean) / labels.scale)[None]
        if labels.classes:
            order = -1 if labels.positive == labels.classes[0] else 1
            weight, bias = (torch.cat([0 * each, each][::order]) for each in (weight, bias))
        if labels.competing:  # the equation says nothing of them
            weight, bias = (torch.cat([each, 0 * each]) for each in (weight, bias))
        self._tensors = {"linear.weight": weight.float(), "linear.bias": bias.float()}
        if (labels.horizon is None) != ((free := self.options.baseline_survival) is None):
            raise UserError(
                "options.equation.baseline_survival: give it and data.horizon, or neither."
            )
        if free:
            self._tensors[BASELINE] = slopes.new_zeros(labels.outputs, STEPS)
            self._tensors[BASELINE][0] = -log(free) / STEPS

    def round(self, server: Server) -> None:
        pass

    def model(self, server: Server) -> Model:
        return Model("linear", self._tensors)


def _placed(column: str, given: float | dict[str, float], inputs: list[Input]) -> dict[int, float]:
    """A column's coefficients, by the number of the input that each multiplies."""
    own = {e.category: i for i, e in enumerate(inputs) if fold(e.column) == fold(column)}
    if not own:
        mend = suggestion(column, dict.fromkeys(each.column for each in inputs), "Columns")
        raise UserError(f'{_KEY}: no usable column named "{column}". {mend}')
    if None in own:
        if isinstance(given, dict):
            raise UserError(
                f'{_KEY}: "{column}" holds numbers. Give it one coefficient, or list it under '
                "data.categories."
            )
        return {own[None]: given}
    categories = [word for word in own if word]
    if not isinstance(given, dict):
        raise UserError(
            f'{_KEY}: "{column}" holds categories. Give one for each but the reference, as in '
            f"{{{categories[-1]}: {given}}}."
        )
    for word in (word for word in given if fold(word) not in own):
        mend = suggestion(word, categories, "Categories")
        raise UserError(f'{_KEY}: "{column}" has no category "{word}". {mend}')
    return {own[fold(word)]: slope for word, slope in given.items()}
