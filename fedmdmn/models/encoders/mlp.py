"""The encoder for vectors and word counts: one hidden layer."""

from math import prod

from torch import Tensor, nn

from fedmdmn.data.reader import Inputs
from fedmdmn.models.view import Tamed
from fedmdmn.scenario import ModelSettings


class _DropWords(nn.Dropout):
    """Dropout that draws only for the words present, which are few."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        present = x.nonzero(as_tuple=True)
        return x.index_put(present, super().forward(x[present]))


def build(inputs: Inputs, settings: ModelSettings) -> nn.Module:
    assert settings.width is not None
    return nn.Sequential(
        Tamed() if settings.view == "tamed" else nn.Flatten(),
        _DropWords(settings.dropout or 0.0) if inputs.modality == "counts" else nn.Identity(),
        nn.Linear(prod(inputs.shape), settings.width),
        nn.BatchNorm1d(settings.width) if settings.batch_norm else nn.Identity(),
        nn.ReLU(),
    )
