"""Heart disease at four hospitals (Janosi, Steinbrunn, Pfisterer and Detrano 1988; CC BY 4.0)."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.codebook import Coded
from fedmdmn.data.fetch import PublicSpec, Remote, fetch
from fedmdmn.data.reader import DataSpec, Scaling
from fedmdmn.data.tables.columns import Column, Style
from fedmdmn.data.tables.files import read_sheet
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.sheet import Sheet
from fedmdmn.data.tables.sheet_reader import Source
from fedmdmn.data.tables.spec import TableSpec

_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease/"
FILES = {
    site: Remote("heart_disease", name, _URL + name, f"md5:{md5}")
    for site, name, md5 in (
        ("cleveland", "processed.cleveland.data", "2d91a8ff69cfd9616aa47b59d6f843db"),
        ("hungary", "processed.hungarian.data", "22e96bee155b5973568101c93b3705f6"),
        ("switzerland", "processed.switzerland.data", "9a87f7577310b3917730d06ba9349e20"),
        ("va", "processed.va.data", "4249d03ca7711e84f4444768c9426170"),
    )
}
_USED = ("age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak")
_MOSTLY_MISSING = ("slope", "ca", "thal")
_ZERO_IS_MISSING = ("trestbps", "chol")


class HeartSpec(PublicSpec, Coded):
    """`data: {kind: heart}`."""

    task: Literal["classification"] = "classification"
    scaling: Scaling = "shared"


class HeartReader(TableReader):
    """The first ten predictors, and whether there is any disease."""

    Spec: ClassVar[type[DataSpec]] = HeartSpec

    def __init__(self, spec: HeartSpec) -> None:
        layout = TableSpec(
            kind="table",
            path=Path(),
            label="num",
            drop=_MOSTLY_MISSING,
            scaling=spec.scaling,
            codebook=spec.codebook,
        )
        super().__init__(spec, layout)

    def _files(self) -> dict[str, Path]:
        if self.alone and self.spec.path.is_file():
            return {self.alone: self.spec.path}
        return {site: fetch(remote, self.spec.path) for site, remote in FILES.items()}

    def _open(self, path: Source, only: Collection[str] | None = None, new: bool = False) -> Sheet:
        if isinstance(path, Path) and path.suffix == ".data":
            return read_sheet(path, self._wanted(only), header=(*_USED, *_MOSTLY_MISSING, "num"))
        return super()._open(path, only, new)

    def _column(self, parser: Parser, key: str, kind: Any, run: Style | None = None) -> Column:
        column = parser.column(key, "number", run)
        if key in _ZERO_IS_MISSING:
            return replace(column, values=np.where(column.values == 0, np.nan, column.values))
        return column

    def _labels(self, sheet: Sheet, parser: Parser) -> NDArray[Any]:
        grade = parser.column("num", "number").values
        return np.select([grade > 0, grade == 0], ["disease", "healthy"], "")
