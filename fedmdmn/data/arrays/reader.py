"""Sites whose rows are NumPy arrays: vectors, signals or uint8 images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedmdmn.checks import Finding, notices
from fedmdmn.data import given
from fedmdmn.data.arrays.npz import checked_rows, read_npz
from fedmdmn.data.arrays.tails import agreed_bends, long_tails
from fedmdmn.data.features import Dense, Features, Pixels
from fedmdmn.data.given import Pair
from fedmdmn.data.images.decode import decode
from fedmdmn.data.images.files import from_anything
from fedmdmn.data.long_tails import Bend
from fedmdmn.data.outliers import CLIP
from fedmdmn.data.reader import DataSpec, Input, Inputs, Reader, Rows, Scaling, SpecT, Summary
from fedmdmn.errors import Notice, UserError
from fedmdmn.moments import mean_and_scale, moments
from fedmdmn.privacy.counts import Mask, common_matrix
from fedmdmn.scenario import ScenarioPath
from fedmdmn.values import Json

FEWEST_TO_SCALE = 20
"""Rows that a new site needs before its own mean and spread stand in for a stored one."""
_AS_A_TABLE = 256
"""Vectors with more features than this are an encoder's, and are not looked at one by one."""
_NPZ = "[!.]*.[nN][pP][zZ]"
_MODALITY: dict[int, Literal["vector", "signal", "image"]] = {1: "vector", 2: "signal", 3: "image"}


class InMemoryReader(Reader[SpecT]):
    """A reader whose `Rows.x` is one array. Subclasses add `site_names` and `read`.

    (rows, features) is standardised by feature and (rows, channels, time) by channel, as the
    spec's `scaling` key says if it has one. uint8 (rows, height, width, 3) is left as it is.
    """

    def origin(self, site: str) -> str:
        """What a message calls the place that a site's rows come from."""
        return f'site "{site}"'

    def read_new(self, path: Path, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        arrays = any(path.glob(_NPZ)) if path.is_dir() else path.suffix.lower() == ".npz"
        if inputs.modality == "image" and not arrays:
            entries = from_anything(path)
            _, height, width = inputs.shape
            x = np.stack([decode(entry.file, height, width) for entry in entries])
            ids = np.array([entry.name for entry in entries])
            labels = np.array([e.label for e in entries]) if self.reads_new_labels else None
            return [(None, Rows(x, ids, labels, lambda row: entries[row].where))]
        files = npz_files(path) if path.is_dir() else {path.stem: path}
        task = self.spec.task if self.reads_new_labels else None
        return [(site, read_npz(file, task)) for site, file in files.items()]

    def blanked(self, rows: Rows, among: Mask) -> Rows:
        x = common_matrix(rows.x, rows.patients, among) if rows.x.ndim == 2 else rows.x
        return replace(rows, x=x, summed=among)

    def summarise(self, site: str, rows: Rows) -> Summary:
        sums: Json = {"shape": list(rows.x.shape[1:])}
        if rows.x.ndim < 4:
            sums["moments"] = _moments(rows.x if rows.held_out is None else rows.x[~rows.held_out])
        return Summary(sums)

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        shapes = {site: tuple(summary.sums["shape"]) for site, summary in summaries.items()}
        [(shape, _)] = Counter(shapes.values()).most_common(1)
        usual = next(site for site in shapes if shapes[site] == shape)
        for site in shapes:
            if shapes[site] != shape:
                raise UserError(
                    f"{self.origin(site)}: each row has shape {shapes[site]}, but {shape} in "
                    f"{self.origin(usual)}. Give every site the same shape."
                )
        if len(shape) == 3:
            return Inputs(modality="image", shape=(3, *shape[:2])), []
        sums = {site: summary.sums["moments"] for site, summary in summaries.items()}
        if getattr(self.spec, "scaling", "shared") == "site":
            scaling: Json = {"sites": {site: _scaler([sums[site]]) for site in sums}}
            scaling["pooled"] = _scaler(list(sums.values()))
        else:
            scaling = {"shared": _scaler([sums[site] for site in sources])}
        told = []
        if len(shape) == 2 and shape[0] >= max(32, 2 * shape[1]):
            message = (
                f"each row is read as {shape[0]} channels of {shape[1]} samples. If time comes "
                "first, give x.transpose(0, 2, 1)."
            )
            told.append(Notice(None, "time-first", message))
        return Inputs(modality=_MODALITY[len(shape)], shape=shape, preprocessing=scaling), told

    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Features:
        image = inputs.modality == "image"
        shape = (*inputs.shape[1:], 3) if image else inputs.shape
        if rows.x.shape[1:] != shape:
            raise UserError(
                f"{rows.where(0)}: its shape is {rows.x.shape[1:]}, but the run was trained on "
                f"{shape}. Give rows of that shape."
            )
        if image:
            return Pixels(rows.x)
        scaler = inputs.preprocessing.get("shared") or inputs.preprocessing["sites"].get(site)
        if scaler is None and rows.patients.few(np.ones(len(rows), bool)):  # a site that sits out
            scaler = inputs.preprocessing["pooled"]
        if scaler is None:
            if len(rows) < FEWEST_TO_SCALE:
                raise UserError(
                    f"{rows.where(0)}: the run scales each site by its own rows, and a new site "
                    f"needs {FEWEST_TO_SCALE} or more. Add rows, or name the file after a site "
                    "of the run."
                )
            scaler = _scaler([_moments(rows.x)])
        x = _standardise(rows.x, scaler)
        for column, (knee, mean, scale) in _bends(inputs).items():
            x[:, column] = rows.clipped((np.arcsinh(rows.x[:, column] / knee) - mean) / scale, CLIP)
        return Dense(x)

    def scaled_for(self, site: str, rows: Rows, inputs: Inputs) -> Inputs:
        if inputs.modality == "image" or rows.x.shape[1:] != inputs.shape:
            return inputs
        own = inputs.preprocessing["sites"].get(site) or _scaler([_moments(rows.x)])
        return inputs.model_copy(update={"preprocessing": {"shared": own}})

    def explain(self, inputs: Inputs, site: str | None) -> list[Input]:
        known = inputs.preprocessing
        scaler = known.get("shared") or known.get("sites", {}).get(site)
        if scaler is None:
            return super().explain(inputs, site)
        pairs = enumerate(zip(scaler["mean"], scaler["scale"], strict=True))
        explained = [Input(f"x{i}", None, mean, scale) for i, (mean, scale) in pairs]
        for i, (knee, mean, scale) in _bends(inputs).items():
            explained[i] = Input(f"x{i}", None, mean, scale, CLIP, knee)
        return explained


class ArraysSpec(DataSpec):
    """A folder with one `<site>.npz` a site."""

    path: ScenarioPath | None = None
    """None for rows that are given from Python."""
    scaling: Scaling = "shared"


class ArraysReader(InMemoryReader[ArraysSpec]):
    Spec = ArraysSpec
    spec: ArraysSpec

    def site_names(self) -> list[str]:
        return list(self._files)

    def origin(self, site: str) -> str:
        if self.spec.path is None:
            return super().origin(site)
        return str(self._files[site])

    def read(self, site: str) -> Rows:
        if isinstance(source := self._files[site], Pair):
            return checked_rows(source.name, source.x, source.y, self.spec.task)
        return read_npz(source, self.spec.task)

    def summarise(self, site: str, rows: Rows) -> Summary:
        summary = super().summarise(site, rows)
        narrow = rows.x.ndim == 2 and rows.x.shape[1] <= _AS_A_TABLE
        if narrow and (tails := long_tails(rows)):
            summary.sums["tails"] = tails
        return summary

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        inputs, told = super().agree(summaries, sources)
        tails = [summaries[site].sums.get("tails", {}) for site in sources]
        if self.spec.scaling == "site" or not (bends := agreed_bends(tails, self.accepted)):
            return inputs, told
        told += notices([Finding("long-tail", f"x{column}", mended=True) for column in bends])
        steps = inputs.preprocessing | {"bends": {c: list(bend) for c, bend in bends.items()}}
        return inputs.model_copy(update={"preprocessing": steps}), told

    @cached_property
    def _files(self) -> Mapping[str, Path | Pair]:
        if self.spec.path is None:
            return {str(site): rows for site, rows in given.required(Pair).items()}
        if self.alone and self.spec.path.is_file():
            return {self.alone: self.spec.path}
        return npz_files(self.spec.path)


def npz_files(folder: Path) -> dict[str, Path]:
    """A folder's .npz files by site name, hidden files aside."""
    if not folder.is_dir():
        raise UserError(f"{folder}: not a folder. Name a folder with one <site>.npz a site.")
    files: dict[str, Path] = {}
    for file in sorted(folder.glob(_NPZ)):
        if (other := files.setdefault(file.stem.strip(), file)) != file:
            raise UserError(f"{file}: {other.name} names the same site. Rename or remove one.")
    if not files:
        raise UserError(f"{folder}: no .npz files here. Save one <site>.npz a site.")
    return files


def _bends(inputs: Inputs) -> dict[int, Bend]:
    return {
        int(column): Bend(*own) for column, own in inputs.preprocessing.get("bends", {}).items()
    }


def _moments(x: NDArray[Any]) -> Json:
    return moments(np.moveaxis(x, 1, -1).reshape(-1, x.shape[1]))


def _scaler(sums: list[Json]) -> Json:
    mean, scale = mean_and_scale(sums)
    return {"mean": mean.tolist(), "scale": scale.tolist()}


def _standardise(x: NDArray[Any], scaler: Json) -> NDArray[np.float32]:
    along = (-1,) + (1,) * (x.ndim - 2)
    mean, scale = (np.reshape(scaler[key], along) for key in ("mean", "scale"))
    # Subtracting in double precision keeps small differences between large values.
    out: NDArray[np.float32] = np.subtract(x, mean, out=np.empty(x.shape, np.float32))
    out /= scale
    return out
