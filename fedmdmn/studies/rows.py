"""The rows of a comparison: the baselines, and each method or variant asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedmdmn.errors import UserError, suggestion
from fedmdmn.methods import method_class
from fedmdmn.studies import grid
from fedmdmn.studies.ranking import LINEAR


@dataclass(frozen=True)
class Row:
    method: str
    variant: dict[str, Any]
    """The scenario's keys that it changes."""
    points: list[dict[str, Any]]
    """Of the grid, among which a rule chooses."""
    everyone: bool = False
    """Whether it is spared the scenario's `participation`, which it could not follow."""


def _label(method: str, variant: Mapping[str, Any]) -> str:
    """Such as `mdmn (kappa=2)`."""
    own = f"options.{method_class(method).name}."
    changes = grid.described({key.removeprefix(own): value for key, value in variant.items()})
    return f"{method} ({changes})" if changes else method


def method_in(label: str) -> str:
    return label.partition(" (")[0]


def rows_of(
    baseline: str,
    asked: Sequence[str],
    linear: Sequence[str],
    values: grid.Grid,
    vary: grid.Grid,
    full: bool,
) -> dict[str, Row]:
    """By label, the baseline first. `full` is whether every source takes part in every round.

    `linear` is added last unless it is asked for; it has no network to tune.
    """
    if both := [key for key in vary if key in values]:
        raise UserError(f"--vary {both[0]}: it is under --grid too. Give it to one of them.")

    def row(method: str, variant: dict[str, Any], values: grid.Grid) -> Row:
        points = grid.points(values, method_class(method).name)
        return Row(method, variant, points, everyone=method == LINEAR and not full)

    rows: dict[str, Row] = {}
    for method in asked:
        for variant in grid.points(vary, method_class(method).name, "--vary"):
            rows[_label(method, variant)] = row(method, variant, values)
    if baseline not in rows and baseline != method_in(baseline):
        mend = suggestion(baseline, rows, "Rows")
        raise UserError(f'--baseline: no row is called "{baseline}". {mend}')
    own = {key: v for key, v in values.items() if key.startswith(("data.", "options."))}
    first = rows.get(baseline) or row(baseline, {}, own if baseline == LINEAR else values)
    rows = {baseline: first} | rows
    for method in linear:
        rows.setdefault(method, row(method, {}, own))
    used = {key for each in rows.values() for key in (*each.variant, *each.points[0])}
    for flag, keys in (("--grid", values), ("--vary", vary)):
        if unused := [key for key in keys if key not in used]:
            raise UserError(
                f"{flag} {unused[0]}: that method is not compared. Add it to --methods."
            )
    return rows
