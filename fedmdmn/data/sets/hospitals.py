"""Generated hospitals in planted clusters. No row describes a real person."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from fedmdmn.data.codebook import Coded
from fedmdmn.data.reader import MAX_SITES, DataSpec, Scaling
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.sheet import Sheet, sheet_of
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.seeds import seed_of

_MEASURES = {
    "age": (62, 9),
    "bmi": (27, 3),
    "systolic": (132, 13),
    "heart_rate": (78, 9),
    "glucose": (6.5, 0.9),
    "creatinine": (95, 14),
    "haemoglobin": (13.2, 1.2),
    "sodium": (139, 2.5),
    "albumin": (39, 3.5),
    "temperature": (37.1, 0.4),
}
"""Each measure's mean and its spread within a hospital."""
_CLUSTER_SHIFT, _SITE_SHIFT = 2.5, 0.4
"""In spreads: how far a cluster's mean patient is from everyone's, and a site's from that."""
_SHARED_EFFECT, _CLUSTER_EFFECT = 3.0, 1.8
"""The lengths of the log-odds coefficients that all share, and of a cluster's own."""
_MISSING = 0.03
_MOST_ROWS = 2_000_000


class HospitalsSpec(DataSpec, Coded):
    """`data: {kind: hospitals}`."""

    task: Literal["classification"] = "classification"
    sites: int = Field(20, ge=2, le=MAX_SITES)
    clusters: int = Field(4, ge=1, le=MAX_SITES)
    rows: int = Field(300, ge=10)
    """At each site."""
    seed: int = Field(0, ge=0)
    scaling: Scaling = "shared"

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.sites * self.rows > _MOST_ROWS:
            raise ValueError(f"sites times rows may be at most {_MOST_ROWS:,}. Lower data.rows.")
        return self


class HospitalsReader(TableReader):
    """Readmission at hospitals h01, h02 and so on.

    Clusters differ in their patients and, at right angles to the effect that all share, in what
    predicts readmission. So every source helps, and those of the target's cluster help most.
    """

    Spec: ClassVar[type[DataSpec]] = HospitalsSpec

    def __init__(self, spec: HospitalsSpec) -> None:
        layout = TableSpec(
            kind="table",
            path=Path(),
            site="hospital",
            label="readmitted",
            id="patient",
            scaling=spec.scaling,
            codebook=spec.codebook,
        )
        super().__init__(spec, layout)

    def site_names(self) -> list[str]:
        digits = max(2, len(str(self.spec.sites)))
        return [f"h{number:0{digits}}" for number in range(1, self.spec.sites + 1)]

    def generated(self) -> list[str]:
        return self.site_names()

    def clusters(self) -> dict[str, int]:
        """Each site's planted cluster, from 0. Their sizes differ by at most one."""
        dealt = self._random("clusters").permutation(self.spec.sites) % self.spec.clusters
        return dict(zip(self.site_names(), dealt.tolist(), strict=True))

    def _random(self, *context: object) -> np.random.Generator:
        return np.random.default_rng(seed_of("hospitals", self.spec.seed, *context))

    def _files(self) -> None:
        return None

    def _whole(self, only: Collection[str] | None = None) -> Sheet:
        size = len(_MEASURES)
        basis = np.linalg.qr(self._random("directions").normal(size=(size, size)))[0]
        shared, others = basis[0], basis[1:]

        def directions(name: str) -> Any:
            """A unit vector a cluster, at right angles to `shared` and, if few, to each other."""
            drawn = self._random(name).normal(size=(self.spec.clusters, size - 1))
            if len(drawn) < size:
                drawn = np.linalg.qr(drawn.T)[0].T
            return drawn / np.linalg.norm(drawn, axis=1, keepdims=True) @ others

        centres = _CLUSTER_SHIFT * directions("centres")
        effects = _SHARED_EFFECT * shared + _CLUSTER_EFFECT * directions("effects")
        sites = [self._site(site, centres[c], effects[c]) for site, c in self.clusters().items()]
        return sheet_of("generated hospitals", pa.concat_tables(sites))

    def _site(self, site: str, centre: Any, effect: Any) -> Any:
        random, rows, size = self._random("site", site), self.spec.rows, len(_MEASURES)
        z = random.normal(size=(rows, size)) + random.normal(size=size) * _SITE_SHIFT / size**0.5
        emergency = random.random(rows) < 0.35
        readmitted = z @ effect + 0.8 * emergency - 0.8 + random.logistic(size=rows) > 0
        columns = {
            "hospital": [site] * rows,
            "patient": [f"{site}-{number}" for number in range(1, rows + 1)],
        }
        for values, (name, (mean, spread)) in zip((z + centre).T, _MEASURES.items(), strict=True):
            lost = random.random(rows) < (_MISSING if name in ("glucose", "albumin") else 0)
            columns[name] = pa.array((mean + spread * values).round(1), mask=lost)
        columns["admission"] = np.where(emergency, "emergency", "planned").tolist()
        columns["readmitted"] = np.where(readmitted, "yes", "no").tolist()
        return pa.table(columns)
