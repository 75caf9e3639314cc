"""Small sites step together, a row of values each, since calling PyTorch costs more than its work.

A site's bits must not depend on who shares its stack: in a deployment it is alone. So it draws
its own random numbers, its row is laid out `apart`, and `multiply` rounds as for one site.
"""

from collections.abc import Sequence
from functools import cache
from math import prod

import torch
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.models.network import Network
from fedmdmn.training.absence import pace

MOST_VALUES = 2**19
"""In a stack's models and in one batch's features. More would not stay in the processor's cache."""
_LINE = 16
"""Values in the 64 bytes to which PyTorch aligns a new tensor."""
_COMPARED = 128
"""Sums taken in two orders are equal by chance about half of the time, but not so many at once."""
_Layout = tuple[torch.Size, tuple[int, ...], int]
"""A tensor's shape, strides and place in a line."""


def of(plan: Plan, network: Network, sites: Sequence[str], round: int) -> list[list[str]]:
    """The sources that go at full pace, in as few even stacks as will do."""
    assert plan.scenario.train.batch_size
    alike = [site for site in sites if site not in plan.targets and pace(plan, site, round) == 1]
    each = len(network.flat.values) + plan.scenario.train.batch_size * network.features
    count = -(-len(alike) // max(1, MOST_VALUES // each))
    return [stack for first in range(count) if len(stack := alike[first::count]) > 1]


def apart(sites: int, shape: Sequence[int], device: torch.device) -> Tensor:
    """An empty (sites, *shape), in which each site's part is aligned as if alone.

    Rounding can depend on alignment, and on whether a value falls in the tail of a vector loop. So
    a gap follows each part, unless it fills whole turns of such a loop.
    """
    size = prod(shape)
    whole = size if size % (4 * _LINE) == 0 else (size // _LINE + 1) * _LINE
    room = torch.empty(sites, whole, device=device)
    return room[:, :size].view(sites, *shape)


def stacked(rows: Sequence[Tensor], device: torch.device) -> Tensor:
    return apart(len(rows), rows[0].shape, device).copy_(torch.stack(list(rows)))


def multiply(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    """Each site's product, with the bits that it would have alone."""
    layouts = ((t.shape, t.stride(), int(t.storage_offset()) % _LINE) for t in (left, right, out))
    if _batches_alike(out.device, *layouts):
        return torch.bmm(left, right, out=out)
    return _one_by_one(left, right, out)


def _one_by_one(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    for a, b, product in zip(left, right, out, strict=True):
        torch.mm(a, b, out=product)
    return out


@cache
def _batches_alike(device: torch.device, *layouts: _Layout) -> bool:
    """A library may round a batch of products otherwise than one. Random matrices would show it."""
    generator = torch.Generator().manual_seed(0)

    def drawn(shape: torch.Size, strides: tuple[int, ...], offset: int) -> Tensor:
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        values = torch.randn(offset + last + 1, generator=generator).to(device)
        return values.as_strided(shape, strides, offset)

    def agree(left: Tensor, right: Tensor, out: Tensor) -> bool:
        return torch.bmm(left, right, out=out).clone().equal(_one_by_one(left, right, out))

    trials = -(-_COMPARED // prod(layouts[-1][0]))
    return all(agree(*(drawn(*layout) for layout in layouts)) for _ in range(trials))
