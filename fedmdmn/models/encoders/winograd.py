"""A 5x5 convolution and its pooling, which train faster on a CPU by Winograd's method.

A tile of 8x8 inputs gives 4x4 outputs. Once the tile and the kernel are transformed, those take 64
products for each pair of channels, where the direct sum takes 400 (Lavin and Gray 2016).
"""

from functools import cache
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

KERNEL, OUTPUTS, INPUTS = 5, 4, 8
FEWEST_CHANNELS, FEWEST_TILES = 16, 64
"""With fewer in a batch, the transforms cost more than they save."""
MOST_TILES = 9
"""In one picture. Transforming a tile costs more, the more there are."""
MOST_WASTE = 1.25
"""The outputs of whole tiles, over those that are wanted."""


def _powers(count: int) -> Tensor:
    """Evaluates a polynomial of `count` terms at seven points that round well, and at infinity."""
    points = torch.tensor([0, 1, -1, 2, -2, 0.5, -0.5], dtype=torch.float64)
    return torch.cat([points[:, None] ** torch.arange(count), torch.eye(count)[-1:]])


def _of_tiles(side: int, padding: int) -> Tensor:
    """(INPUTS, tiles, side): cuts a padded line of pixels into tiles, and transforms each."""
    tiles = ceil((side + 2 * padding - KERNEL + 1) / OUTPUTS)
    pixels = torch.arange(INPUTS)[:, None] + OUTPUTS * torch.arange(tiles) - padding
    cuts = (pixels[..., None] == torch.arange(side)).double()
    return torch.einsum("ji,jts->its", _powers(INPUTS).inverse(), cuts)


@cache
def _transforms(height: int, width: int, padding: int) -> tuple[Tensor, ...]:
    """Of the inputs down and then across, of the kernel, and to the outputs."""
    with torch.inference_mode(False), torch.device("cpu"):  # whatever the first caller has set
        down, across = _of_tiles(height, padding), _of_tiles(width, padding)
        rows = torch.eye(down.shape[1], dtype=torch.float64)
        across = torch.einsum("rq,its->irtqs", rows, across).flatten(3)
        kernel = torch.kron(_powers(KERNEL), _powers(KERNEL))
        found = down.flatten(0, 1), across.flatten(0, 2), kernel, _powers(OUTPUTS).T
        return tuple(matrix.float().contiguous() for matrix in found)


def _down_and_across(down: Tensor, across: Tensor, x: Tensor, rows: int) -> Tensor:
    """`down` acts on the first dimension, and `across` on each of the `rows` that it gives."""
    x = down @ x.reshape(down.shape[1], -1)
    return torch.bmm(across.expand(rows, -1, -1), x.view(rows, across.shape[1], -1))


def convolve_and_pool(x: Tensor, weight: Tensor, padding: int) -> Tensor:
    """`max_pool2d(conv2d(x, weight, padding=padding), 2)`, to about 2e-5 of the outputs' spread.

    The sides of `x` must be even, so that no pooled square overhangs.
    """
    count, channels, *sides = x.shape
    down, across, of_kernel, to_outputs = _transforms(*sides, padding)
    tiles = _down_and_across(down, across, x.permute(2, 3, 0, 1), INPUTS)
    kernels = of_kernel @ weight.transpose(0, 1).reshape(-1, KERNEL**2).T
    y = tiles.view(INPUTS**2, -1, channels) @ kernels.view(INPUTS**2, channels, -1)
    y = _down_and_across(to_outputs, to_outputs, y, OUTPUTS)
    y = functional.max_pool2d(y[None].permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
    y = y.view(2, 2, len(down) // INPUTS, -1, count, len(weight)).permute(4, 2, 0, 3, 1, 5)
    height, width = ((side + 2 * padding - KERNEL + 1) // 2 for side in sides)
    y = y.flatten(3, 4).flatten(1, 2)
    return (y if y.shape[1:3] == (height, width) else y[:, :height, :width]).permute(0, 3, 1, 2)


class PooledConv5(nn.Conv2d):
    """Only training takes the faster ways, so a model is scored and exported as a plain one."""

    def __init__(self, channels: int, width: int, padding: int) -> None:
        super().__init__(channels, width, KERNEL, padding=padding)
        self.margin = padding

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return functional.max_pool2d(super().forward(x), 2, ceil_mode=True)
        if self.gains_on(x):
            y = convolve_and_pool(x, self.weight, self.margin)
        else:
            y = functional.conv2d(x, self.weight, padding=self.margin)
            y = functional.max_pool2d(y, 2, ceil_mode=True)
        assert self.bias is not None
        return y + self.bias.to(y.dtype)[:, None, None]  # last, where there are fewest values

    def gains_on(self, x: Tensor) -> bool:
        if x.device.type != "cpu" or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
            return False
        height, width = (side + 2 * self.margin - KERNEL + 1 for side in x.shape[2:])
        tiles = ceil(height / OUTPUTS) * ceil(width / OUTPUTS)
        return (
            self.in_channels >= FEWEST_CHANNELS
            and height % 2 == width % 2 == 0
            and len(x) * tiles >= FEWEST_TILES
            and tiles <= MOST_TILES
            and tiles * OUTPUTS**2 <= MOST_WASTE * height * width
        )
