"""One column's values, and how its file wrote them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from fedmdmn.data.tables.words import TRUTHS, words
from fedmdmn.names import fold
from fedmdmn.values import Floats

Kind = Literal["number", "date", "category"]

FEW = 10
"""A column with no more distinct numbers than this is more like codes than a measurement."""


class Style(BaseModel, frozen=True):
    """How a column is written. A model keeps it, since one new row cannot show it."""

    decimal: Literal[".", ","] | None = None
    grouped: bool = False
    """Whether a point separates thousands."""
    day_first: bool | None = None
    unit: str | None = None
    codes: dict[str, float] = Field(default_factory=dict)
    """The code behind each folded value label."""
    labelled: bool = False
    """Whether there are value labels, even if `codes` lacks them since too few patients do."""

    def of(self, categories: Collection[str], levels: Collection[int]) -> "Style":
        """With the value labels of these categories and numbers alone."""
        codes = {w: code for w, code in self.codes.items() if w in categories or code in levels}
        return self.model_copy(update={"codes": codes, "labelled": bool(self.codes)})


@dataclass(frozen=True)
class Column:
    """One column's values, for some rows."""

    name: str
    kind: Kind
    values: NDArray[Any]
    """Floats (NaN where missing; days since 1970 for dates), or indices of `words` (-1)."""
    words: tuple[str, ...] = ()
    identifier: bool = False
    written: Literal["bounds", "padded", "lettered"] | None = None
    """Whether some of the file's numbers are like `<0.5`, like `007`, or like `11A` and `V45.8`."""
    style: Style = field(default_factory=Style)

    def __getitem__(self, index: Any) -> "Column":
        return replace(self, values=self.values[index])

    def present(self) -> NDArray[np.bool_]:
        return self.values >= 0 if self.kind == "category" else ~np.isnan(self.values)

    def numbers(self) -> Floats:
        """The values. Value labels are their codes, yes and no 1 and 0, and other words NaN."""
        if self.kind != "category":
            return self.values
        if codes := self.style.codes:
            numbers = [codes[fold(w)] if fold(w) in codes else float(w) for w in self.words]
        else:
            numbers = [TRUTHS.get(fold(word), np.nan) for word in self.words]
        return np.asarray(np.array([*numbers, np.nan])[self.values])

    def as_categories(self) -> "Column":
        """Numbers as the codes of categories."""
        if self.kind == "category":
            return self
        index, codes = words(pa.array(self.values, from_pandas=True))
        labels = {code: label for label, code in self.style.codes.items()}
        named = tuple(labels.get(float(code), code) for code in codes)
        return replace(self, kind="category", values=index, words=named)
