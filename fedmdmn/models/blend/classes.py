"""What the sources' sums say of the classes in each view: their means, and the spread about them.

A covariance is kept along a few leading axes, with one variance for all other directions, so that
wide rows cost no square matrix.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

AXES = 128
"""Beside those of the classes. Shrinkage flattens the later axes of wide rows in any case."""


def axis_count(width: int, classes: int) -> int:
    return min(width, AXES + min(classes, AXES))


def guessed(belief: Tensor) -> Tensor:
    """Each row's likeliest class, as ones and zeros."""
    return one_hot(belief.argmax(dim=-1), belief.shape[-1]).float()


@dataclass(frozen=True)
class Spread:
    """A covariance for each view."""

    axes: Tensor
    """(views, width, axes), orthonormal."""
    variances: Tensor
    """(views, axes + 1): along each axis, and last along any other direction."""

    @classmethod
    def of(cls, axes: Tensor, along: Tensor, trace: Tensor, shrinkage: float) -> Self:
        """From the covariance `along` some axes, drawn part of the way to its mean variance."""
        width, count = axes.shape[1:]
        variances, turn = torch.linalg.eigh(along.double())
        rest = (trace - variances.sum(dim=1)) / max(width - count, 1)
        variances = torch.cat([variances, rest[:, None]], dim=1).clamp(min=0)
        usual = (trace.double() / width).clamp(min=1e-6)[:, None]
        return cls(axes @ turn.float(), variances.lerp(usual, shrinkage).float())

    def whitened(self, x: Tensor) -> Tensor:
        """Rows (views, n, width), in coordinates where this covariance is the identity."""
        factors = self.variances.rsqrt()[:, None]
        along, rest = factors[..., :-1], factors[..., -1:]
        return x * rest + (x @ self.axes * (along - rest)) @ self.axes.mT


@dataclass(frozen=True)
class Classes:
    """All that a site needs of the sources, to fit heads of its own."""

    scaling: Tensor
    """(2, width): the sources' mean and standard deviation."""
    shares: Tensor
    means: Tensor
    """(views, classes, width)."""
    axes: Tensor
    variances: Tensor
    """With `axes`, the spread within one class at one site."""

    @property
    def spread(self) -> Spread:
        return Spread(self.axes, self.variances)

    def skew(self, belief: Tensor) -> Tensor:
        """How lopsided the classes guessed at a site are: from 0, as the sources are, to 1."""
        shares = guessed(belief).mean(dim=0)
        return ((shares - self.shares).abs().sum().square() / 2).clamp(max=1)

    def expected(self, mean: Tensor, shares: Tensor) -> Tensor:
        """The mean row that a site's class shares give, so far as they explain its shift.

        `mean` is of its rows in the first view. Shares that explain little are a model's mistake.
        """
        usual, means = self.shares @ self.means[0], self.means[0]
        shifts = torch.stack([mean - usual, mean - shares @ means]).expand(len(self.means), 2, -1)
        whole, left = self.spread.whitened(shifts)[0].square().sum(dim=1)
        part, (centre, scale) = (1 - left / whole.clamp(min=1e-9)).relu(), self.scaling
        expected: Tensor = centre + part * (shares @ means - usual) * scale
        return expected

    def tensors(self) -> dict[str, Tensor]:
        return {f"classes.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def among(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(*(tensors[f"classes.{field.name}"] for field in fields(cls)))


def discriminant(means: Tensor, spread: Spread) -> tuple[Tensor, Tensor]:
    """The weights (views, classes, width) and biases that give each class's log-likelihood."""
    weight = spread.whitened(spread.whitened(means))
    return weight, -(weight * means).sum(dim=2) / 2


def separation(classes: Classes, sizes: Tensor) -> float:
    """How many standard deviations usually lie between two classes, in the view with the most.

    `sizes` are the rows behind each mean, whose noise adds to a distance and is taken off.
    """
    means, count = classes.spread.whitened(classes.means), len(sizes)
    noise = means.shape[2] * (1 / sizes[:, None] + 1 / sizes)
    first, second = torch.triu_indices(count, count, 1)
    squares = (torch.cdist(means, means).square() - noise)[:, first, second]
    return float(squares.median(dim=1).values.relu().sqrt().max())


def leading_axes(x: Tensor, count: int) -> Tensor:
    """(views, width, count), by subspace iteration from a fixed start."""
    generator = torch.Generator().manual_seed(0)
    axes = torch.randn(x.shape[2], min(count, *x.shape[1:]), generator=generator)
    for _ in range(3):
        axes = torch.linalg.qr(x.mT @ (x @ axes)).Q
    return axes
