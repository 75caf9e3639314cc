"""Gradients of many copies of a small network at once, each copy with a row of values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.errors import RunError
from fedmdmn.models.network import Network

Loss = Callable[[Tensor, Tensor], Tensor]
"""One number, from the outputs and the features, both (sites, rows, width)."""
Gradient = Callable[[Tensor, Loss], Tensor]
"""Of a loss on a batch (sites, rows, inputs). It has the shape of the values."""

_PERCEPTRON = [nn.Flatten, nn.Identity, nn.Linear, nn.Identity, nn.ReLU, nn.Dropout, nn.Linear]
FEWEST, MOST = 4, 64
"""Sites in a stack. Fewer are quicker one by one, and more take too much memory."""


def of(plan: Plan, sites: Iterable[Site]) -> list[list[Site]]:
    """One process's sources that go at full pace, in as few even stacks as will do.

    A plug-in's are not stacked, since it may have changed what a stack assumes.
    """
    if not plan.scenario.train.stacked or ":" in plan.scenario.method:
        return []
    count = -(-len(sites := list(sites)) // MOST)
    dealt = (sites[i::count] for i in range(count))
    stacks: list[list[Site]] = [
        [site for site in stack if isinstance(site, Source) and site.pace == 1] for stack in dealt
    ]
    return [stack for stack in stacks if len(stack) >= FEWEST]


@contextmanager
def blamed(size: int) -> Iterator[None]:
    """A stack cannot say whose fault an error was, so say how to find out."""
    try:
        yield
    except Exception as error:
        raise RunError(
            f"{type(error).__name__}: {error}. It was stepped in a stack of {size} sites. To step "
            "them one by one, remove train.stacked."
        ) from error


def gradient_of(network: Network, values: Tensor) -> Gradient:
    """`values` is (sites, size), and may change in place between batches."""
    if is_perceptron(network):
        return _Perceptron(network, values)

    def forward(own: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs, z = functional_call(network, network.flat.named(own), x, {"features": True})
        return outputs, z

    def by_autograd(x: Tensor, loss: Loss) -> Tensor:
        leaf = values.detach().requires_grad_()
        return torch.autograd.grad(loss(*vmap(forward, randomness="different")(leaf, x)), leaf)[0]

    network.train()
    return by_autograd


def is_perceptron(network: Network) -> bool:
    """Whether it is the default for vectors: one hidden layer, dropout, and a linear predictor."""
    if type(network.encoder) is not nn.Sequential or network.autocast:
        return False
    layers = [type(layer) for layer in (*network.encoder, *network.predictor)]
    return layers == _PERCEPTRON and len(network.flat.tensors) == 4


class _Perceptron:
    """Its layers' gradients are written out, which more than halves a step's time.

    The loss is still differentiated by autograd, so it may be any function.
    """

    def __init__(self, network: Network, values: Tensor) -> None:
        tensors = network.flat.tensors.values()
        parts = values.split([tensor.numel() for tensor in tensors], dim=1)
        self.layers = [
            part.unflatten(1, (-1, tensor.shape[-1]))
            for part, tensor in zip(parts, tensors, strict=True)
        ]
        self.keep = 1 - next(m.p for m in network.predictor if isinstance(m, nn.Dropout))
        self.random = np.random.SFC64(int(torch.randint(2**62, ())))

    def __call__(self, x: Tensor, loss: Loss) -> Tensor:
        weight, bias, last, last_bias = self.layers
        z = torch.baddbmm(bias, x, weight.mT).relu_()
        mask, last = self._mask(z), last / self.keep
        dropped = z * mask
        outputs = torch.baddbmm(last_bias.mT, last, dropped.mT).mT

        leaves = outputs.requires_grad_(), z.detach().requires_grad_()
        d_outputs, d_features = torch.autograd.grad(loss(*leaves), leaves, allow_unused=True)

        d_last = torch.bmm(d_outputs.mT, dropped).div_(self.keep)
        d_z = torch.bmm(d_outputs, last, out=dropped).mul_(mask)
        if d_features is not None:
            d_z.add_(d_features)
        d_z.mul_(z.sign_())
        parts = torch.bmm(d_z.mT, x), d_z.sum(dim=1), d_last, d_outputs.sum(dim=1)
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    def _mask(self, z: Tensor) -> Tensor:
        """Dropout's, at four draws a random word. PyTorch's own would be a third of a round."""
        draws = self.random.random_raw(z.numel() // 4 + 1).view(np.uint16)[: z.numel()]
        kept = (draws < int(self.keep * 2**16)).astype(np.float32)
        return torch.from_numpy(kept).to(z.device).view(z.shape)
