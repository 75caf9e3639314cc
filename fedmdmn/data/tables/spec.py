"""The keys of a `data` block that names a table."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fedmdmn.data.codebook import Coded
from fedmdmn.data.reader import DataSpec, Scaling
from fedmdmn.names import fold
from fedmdmn.scenario import Name, ScenarioPath
from fedmdmn.scenario.schema import Names
from fedmdmn.scenario.validation import ColumnPoints


def _as_codes(raw: Any) -> Any:
    """One code or a list, or either for each column. YAML reads the code `null` as None."""
    if isinstance(raw, dict):
        return {str(column): _as_codes(codes) for column, codes in raw.items()}
    listed = raw if isinstance(raw, list | tuple) else [raw]
    return [str(code) for code in listed if code is not None]


class TabularSpec(DataSpec):
    """One file with a `site` column, or a folder with a file a site."""

    OUTCOMES: ClassVar[tuple[str, ...]] = ("label",)
    """The keys that name what is predicted."""
    NAMING: ClassVar[tuple[str, ...]] = ("site", "id", "group")
    """The keys that name a column of names. Neither these nor the outcomes are inputs."""

    path: ScenarioPath | None = None
    """None for rows that are given from Python."""
    site: Name | None = None
    label: Name | None = None
    id: Name | None = None
    group: Name | None = None
    missing: Annotated[
        tuple[str, ...] | dict[Name, tuple[str, ...]], BeforeValidator(_as_codes)
    ] = ()
    sheet: Name | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None

    def named(self, *keys: str) -> list[str]:
        """The columns that these keys name or, given none, that have any role."""
        return [name for key in keys or self.OUTCOMES + self.NAMING if (name := getattr(self, key))]

    def codes(self, column: str) -> list[str]:
        """What stands for no value in a column. A list for all columns spares those of names."""
        if isinstance(self.missing, dict):
            return [c for name, cs in self.missing.items() if fold(name) == column for c in cs]
        return [] if column in map(fold, self.named(*self.NAMING)) else list(self.missing)

    @field_validator("encoding")
    @classmethod
    def _encoding_is_known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f'no encoding named "{encoding}". Try cp1252 or utf-16.') from None
        return encoding

    @model_validator(mode="after")
    def _roles_do_not_clash(self) -> Self:
        pairs = [(outcome, key) for outcome in self.OUTCOMES for key in self.NAMING]
        for one, other in (*pairs, ("site", "group")):
            if len(names := self.named(one, other)) == 2 and fold(names[0]) == fold(names[1]):
                raise ValueError(f'"{names[1]}" is both the {one} and the {other}. Change one.')
        return self


class TableSpec(TabularSpec, Coded):
    """`data: {kind: table}`."""

    OUTCOMES = ("label", "time")
    TIMED = True

    label: Name
    time: Name | None = None
    event: Annotated[tuple[str, ...], BeforeValidator(_as_codes)] = ()
    """The values of the label that are the event. By default it is 1 or yes."""
    competing: Annotated[tuple[str, ...], BeforeValidator(_as_codes)] = ()
    """The values of the label for events that rule it out."""
    horizon: Annotated[float, Field(gt=0)] | None = None
    """The time by which its risk is given."""
    columns: Names = ()
    drop: Names = ()
    categories: Names = ()
    splines: ColumnPoints = Field(default_factory=dict)
    """Columns whose effect may bend, each with any knots."""
    scaling: Scaling = "shared"
    convert: dict[Name, dict[Name, Annotated[float, Field(gt=0, allow_inf_nan=False)]]] = Field(
        default_factory=dict
    )
    """By site and column, the factor that brings it to the others' unit."""

    @model_validator(mode="after")
    def _times_go_with_survival(self) -> Self:
        for key in ("time", "event", "competing", "horizon"):
            if self.task != "survival" and getattr(self, key):
                raise ValueError(f"{key} is for survival. Set data.task to survival, or remove it.")
        if few := [name for name, knots in self.splines.items() if 0 < len(set(knots)) < 3]:
            raise ValueError(
                f'the spline of "{few[0]}" needs three knots or more. Give those, or none.'
            )
        if both := {*map(fold, self.event or ["1"])} & {*map(fold, self.competing)}:
            raise ValueError(f'"{min(both)}" is both the event and competing. Change one.')
        if self.task == "survival" and fold(self.time or self.label) == fold(self.label):
            raise ValueError(
                "survival needs two columns: data.time for the length of follow-up, and "
                "data.label for whether it ended in the event."
            )
        return self
