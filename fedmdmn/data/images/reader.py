"""Sites whose rows are image files, decoded when a batch needs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedmdmn.checks import Accepted
from fedmdmn.data.archive import Arrays
from fedmdmn.data.features import Features, Index, Pixels
from fedmdmn.data.hub import identity
from fedmdmn.data.images.decode import decode
from fedmdmn.data.images.depth import agreed_bits, depth_of, sample_of
from fedmdmn.data.images.files import Entry, find_sites, from_anything, from_folder, from_lists
from fedmdmn.data.images.framing import Framing, framing_of
from fedmdmn.data.memo import digest, memo
from fedmdmn.data.reader import MAX_FEATURES, DataSpec, Inputs, Reader, Review, Rows, SpecT, Summary
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.scenario import ScenarioPath
from fedmdmn.values import Json

if TYPE_CHECKING:
    from torch import Tensor

CACHE_BYTES = 256 * 2**20
"""Of decoded images that a process keeps, for all its sites together."""

_DARK = (
    "many 16-bit pictures stay below a sixteenth of white, so they are read as nearly black. If "
    "they hold 12-bit or colour data, stretch it to 16 bits or save it with 8."
)

Size = Annotated[int, Field(ge=8, le=math.isqrt(MAX_FEATURES // 3))]
Load = Callable[[Path, int, int, Framing | None, int], NDArray[np.uint8]]


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk, fed as `Pixels` are."""

    files: Sequence[Path]
    load: Load
    size: int
    framing: Framing | None
    bits: int

    @property
    def how(self) -> tuple[object, ...]:
        """All that the pixels depend on, but for the files."""
        return self.size, self.framing, self.bits, digest([Path(decode.__code__.co_filename)])

    def pixels(self, row: int) -> NDArray[np.uint8]:
        return self.load(self.files[row], self.size, self.size, self.framing, self.bits)

    def __len__(self) -> int:
        return len(self.files)

    def take(self, index: Index) -> Tensor:
        if not len(index):
            return self.take(np.zeros(1, np.int64))[:0]
        images = np.stack([self.pixels(row) for row in index])
        return Pixels(images).take(np.arange(len(index)))


@dataclass(frozen=True)
class _Found:
    files: Sequence[Path]
    others: Sequence[str]

    def __getitem__(self, index: Index) -> _Found:
        return replace(self, files=[self.files[row] for row in index])


class ImageFileReader(Reader[SpecT]):
    """A reader of image files whose spec has a `size`. Subclasses add `site_names` and `read`."""

    def __init__(self, spec: SpecT) -> None:
        super().__init__(spec)
        self._loaders: dict[int, Load] = {}
        self._whole: set[tuple[Path, int]] = set()

    def rows(self, entries: Sequence[Entry], others: Sequence[str] = ()) -> Rows:
        """A site's rows. `others` are the files beside its images that were passed over."""
        labels: NDArray[Any] | None = None
        if any(entry.label for entry in entries):
            regression = self.spec.task == "regression"
            labels = np.array([_number(e) if regression else e.label for e in entries])
        test = np.array([entry.test for entry in entries])
        return Rows(
            x=_Found([entry.file for entry in entries], others),
            ids=np.array([entry.name for entry in entries]),
            labels=labels,
            where=lambda row: entries[row].where,
            held_out=test if test.any() else None,
        )

    def read_new(self, path: Path, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        entries = from_anything(path)
        if not self.reads_new_labels:
            entries = [replace(entry, label="") for entry in entries]
        return [(None, self.rows(entries))]

    def review(self, site: str | None, rows: Rows, inputs: Inputs, accepted: Accepted) -> Review:
        dark = depth_of(rows.x.files, self._bits(site, rows, inputs)).dark
        return Review([Notice(site, "dark-images", _DARK)] * dark)

    def summarise(self, site: str, rows: Rows) -> Summary:
        files = rows.x.files if self.thorough else sample_of(rows.x.files)
        depth, notices = depth_of(files, getattr(self.spec, "bits", None)), []
        if others := rows.x.others:
            message = f"{site}: passed over files that are not images: {listing(others, 3)}."
            notices.append(Notice(site, "skipped-files", message))
        if depth.dark:
            notices.append(Notice(site, "dark-images", f"{site}: {_DARK}"))
        return Summary({"bits": depth.bits} if depth.bits else {}, notices=notices)

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        steps: Json = {}
        size, notices = getattr(self.spec, "size", None), []
        if self.pretrained and (framing := framing_of(self.pretrained)):
            size = size or framing.size
            steps = {"framing": asdict(framing.at(size)), "weights": identity(self.pretrained)}
        size = size or (224 if self.pretrained else 32)
        bits = agreed_bits({name: s.sums["bits"] for name, s in summaries.items() if s.sums})
        if shallow := [f"{used} at {site}" for site, used in bits.items() if used < 16]:
            steps["bits"] = bits
            message = (
                f"16-bit pictures use fewer bits ({listing(shallow, 6)}), and white is set to "
                "match. To choose for yourself, set data.bits."
            )
            if not getattr(self.spec, "bits", None):
                notices.append(Notice(None, "image-bits", message))
        return Inputs(modality="image", shape=(3, size, size), preprocessing=steps), notices

    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Features:
        size, framing = inputs.shape[1], inputs.preprocessing.get("framing")
        if size not in self._loaders:
            self._loaders[size] = lru_cache(maxsize=CACHE_BYTES // (3 * size * size))(decode)
        framing, bits = framing and Framing(**framing), self._bits(site, rows, inputs)
        images = ImageFiles(rows.x.files, self._loaders[size], size, framing, bits)

        def check() -> Arrays:
            """Only decoding shows that a file is whole, and that must not wait for its batch."""
            for row in range(len(images)):
                images.pixels(row)
            return {}

        if not self.thorough:
            odd = {file.suffix: file for file in images.files}.values()  # one of each format
            empty = [file for file in images.files if not (file.exists() and file.stat().st_size)]
            for file in [*empty, *odd, *sample_of(images.files)]:
                decode(file, size, size, framing, 16)
        elif not self._whole.issuperset(checked := {(file, bits) for file in images.files}):
            if self.pretrained:  # With its features in the cache, nothing need be decoded again.
                memo("whole", images.files, check, images.how)
            else:
                check()
            self._whole |= checked
        return images

    def _bits(self, site: str | None, rows: Rows, inputs: Inputs) -> int:
        """The site's own depth; for new pictures, the least of the run's that holds them."""
        known: dict[str, int] = inputs.preprocessing.get("bits", {})
        if given := getattr(self.spec, "bits", None):
            return int(given)
        if site in known or not known:
            return known.get(site or "", 16)
        needed = depth_of(rows.x.files).bits or 16
        return min((bits for bits in known.values() if bits >= needed), default=needed)


class ImagesSpec(DataSpec):
    """A folder with a folder, or `path label` lists, for each site."""

    path: ScenarioPath
    size: Size | None = None
    bits: int | None = Field(None, ge=8, le=16)


class ImagesReader(ImageFileReader[ImagesSpec]):
    Spec = ImagesSpec
    spec: ImagesSpec

    def site_names(self) -> list[str]:
        return list(self._sites)

    def read(self, site: str) -> Rows:
        place = self._sites[site]
        if isinstance(place, Path):
            return self.rows(*from_folder(place))
        return self.rows(from_lists(place, self.spec.path))

    @cached_property
    def _sites(self) -> dict[str, Path | dict[str, Path]]:
        return find_sites(self.spec.path)


def _number(entry: Entry) -> float:
    try:
        value = float(entry.label or "nan")
    except ValueError:
        value = math.inf
    if math.isinf(value):
        raise UserError(
            f'{entry.where}: the label "{entry.label}" is not a finite number. '
            "Mend it, or set data.task to classification."
        )
    return value
