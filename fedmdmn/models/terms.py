"""A linear model's terms in the columns' own units, each as a weighted sum of its weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fedmdmn.data.reader import Input

Contrast = dict[int, float]
"""A weighted sum of one output's weights, by the positions of their inputs."""


@dataclass(frozen=True)
class Terms:
    """One column's part of an output is `constant` plus each coefficient times its term."""

    constant: Contrast
    coefficients: dict[str, Contrast]
    """By category, or by the term's formula. That of a plain value is empty."""
    reference: str = ""


def places_of(inputs: Sequence[Input]) -> dict[str, list[int]]:
    """Each column's inputs."""
    places = defaultdict(list)
    for place, each in enumerate(inputs):
        places[each.column].append(place)
    return places


def knots_of(inputs: Sequence[Input], places: Sequence[int]) -> list[float]:
    """In the column's own unit, or on its logarithmic scale."""
    last = inputs[places[-1]]
    return [last.mean + last.scale * knot for knot in (last.curve.knots if last.curve else ())]


def terms_of(inputs: Sequence[Input], places: Sequence[int]) -> Terms:
    """A category is set against the column's first."""
    (first, *rest), head = places, inputs[places[0]]
    if head.category is not None:
        against = {inputs[i].category or "": {i: 1.0, first: -1.0} for i in rest}
        return Terms({first: 1.0}, against, head.category)
    curves = {i: curve for i in rest if (curve := inputs[i].curve)}
    line = {first: 1 / head.scale} | {i: curve.line / head.scale for i, curve in curves.items()}
    constant = {i: -head.mean * slope for i, slope in line.items()}
    constant |= {i: constant[i] + curve.constant for i, curve in curves.items()}
    value = f"arcsinh(x / {head.knee})" if head.knee else ""
    cubes = {
        f"max({value or 'x'} - {knot:.7g}, 0)^3".replace("- -", "+ "): {
            i: curve.cubes[number] / head.scale**3 for i, curve in curves.items()
        }
        for number, knot in enumerate(knots_of(inputs, places))
    }
    return Terms(constant, {value: line} | cubes)
