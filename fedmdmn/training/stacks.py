"""Gradients of many copies of a small network at once, each copy with a row of values."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.errors import RunError
from fedmdmn.models.network import Network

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


class Copies:
    """What a stack's `Perceptron` does, for any network, by autograd."""

    take = staticmethod(Site.take)

    def __init__(self, network: Network, values: Tensor) -> None:
        self.network, self.values = network.train(), values.detach().requires_grad_()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def one(own: Tensor, x: Tensor) -> Any:
            return functional_call(
                self.network, self.network.flat.named(own), x, {"features": True}
            )

        self.outputs, self.z = vmap(one, randomness="different")(self.values, x)
        return self.outputs.detach(), self.z.detach()

    def backward(self, d_outputs: Tensor, d_features: Tensor | None) -> Tensor:
        loss = (self.outputs * d_outputs).sum()
        if d_features is not None:
            loss = loss + (self.z * d_features).sum()
        return torch.autograd.grad(loss, self.values)[0]
