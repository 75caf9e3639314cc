"""The default network for vectors, with its gradients written out.

On so small a network, autograd's bookkeeping costs more than the arithmetic.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from fedmdmn.core.site import Site
from fedmdmn.data.features import Index
from fedmdmn.models.network import Network
from fedmdmn.training.stacks import apart, multiply

_LAYERS = [nn.Identity, nn.Linear, nn.Identity, nn.ReLU, nn.Dropout, nn.Linear]
MOST_KEPT = 2**22
"""A site with no more values than this keeps its view of them, which costs as much as a step."""


def is_perceptron(network: Network) -> bool:
    """Whether it is a view of the rows, one hidden layer, dropout, and a linear predictor."""
    if type(network.encoder) is not nn.Sequential or network.own or network.autocast:
        return False
    return [type(layer) for layer in (*network.encoder, *network.predictor)][1:] == _LAYERS


def take(site: Site, rows: Index, out: Tensor) -> Tensor:
    """A site's rows, in the network's view."""
    if "view" not in site.scratch:
        network, count = site.network, len(site.features)
        view: nn.Module = next(network.encoder.children())
        if count * prod(network.input_shape) > MOST_KEPT or network.device.type != "cpu":
            return out.copy_(view(site.take(rows)))
        site.scratch["view"] = view(site.take(np.arange(count)))
    return torch.index_select(site.scratch["view"], 0, torch.from_numpy(rows), out=out)


class Perceptron:
    """A stack of copies of the network. `values` is (sites, size), and may change in place.

    Each site has its own source of `randoms`, and `rows` rows in each batch.
    """

    def __init__(
        self, network: Network, values: Tensor, rows: int, randoms: Sequence[np.random.SFC64]
    ) -> None:
        def room(*shape: int) -> Tensor:
            return apart(len(values), shape, values.device)

        self.gradient, self.randoms = room(values.shape[1]), randoms
        self.weight, self.bias, self.last, self.last_bias = _layers(network, values)
        self.slopes = _layers(network, self.gradient)
        self.d_weight, self.d_last = room(*self.weight.shape[1:]), room(*self.last.shape[1:])
        self.hidden, self.dropped, self.spare = (room(rows, network.features) for _ in range(3))
        self.outputs = room(self.last.shape[1], rows)  # a softmax is quicker across rows
        self.count = torch.zeros_like(self.bias)
        """(sites, 1, width): the rows that have turned each unit on."""
        dropout = next(m.p for m in network.predictor if isinstance(m, nn.Dropout))
        self.keep = max(1, round(256 * (1 - dropout)))
        """Of the 256 values of a random byte. PyTorch's own draws would be a third of a round."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the features until `backward`, of each site's rows from `take`."""
        self.x, z = x, multiply(x, self.weight.mT, self.hidden).add_(self.bias).relu_()
        self.count += torch.sign(z, out=self.dropped).sum(dim=1, keepdim=True)
        outputs = multiply(self.last, self._draw_mask().mul_(z).mT, self.outputs)
        return (outputs * (256 / self.keep)).add_(self.last_bias.mT).mT, z

    def backward(self, d_outputs: Tensor, d_features: Tensor | None) -> Tensor:
        """A loss's gradient in the values, from its gradients in what `forward` last gave."""
        d_weight, d_bias, d_last, d_last_bias = self.slopes
        scaled = torch.mul(d_outputs.mT, 256 / self.keep, out=self.outputs)
        d_last.copy_(multiply(scaled, self.dropped, self.d_last))
        d_last_bias[:, 0] = d_outputs.sum(dim=1)
        room = self.hidden if d_features is None else self.spare
        d_z = multiply(scaled.mT, self.last, room).mul_(self.dropped.sign_())
        if d_features is not None:
            d_z.addcmul_(d_features, self.hidden.sign_())
        d_weight.copy_(multiply(d_z.mT, self.x, self.d_weight))
        d_bias[:, 0] = d_z.sum(dim=1)
        return self.gradient

    def _draw_mask(self) -> Tensor:
        sites, rows, width = shape = self.dropped.shape
        words = np.concatenate([own.random_raw(-(-rows * width // 8)) for own in self.randoms])
        kept = words.view(np.uint8).reshape(sites, -1)[:, : rows * width] <= self.keep - 1
        return self.dropped.copy_(torch.from_numpy(kept.view(np.uint8)).view(shape))


def _layers(network: Network, values: Tensor) -> list[Tensor]:
    """Views of the two weights, and of the two biases as rows."""
    tensors = network.flat.tensors.values()
    parts = values.split([tensor.numel() for tensor in tensors], dim=1)
    return [
        part.view(len(values), -1, tensor.shape[-1])
        for part, tensor in zip(parts, tensors, strict=True)
    ]
