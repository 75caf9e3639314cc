"""A grid over scenario keys."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from fedmdmn.errors import UserError
from fedmdmn.scenario.files import assignments

Grid = Mapping[str, Sequence[Any]]

MAX_POINTS = 1_000
_FIXED = (
    "method",
    "seed",
    "targets",
    "exclude",
    "harm",
    "engine",
    "train.holdout",
    "data.task",
    "data.label",
)


def read_grid(pairs: Iterable[str], flag: str = "--grid") -> dict[str, list[Any]]:
    """Read `--grid key=v1,v2` arguments; each value is YAML."""
    grid: dict[str, list[Any]] = {}
    for pair in pairs:
        key, _, values = pair.partition("=")
        try:
            grid.setdefault(key.strip(), []).extend(*assignments([f"{key}=[{values}]"]).values())
        except UserError:
            raise UserError(f"{flag} {pair}: write key=v1,v2, such as rounds=20,50.") from None
    return grid


def points(grid: Grid, method: str, flag: str = "--grid") -> list[dict[str, Any]]:
    """Every combination of the values that concern the method of this name."""
    for key, values in grid.items():
        if isinstance(values, str) or not values:
            raise UserError(f"{flag} {key}: list some values, such as rounds=20,50.")
        if any(f"{key}.".startswith(f"{fixed}.") for fixed in _FIXED):
            raise UserError(f"{flag} {key}: this key cannot be tuned. Give it once, with --set.")
    own = {
        key: values
        for key, values in grid.items()
        if not key.startswith("options.") or f"{key}.".startswith(f"options.{method}.")
    }
    if (count := prod(map(len, own.values()))) > MAX_POINTS:
        raise UserError(f"{flag}: {count:,} points is over the limit of {MAX_POINTS:,}.")
    return [dict(zip(own, values, strict=True)) for values in product(*own.values())]


def described(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())
