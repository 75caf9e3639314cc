"""A scenario's `validation` block."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fedmdmn.scenario.settings import Name, Settings


def _by_column(raw: Any) -> Any:
    """A name, a list of names, or for each name a value, some values or none."""
    if isinstance(raw, dict):
        return {
            name: own if isinstance(own, list | tuple) else [] if own is None else [own]
            for name, own in raw.items()
        }
    merged: dict[Any, Any] = {}
    for each in raw if isinstance(raw, list | tuple) else [raw]:
        merged |= _by_column(each) if isinstance(each, dict) else {str(each): []}
    return merged


ColumnPoints = Annotated[dict[Name, tuple[float, ...]], BeforeValidator(_by_column)]
"""Columns, each with any values at which to cut it."""


class ValidationSettings(Settings):
    """With this block, a run also leaves out each site in turn."""

    subgroups: ColumnPoints = Field(default_factory=dict)
