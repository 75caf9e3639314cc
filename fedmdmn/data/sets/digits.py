"""Digit data sets as sites, all as 28 x 28 colour images.

No site trains on a handwritten image that another site holds, though the test sets of MNIST and
MNIST-M share handwriting. That, the framing and the limits on rows make `digit-five` differ from
the files behind published Digit-Five scores.
"""

import tarfile
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from fedmdmn.data.arrays.reader import InMemoryReader
from fedmdmn.data.fetch import PublicSpec, fetch
from fedmdmn.data.reader import Rows
from fedmdmn.data.sets import digits_local
from fedmdmn.data.sets.digits_local import Digits
from fedmdmn.data.sets.digits_public import PUBLIC
from fedmdmn.errors import UserError, listing, suggestion
from fedmdmn.seeds import seed_of

LOCAL = {
    "mnist-5k": digits_local.plain_half,
    "optdigits-2k": digits_local.sklearn_optdigits,
    "printed": digits_local.printed,
    "blended": digits_local.blended,
}
GENERATED = ("printed", "blended", "synth")
SAME_HANDWRITING = (("mnist", "mnist-5k"), ("mnist", "blended"), ("optdigits", "optdigits-2k"))


class DigitsSpec(PublicSpec):
    """Which digit sets are sites, and at most how many training and test rows each has."""

    task: Literal["classification"] = "classification"
    domains: tuple[str, ...] = Field(tuple(LOCAL), min_length=1)
    rows: int | None = Field(None, ge=1)
    test_rows: int | None = Field(None, ge=0)

    @field_validator("domains")
    @classmethod
    def _known_and_disjoint(cls, domains: tuple[str, ...]) -> tuple[str, ...]:
        for name in domains:
            if name not in LOCAL and name not in PUBLIC:
                mend = suggestion(name, [*LOCAL, *PUBLIC], "Digit sets")
                raise ValueError(f'no digit set named "{name}". {mend}')
            if domains.count(name) > 1:
                raise ValueError(f'"{name}" is listed twice. Remove one.')
        for one, other in SAME_HANDWRITING:
            if one in domains and other in domains:
                raise ValueError(f'"{one}" and "{other}" share handwriting. Remove one.')
        return domains


class DigitsReader(InMemoryReader[DigitsSpec]):
    Spec = DigitsSpec
    spec: DigitsSpec

    def site_names(self) -> list[str]:
        for site in self.spec.domains:
            if site in PUBLIC:
                for part in self._caps(site):
                    self._files(site, part)
        return list(self.spec.domains)

    def generated(self) -> list[str]:
        return [site for site in self.spec.domains if site in GENERATED]

    def read(self, site: str) -> Rows:
        parts = {
            part: _sample(self._load(site, part), cap, seed_of(site, part))
            for part, cap in self._caps(site).items()
        }
        ids = np.array([f"{part}-{n}" for part in parts for n in parts[part].numbers])
        return Rows(
            x=np.concatenate([digits.colour() for digits in parts.values()]),
            ids=ids,
            labels=np.concatenate([digits.y for digits in parts.values()]).astype(int).astype("U1"),
            where=lambda row: f"{site}: image {ids[row]}",
            held_out=np.arange(len(ids)) >= len(parts["train"].y) if "test" in parts else None,
        )

    def _caps(self, site: str) -> dict[str, int | None]:
        if site in LOCAL or self.spec.test_rows == 0:
            return {"train": self.spec.rows}
        return {"train": self.spec.rows, "test": self.spec.test_rows}

    def _files(self, site: str, part: str) -> list[Path]:
        remotes = PUBLIC[site].test if part == "test" else PUBLIC[site].train
        return [fetch(remote, self.spec.path) for remote in remotes]

    def _load(self, site: str, part: str) -> Digits:
        if site in LOCAL:
            return LOCAL[site]()
        files = self._files(site, part)
        try:
            digits = PUBLIC[site].decode(files, part == "test")
            if not len(digits.y) or not np.isin(digits.y, range(10)).all():
                raise ValueError("it does not hold digits from 0 to 9")
        except (OSError, EOFError, LookupError, ValueError, tarfile.TarError, zlib.error) as error:
            raise UserError(
                f"{listing(map(str, files))}: cannot be read as {site} ({error}). "
                "Replace it with a fresh copy."
            ) from error
        return digits


def _sample(digits: Digits, cap: int | None, seed: int) -> Digits:
    """At most `cap` rows, in file order. A larger cap keeps the rows of a smaller one."""
    if cap is None:
        return digits
    return digits[np.sort(np.random.default_rng(seed).permutation(len(digits.y))[:cap])]
