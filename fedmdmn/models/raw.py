"""A finished model as one module, from raw numbers to predictions, for use outside fedmdmn."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedmdmn.data.reader import Input, Inputs
from fedmdmn.data.splines import Curve
from fedmdmn.data.tables.raw_rows import category_numbers


@dataclass(frozen=True)
class RawColumn:
    """One number of a raw row."""

    name: str
    codes: dict[str, float]
    """For a column of categories, the number that stands for each."""


def raw_columns(explained: Sequence[Input], order: Sequence[str] = ()) -> list[RawColumn]:
    """Those in `order` first. Categories that are all numbers stand for themselves."""
    categories: dict[str, list[str]] = {name: [] for name in order}
    for each in explained:
        categories.setdefault(each.column, []).extend(filter(None, [each.category]))
    return [RawColumn(name, category_numbers(words)) for name, words in categories.items()]


class Standardised(nn.Module):
    """(rows, columns) or (rows, channels, time): scaled, with an input for each category.

    NaN is a missing value. It becomes the mean, or no category.
    """

    column: Tensor
    code: Tensor
    mean: Tensor
    scale: Tensor
    clip: Tensor
    knee: Tensor
    missing: Tensor
    constant: Tensor
    line: Tensor
    knots: Tensor
    cubes: Tensor

    def __init__(self, explained: Sequence[Input], columns: Sequence[RawColumn], axes: int) -> None:
        super().__init__()
        place = {column.name: i for i, column in enumerate(columns)}
        self.width = len(columns)
        self.register_buffer("column", torch.tensor([place[each.column] for each in explained]))
        codes = (columns[place[e.column]].codes.get(e.category or "", math.nan) for e in explained)
        along = (-1,) + (1,) * (axes - 1)
        self.register_buffer("code", torch.tensor(list(codes), dtype=torch.float32).view(along))
        for name in ("mean", "scale", "clip"):
            values = torch.tensor([getattr(each, name) for each in explained], dtype=torch.float64)
            self.register_buffer(name, values.view(along))
        knees = torch.tensor([each.knee or math.nan for each in explained], dtype=torch.float64)
        self.register_buffer("knee", knees.view(along))
        self.bent, most = any(e.knee for e in explained), max(len(e.missing) for e in explained)
        missing = [(*e.missing, *[math.nan] * (most - len(e.missing))) for e in explained]
        self.register_buffer("missing", torch.tensor(missing, dtype=torch.float32))
        curves = [each.curve or Curve((), 0, 1, ()) for each in explained]
        most = max(len(curve.knots) for curve in curves)
        for name in ("constant", "line", "knots", "cubes"):
            parts = (getattr(curve, name) for curve in curves)
            padded = [(*v, *[0] * (most - len(v))) if isinstance(v, tuple) else v for v in parts]
            self.register_buffer(name, torch.tensor(padded, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != self.mean.ndim + 1 or x.shape[1] != self.width:
            raise ValueError(f"a row must have {self.width} columns; x has shape {tuple(x.shape)}")
        x = x.index_select(1, self.column)
        z = x.to(self.mean.dtype)
        if self.missing.numel():
            z = torch.where((x.float()[..., None] == self.missing).any(dim=-1), math.nan, z)
        if self.bent:  # ONNX has arcsinh in single precision only
            z = torch.where(self.knee.isnan(), z, (z / self.knee).float().asinh().to(z.dtype))
        z = (z - self.mean) / self.scale
        z = torch.where(z.isnan(), 0, torch.maximum(torch.minimum(z, self.clip), -self.clip))
        if self.knots.numel():
            beyond = torch.maximum(z[..., None] - self.knots, z.new_zeros(()))
            bent = (
                self.constant + self.line * z + (self.cubes * beyond * beyond * beyond).sum(dim=-1)
            )
            z = torch.where(z == 0, z, bent)
        return torch.where(self.code.isnan(), z.float(), (x.float() == self.code).float())


class Brightness(nn.Module):
    """Pictures (rows, height, width, 3), from 0 to 255."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2).float() / 255


class Weighted(nn.Module):
    """Counts (rows, words), weighted as the reader of text does."""

    idf: Tensor

    def __init__(self, idf: Sequence[float]) -> None:
        from fedmdmn.data.text.reader import ROW_NORM

        super().__init__()
        self.norm = ROW_NORM
        self.register_buffer("idf", torch.tensor(idf, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        x = x.float().sign() * x.float().abs().log1p() * self.idf
        return x * self.norm / x.square().sum(dim=1, keepdim=True).sqrt().clamp(min=1e-12)


def preprocessing(
    inputs: Inputs, explained: Sequence[Input], columns: Sequence[RawColumn]
) -> nn.Module:
    """What a reader's `transform` does to numbers."""
    if inputs.modality == "image":
        return Brightness()
    if inputs.modality == "counts" and "idf" in inputs.preprocessing:
        return Weighted(inputs.preprocessing["idf"])
    if inputs.modality == "tokens":
        return nn.Identity()
    return Standardised(explained, columns, len(inputs.shape))


def example(inputs: Inputs, width: int) -> Tensor:
    """Two raw rows, of `width` columns where rows have columns."""
    if inputs.modality == "image":
        return torch.ones(2, *inputs.shape[1:], 3, dtype=torch.uint8)
    if inputs.modality == "tokens":
        return torch.ones(2, *inputs.shape, dtype=torch.int64)
    return torch.ones(2, width or inputs.shape[0], *inputs.shape[1:], dtype=torch.float32)


class RawModel(nn.Module):
    """Gives each class's probability, (rows, classes), or else each of its `outputs`, (rows,)."""

    def __init__(
        self,
        preprocess: nn.Module,
        model: nn.Module,
        decode: Callable[[Tensor], Tensor],
        outputs: int,
    ) -> None:
        super().__init__()
        self.preprocess, self.model, self._decode = preprocess, model, decode
        self.outputs = outputs

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        decoded = self._decode(self.model(self.preprocess(x))).float()
        return decoded if self.outputs == 1 else decoded.unbind(dim=1)
