"""The International Stroke Trial (Sandercock, Niewada and Członkowska 2011; ODC-By)."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedmdmn.data.codebook import Coded
from fedmdmn.data.fetch import PublicSpec, Remote, cache, fetch
from fedmdmn.data.reader import DataSpec, Scaling
from fedmdmn.data.tables.files import read_sheet
from fedmdmn.data.tables.header import Wanted
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.sheet import Sheet
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.data.tables.words import words
from fedmdmn.errors import UserError
from fedmdmn.names import natural
from fedmdmn.scenario.validation import ColumnPoints

FILE = Remote(
    "stroke",
    "IST_corrected.csv",
    "https://datashare.ed.ac.uk/bitstream/handle/10283/124/IST_corrected.csv"
    "?sequence=5&isAllowed=y",
    checksum=None,
    checked_by_reader=True,
)
_SHAPE = (19_435, 112)
BASELINE = (
    *("RDELAY", "RCONSC", "SEX", "AGE", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3"),
    *("RSBP", "RDEF1", "RDEF2", "RDEF3", "RDEF4", "RDEF5", "RDEF6", "RDEF7", "RDEF8", "STYPE"),
    *("RXASP", "RXHEP"),
)
"""What was known at randomisation. Most later columns give the outcome away."""
_SITE_COLUMNS = {"country": "COUNTRY", "hospital": "HOSPNUM"}
_KNOWN = _DEAD, _DEPENDENT, _NOT_RECOVERED, _RECOVERED = 1, 2, 3, 4
"""The known states in OCCODE, at six months."""


class StrokeSpec(PublicSpec, Coded):
    """`data: {kind: stroke}`."""

    TIMED = True

    task: Literal["classification", "survival"] = "classification"
    """Survival is the days to death, and takes no account of `outcome`."""
    horizon: float | None = Field(None, gt=0)
    outcome: Literal["dead-or-dependent", "dead"] = "dead-or-dependent"
    site: Literal["country", "hospital"] = "country"
    min_rows: int = Field(100, ge=1)
    """Smaller sites are left out."""
    splines: ColumnPoints = Field(default_factory=dict)
    scaling: Scaling = "shared"


class StrokeReader(TableReader):
    """The state at six months, or survival, from the baseline columns, where it is known."""

    Spec: ClassVar[type[DataSpec]] = StrokeSpec

    def __init__(self, spec: StrokeSpec) -> None:
        survival = spec.task == "survival"
        layout = TableSpec(
            kind="table",
            task=spec.task,
            path=Path(),
            site=_SITE_COLUMNS[spec.site],
            label="DIED" if survival else "OCCODE",
            time="TD" if survival else None,
            horizon=spec.horizon if survival else None,
            columns=BASELINE,
            splines=spec.splines,
            scaling=spec.scaling,
            codebook=spec.codebook,
        )
        super().__init__(spec, layout)

    def _path(self) -> Path:
        own = self.spec.path
        return own if own and own.is_file() else fetch(FILE, own)

    def site_names(self) -> list[str]:
        return sorted(super().site_names(), key=natural)

    def _whole(self, only: Collection[str] | None = None) -> Sheet:
        path, site = self._path(), _SITE_COLUMNS[self.spec.site]
        kept = [*self.layout.named(), *(BASELINE if only is None else only)]
        sheet = read_sheet(path, Wanted(kept, only=kept), encoding="latin-1")
        if path.is_relative_to(cache()) and (len(sheet.places.rows), len(sheet.names)) != _SHAPE:
            raise UserError(
                f"{path}: not the trial's file, which has {_SHAPE[0]:,} rows and {_SHAPE[1]} "
                f"columns. Delete it to download it again, or get it from {FILE.url}."
            )
        role = "time" if self.layout.time else "label"
        told = Parser(sheet, ".").column(sheet.require(getattr(self.layout, role), role), "number")
        sheet = sheet.take(told.present() if self.layout.time else np.isin(told.values, _KNOWN))
        sites, _ = words(sheet.cells[sheet.require(site, "site")])
        _, at, sizes = np.unique(sites, return_inverse=True, return_counts=True)
        if not (sizes >= self.spec.min_rows).any():
            raise UserError(f"data.min_rows: no site has {self.spec.min_rows:,} rows. Lower it.")
        return sheet.take(sizes[at] >= self.spec.min_rows)

    def _labels(self, sheet: Sheet, parser: Parser) -> NDArray[Any] | None:
        """The bad outcome sorts second, and so is the positive class."""
        if self.layout.time:
            return super()._labels(sheet, parser)
        state = parser.column("occode", "number").values
        if self.spec.outcome == "dead":
            return np.select([state == _DEAD, np.isin(state, _KNOWN)], ["dead", "alive"], "")
        poor = np.isin(state, (_DEAD, _DEPENDENT))
        return np.select([poor, np.isin(state, _KNOWN)], ["poor", "good"], "")
