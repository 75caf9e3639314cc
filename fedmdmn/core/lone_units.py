"""A hidden unit that one patient alone turns on changes by a multiple of that patient's inputs.

So with the gate on, a unit of the `mlp` encoder that too few patients turned on in a round's local
steps is put back as it was.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fedmdmn.models.network import Network


def exposed(network: Network) -> nn.Linear | None:
    """The layer that takes the rows, if its units are the features and each row has its own."""
    if network.own or type(network.encoder) is not nn.Sequential:
        return None
    match [layer for layer in network.encoder if type(layer) is not nn.Identity]:
        case [*views, nn.Linear() as layer, nn.ReLU()] if not any([*v.parameters()] for v in views):
            return layer
    return None


def put_back(
    layer: nn.Linear, on: Tensor, enough: Tensor, values: Tensor, start: Tensor, memory: Tensor
) -> None:
    """Undo the steps of the units that some rows turned `on`, but not `enough`. A row is a site.

    `values` begin with the layer's weights and biases. The optimiser's `memory` of them goes too.
    """
    if not (lone := (on > 0) & (on < enough)).any():
        return
    (sites, units), width = lone.nonzero().T[:, :, None], layer.in_features
    weights = units * width + torch.arange(width, device=units.device)
    at = sites, torch.cat([weights, layer.weight.numel() + units], dim=1)
    values[at], memory[at] = start[at], 0


@contextmanager
def counting(encoder: nn.Module | None) -> Iterator[list[Tensor]]:
    """Gather which units each row turns on, wherever a gradient may follow."""
    seen: list[Tensor] = []

    def note(module: nn.Module, rows: Any, features: Tensor) -> None:
        if features.requires_grad:
            seen.append(features.detach().sign())

    with ExitStack() as hooks:
        if encoder:
            hooks.callback(encoder.register_forward_hook(note).remove)
        yield seen
