"""Parkinson's telemonitoring (Tsanas, Little et al. 2009): a symptom score from voice measures."""

from pathlib import Path
from typing import ClassVar, Literal

from fedmdmn.data.codebook import Coded
from fedmdmn.data.fetch import PublicSpec, Remote, fetch
from fedmdmn.data.reader import DataSpec, Scaling
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.spec import TableSpec

FILE = Remote(
    "parkinsons",
    "parkinsons_updrs.data",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/parkinsons/telemonitoring/"
    "parkinsons_updrs.data",
    "sha256:f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39",
)


class ParkinsonsSpec(PublicSpec, Coded):
    """`data: {kind: parkinsons}`."""

    task: Literal["regression"] = "regression"
    scaling: Scaling = "shared"


class ParkinsonsReader(TableReader):
    """A site a subject, named 1 to 42."""

    Spec: ClassVar[type[DataSpec]] = ParkinsonsSpec

    def __init__(self, spec: ParkinsonsSpec) -> None:
        # The motor score is part of the total, and a subject's scores are interpolated over time.
        layout = TableSpec(
            kind="table",
            task="regression",
            path=Path(),
            site="subject#",
            label="total_UPDRS",
            drop=("motor_UPDRS", "test_time"),
            scaling=spec.scaling,
            codebook=spec.codebook,
        )
        super().__init__(spec, layout)

    def _path(self) -> Path:
        return fetch(FILE, self.spec.path)

    def site_names(self) -> list[str]:
        return sorted(super().site_names(), key=lambda site: (len(site), site))
