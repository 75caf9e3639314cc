"""The encoder for images: two 5x5 convolutions, and one more for each doubling of the size."""

import torch
from torch import Tensor, nn

from fedmdmn.data.reader import Inputs
from fedmdmn.errors import UserError
from fedmdmn.models.encoders.winograd import PooledConv5
from fedmdmn.scenario import ModelSettings


class _Centre(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (2 * x - 1).contiguous(memory_format=torch.channels_last)


class _FixedLength(nn.Module):
    """Features of one length. With no scale to inflate, the contest with a critic stays bounded."""

    def forward(self, x: Tensor) -> Tensor:
        z = x.flatten(1).float()
        length: Tensor = z.norm(dim=1, keepdim=True)
        return z * (10 / (length + 1e-3))


def build(inputs: Inputs, settings: ModelSettings) -> nn.Module:
    assert settings.width is not None
    if inputs.modality != "image":
        raise UserError("model.encoder: cnn needs images. Remove the key to get one that suits.")
    channels, side, width = inputs.shape[0], min(inputs.shape[1:]), settings.width
    layers: list[nn.Module] = [_Centre()]
    while len(layers) < 9 or side > 6:
        padding = 0 if side >= 12 else 2
        layers += [
            PooledConv5(channels, width, padding),
            nn.Identity(),  # a stored model knows its layers by their places
            nn.BatchNorm2d(width) if settings.batch_norm else nn.Identity(),
            nn.ReLU(inplace=True),
        ]
        channels, side, width = width, (side + 2 * padding - 3) // 2, settings.width * 3 // 2
    return nn.Sequential(*layers, _FixedLength())
