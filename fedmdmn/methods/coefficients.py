"""A linear model's coefficients in the columns' own units, with 95% intervals."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.data.reader import Input

Contrast = dict[int, float]
"""A weighted sum of one output's coefficients, by their positions."""


def _contrasts(inputs: Sequence[Input]) -> Iterator[tuple[list[str], Contrast]]:
    """The intercept, then each input. A category is set against its column's first."""
    first = {
        each.column: i for i, each in reversed(list(enumerate(inputs))) if each.category is not None
    }
    zero = {i: -each.mean / each.scale for i, each in enumerate(inputs)}
    yield ["(intercept)", "", ""], zero | dict.fromkeys(first.values(), 1.0) | {len(inputs): 1.0}
    for i, each in enumerate(inputs):
        if each.category is None:
            yield (
                [each.column, f"arcsinh(x / {each.knee})" if each.knee else "", ""],
                {i: 1 / each.scale},
            )
        elif (reference := first[each.column]) != i:
            names = [each.column, each.category, inputs[reference].category or ""]
            yield names, {i: 1.0, reference: -1.0}


def coefficient_table(
    plan: Plan,
    coefficients: Tensor,
    covariance: Tensor | None,
    prior: Tensor,
    quantile: Tensor,
    offsets: Mapping[str, Tensor],
) -> list[list[object]]:
    """The heading, then a row a term and class. Without a `covariance`, there are no intervals.

    Of more than two classes, each is set against the first. An interval reaches `quantile`
    standard errors each way. `offsets` are the sites' own. A term that keeps its `prior` variance
    never varied at the sources, and is left blank.
    """
    labels, task, (outputs, terms) = plan.labels, plan.task, coefficients.shape
    inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)
    effect = [task.effect, f"{task.effect}_low", f"{task.effect}_high"] if task.effect else []
    table: list[list[object]] = [
        ["column", "category", "against", "class", "coefficient", "low", "high", *effect]
    ]
    against_first = len(labels.classes) > 2
    for output in range(against_first, outputs):
        name = labels.classes[output - outputs] if labels.classes else "competing" * output
        signs = {output: 1.0, 0: -1.0} if against_first else {output: 1.0}
        for names, contrast in list(_contrasts(inputs))[not task.has_intercept :]:
            where = torch.tensor([o * terms + i for o in signs for i in contrast])
            weights = labels.scale * coefficients.new_tensor(
                [sign * weight for sign in signs.values() for weight in contrast.values()]
            )
            value = weights @ coefficients.flatten()[where] + labels.mean * (terms - 1 in contrast)
            error = (
                torch.nan
                if covariance is None
                else (weights @ covariance[where][:, where] @ weights).clamp(min=0).sqrt()
            )
            figures = value + quantile * error * value.new_tensor([0, -1, 1])
            figures[0] = value
            if terms - 1 not in contrast and error**2 > (1 - 1e-6) * prior * (weights @ weights):
                figures[:] = torch.nan
            cells = torch.cat([figures, figures.exp()]) if effect else figures
            table.append(
                [*names, name, *(float(f"{c:.7g}") if c.isfinite() else "" for c in cells)]
            )
        for site, own in offsets.items():
            level = labels.scale * sum(sign * float(own[o]) for o, sign in signs.items())
            blank = [""] * (2 + len(effect))
            table.append(["(site)", site, "(intercept)", name, float(f"{level:.7g}"), *blank])
    return table
