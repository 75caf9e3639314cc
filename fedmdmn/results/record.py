"""What every part of a result has in common."""

import json
from io import StringIO
from typing import Any

from pydantic import BaseModel, ConfigDict

Interval = tuple[float, float]
BySite = dict[str, float]
FORMAT = 1
"""Keys are added within a format, and none is removed."""


class Record(BaseModel):
    """It writes the keys that it was given and no others, so a stored one survives unchanged.

    A field has a default if some results lack it, as stored ones may. Keys that
    are not declared, such as a plug-in's, are kept.
    """

    model_config = ConfigDict(extra="allow")

    def text(self) -> str:
        """The content of its file."""
        keys, text = self.model_dump(exclude_unset=True, by_alias=True), StringIO()
        json.dump(keys, text, indent=1, ensure_ascii=False, default=str)  # `dumps` holds each word
        return text.getvalue()

    def plain(self) -> dict[str, Any]:
        """As that file reads back."""
        return dict(json.loads(self.text()))


class Scored(Record):
    """It has scores among its keys, each under the name that its task gives it."""

    @property
    def scores(self) -> dict[str, float | None]:
        """None stands for a score that is not defined."""
        extra = (self.model_extra or {}).items()
        return {name: v for name, v in extra if v is None or isinstance(v, int | float)}

    def add_score(self, name: str, value: float | None) -> None:
        setattr(self, name, value)


class Summary(Record):
    """The whole of a result's file. `folders.unlisted` knows one by its first keys."""

    format: int
    version: str
