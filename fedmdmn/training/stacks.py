"""Small sites step together, a row of values each, since calling PyTorch costs more than its work.

A site's bits must not depend on who shares its stack: in a deployment it is alone. So it draws
its own random numbers, its matrices are multiplied by themselves, and its row is laid out `apart`.
"""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.models.network import Network
from fedmdmn.training.absence import pace

MOST_VALUES = 2**18
"""In a stack's models and in one batch's features. More would not stay in the processor's cache."""
_LINE = 16
"""Values in the 64 bytes to which PyTorch aligns a new tensor."""


def of(plan: Plan, network: Network, sites: Sequence[str], round: int) -> list[list[str]]:
    """The sources that go at full pace, in as few even stacks as will do."""
    assert plan.scenario.train.batch_size
    alike = [site for site in sites if site not in plan.targets and pace(plan, site, round) == 1]
    each = len(network.flat.values) + plan.scenario.train.batch_size * network.features
    count = -(-len(alike) // max(1, MOST_VALUES // each))
    return [stack for first in range(count) if len(stack := alike[first::count]) > 1]


def apart(sites: int, shape: Sequence[int], device: torch.device) -> Tensor:
    """An empty (sites, *shape), with a gap after each site's part, which is aligned as if alone.

    Rounding can depend on alignment, and on whether a value falls in the tail of a vector loop.
    """
    size = prod(shape)
    room = torch.empty(sites, (size // _LINE + 1) * _LINE, device=device)
    return room[:, :size].view(sites, *shape)


def stacked(rows: Sequence[Tensor], device: torch.device) -> Tensor:
    return apart(len(rows), rows[0].shape, device).copy_(torch.stack(list(rows)))


def multiply(left: Sequence[Tensor], right: Sequence[Tensor], out: Sequence[Tensor]) -> None:
    """Site by site, since a library may round a batch of products otherwise than one."""
    for a, b, product in zip(left, right, out, strict=True):
        torch.mm(a, b, out=product)
