"""The default network for vectors, with its gradients written out.

On so small a network, autograd's bookkeeping costs more than the arithmetic.
"""

from math import prod
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fedmdmn.core.site import Site
from fedmdmn.data.features import Index
from fedmdmn.models.network import Network

_LAYERS = [nn.Identity, nn.Linear, nn.Identity, nn.ReLU, nn.Dropout, nn.Linear]
MOST_KEPT = 2**22
"""A site with no more values than this keeps its view of them, which costs as much as a step."""


def is_perceptron(network: Network) -> bool:
    """Whether it is a view of the rows, one hidden layer, dropout, and a linear predictor."""
    if type(network.encoder) is not nn.Sequential or network.own or network.autocast:
        return False
    return [type(layer) for layer in (*network.encoder, *network.predictor)][1:] == _LAYERS


class Perceptron:
    """One copy of the network, or a stack: `values` is (size,) or (sites, size).

    They may change in place between batches. Every other tensor has the same leading dimension.
    """

    def __init__(self, network: Network, values: Tensor) -> None:
        self.gradient = torch.empty_like(values)
        self.layers, self.slopes = _layers(network, values), _layers(network, self.gradient)
        self.keep = 1 - next(m.p for m in network.predictor if isinstance(m, nn.Dropout))
        self.random = np.random.SFC64(int(torch.randint(2**62, ())))

    @staticmethod
    def take(site: Site, rows: Index) -> Tensor:
        """A site's rows, in the network's view."""
        network, count = site.network, len(site.features)
        view: nn.Module = next(network.encoder.children())
        if count * prod(network.input_shape) > MOST_KEPT or network.device.type != "cpu":
            return cast(Tensor, view(site.take(rows)))
        if "view" not in site.scratch:
            site.scratch["view"] = view(site.take(np.arange(count)))
        return site.scratch["view"].index_select(0, torch.from_numpy(rows))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the features, of rows that `take` gave."""
        weight, bias, last, last_bias = self.layers
        z = (x @ weight.mT).add_(bias).relu_()
        mask = self._mask(z)
        self.kept = x, z, mask, (dropped := z * mask)
        return (dropped @ last.mT).add_(last_bias), z

    def backward(self, d_outputs: Tensor, d_features: Tensor | None) -> Tensor:
        """A loss's gradient in the values, from its gradients in what `forward` last gave."""
        (x, z, mask, dropped), (d_weight, d_bias, d_last, d_last_bias) = self.kept, self.slopes
        d_z = (d_outputs @ self.layers[2]).mul_(mask)
        if d_features is not None:
            d_z.add_(d_features)
        d_z.mul_(z.sign())
        torch.matmul(d_z.mT, x, out=d_weight)
        torch.sum(d_z, dim=-2, keepdim=True, out=d_bias)
        torch.matmul(d_outputs.mT, dropped, out=d_last)
        torch.sum(d_outputs, dim=-2, keepdim=True, out=d_last_bias)
        return self.gradient

    def _mask(self, z: Tensor) -> Tensor:
        """Dropout's, at four draws a random word. PyTorch's own would be a third of a round."""
        draws = self.random.random_raw(z.numel() // 4 + 1).view(np.uint16)[: z.numel()]
        kept = (draws < int(self.keep * 2**16)) * np.float32(1 / self.keep)
        return torch.from_numpy(kept).to(z.device).view(z.shape)


def _layers(network: Network, values: Tensor) -> list[Tensor]:
    """Views of the two weights, and of the two biases as rows."""
    tensors = network.flat.tensors.values()
    parts = values.split([tensor.numel() for tensor in tensors], dim=-1)
    return [
        part.unflatten(-1, (-1, tensor.shape[-1]))
        for part, tensor in zip(parts, tensors, strict=True)
    ]
