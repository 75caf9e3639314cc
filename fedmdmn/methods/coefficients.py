"""A linear model's coefficients in the columns' own units, with 95% intervals."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.data.reader import Input
from fedmdmn.models.terms import Contrast, places_of, terms_of

Rows = Iterable[tuple[list[str], Contrast]]
_POINTS, _REACH = 41, 2.2
"""Of a spline's plot, and how many standard deviations it reaches each way."""


def term_rows(inputs: Sequence[Input], intercept: bool) -> Rows:
    """The intercept, then each column's terms."""
    columns = {name: terms_of(inputs, places) for name, places in places_of(inputs).items()}
    if intercept:
        constants = {i: share for own in columns.values() for i, share in own.constant.items()}
        yield ["(intercept)", "", ""], constants | {len(inputs): 1.0}
    for name, own in columns.items():
        yield from (([name, term, own.reference], c) for term, c in own.coefficients.items())


def spline_rows(inputs: Sequence[Input]) -> Rows:
    """For each column with a spline, some of its values set against its mean."""
    for name, (first, *rest) in places_of(inputs).items():
        head, curves = inputs[first], {i: curve for i in rest if (curve := inputs[i].curve)}
        z = np.linspace(-_REACH, _REACH, _POINTS * bool(curves))
        values = head.mean + head.scale * np.append(z, 0)
        *values, mean = (head.knee * np.sinh(values) if head.knee else values).tolist()
        for at, value in zip(z[:, None], values, strict=True):
            contrast = {first: at.item()} | {i: curve(at).item() for i, curve in curves.items()}
            if value >= 0 or mean < head.scale * (not head.knee):
                yield [name, f"{value:.5g}", f"{mean:.5g}"], contrast


def coefficient_table(
    plan: Plan,
    rows: Rows,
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
    rows = list(rows)
    effect = [task.effect, f"{task.effect}_low", f"{task.effect}_high"] if task.effect else []
    table: list[list[object]] = [
        ["column", "category", "against", "class", "coefficient", "low", "high", *effect]
    ]
    against_first = len(labels.classes) > 2
    for output in range(against_first, outputs):
        name = labels.classes[output - outputs] if labels.classes else "competing" * output
        signs = {output: 1.0, 0: -1.0} if against_first else {output: 1.0}
        for names, contrast in rows:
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
