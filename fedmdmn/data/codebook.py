"""`data.codebook`: what is publicly known of a table's columns."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedmdmn.names import fold
from fedmdmn.scenario import Name, Settings, validate
from fedmdmn.scenario.schema import Names


class Range(Settings):
    """The least and the greatest that a number can be."""

    min: float
    max: float

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not 0 < self.max - self.min < 1e30:
            raise ValueError("min must be less than max, and neither infinite.")
        return self


class _Levels(Settings):
    levels: Names


def _entries(raw: Any) -> Any:
    """Tell a range from levels here, so that a mistake is not reported as a fault of both."""
    if not isinstance(raw, dict):
        return raw
    entries: dict[str, Range | tuple[str, ...]] = {}
    for column, entry in raw.items():
        key = f"data.codebook.{column}"
        if isinstance(entry, list | tuple) and entry:
            words = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in entry]
            entries[column] = validate(_Levels, {"levels": words}, key).levels
        elif isinstance(entry, dict | Range):
            entries[column] = validate(Range, entry, key)
        else:
            raise ValueError(
                f'give "{column}" a range, as {{min: 0, max: 110}}, or levels, as [F, M].'
            )
    return entries


def _once_each(codebook: dict[str, Any]) -> dict[str, Any]:
    listed = [entry for entry in codebook.values() if isinstance(entry, tuple)]
    for names in (list(codebook), *listed):
        folded = [fold(name) for name in names]
        if twice := [name for name in names if folded.count(fold(name)) > 1]:
            raise ValueError(
                f'"{twice[-1]}" is listed twice. Letter case does not tell names apart.'
            )
    return codebook


class Coded(Settings):
    """The `codebook` key of a `data` block."""

    codebook: Annotated[
        dict[Name, Range | tuple[Name, ...]], BeforeValidator(_entries), AfterValidator(_once_each)
    ] = Field(default_factory=dict)

    @property
    def public(self) -> dict[str, Range | tuple[str, ...]]:
        """The codebook's entries, by folded name."""
        return {fold(name): entry for name, entry in self.codebook.items()}
