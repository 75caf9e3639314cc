"""A module's trainable state as one vector: what travels, and what the optimiser steps."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn


class Flat:
    """Rebinds a module's tensors as views of `values`: trainable parameters, then statistics.

    Frozen parameters, the buffers of modules that train nothing, and integer buffers are left
    out, so they never travel and are never saved, unless they are named as `moving`. Those stay
    the module's own, since it may replace them: `load` and `copy` carry them to and fro.
    """

    def __init__(self, module: nn.Module, moving: Collection[str] = ()) -> None:
        parameters = {n: p for n, p in module.named_parameters() if p.requires_grad}
        statistics = {
            f"{prefix}.{name}": buffer
            for prefix, part in module.named_modules()
            for name, buffer in part.named_buffers(recurse=False)
            if buffer.is_floating_point() and _has_moving_buffers(part) and buffer.isfinite().all()
        }
        self._moving = {
            name: (module.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2])
            for name in sorted(moving)
        }
        statistics |= {name: getattr(*place) for name, place in self._moving.items()}
        self.tensors: dict[str, Tensor] = {**parameters, **statistics}
        self.values = torch.cat([t.detach().flatten().float() for t in self.tensors.values()])
        self.parameters = self.values[: sum(p.numel() for p in parameters.values())]
        self._gradient = torch.zeros_like(self.parameters)
        self._views: list[tuple[Tensor, Tensor]] = []
        self._homes: list[tuple[Tensor, Tensor]] = []
        self.spans: dict[str, slice] = {}
        start = 0
        for name, tensor in self.tensors.items():
            span = self.spans[name] = slice(start, start + tensor.numel())
            if name in moving:
                self.tensors[name] = self.values[span].view(tensor.shape)
            else:
                tensor.data = home = self.values[span].view(tensor.shape)
                self._homes.append((tensor, home))
            if name in parameters:
                tensor.grad = self._gradient[span].view(tensor.shape)
                self._views.append((tensor, tensor.grad))
            start = span.stop

    def _reclaim(self) -> None:
        """Take back any tensor that the module has pointed at other memory, with its values.

        A recurrent layer's `flatten_parameters` does so on a GPU, as does `weight.data = ...`.
        """
        for tensor, home in self._homes:
            if tensor.data_ptr() != home.data_ptr():
                tensor.data = home.copy_(tensor.detach())

    @property
    def gradient(self) -> Tensor:
        """The parameters' gradients as one vector, even after `zero_grad()` has replaced them."""
        self._reclaim()  # a step follows
        for parameter, view in self._views:
            if parameter.grad is not view:
                parameter.grad = (
                    view.zero_() if parameter.grad is None else view.copy_(parameter.grad)
                )
        return self._gradient

    def named(self, values: Tensor) -> dict[str, Tensor]:
        """A vector like `values`, as views with the module's own names and shapes."""
        return {name: values[self.spans[name]].view(t.shape) for name, t in self.tensors.items()}

    def load(self, values: Tensor) -> None:
        self._reclaim()
        self.values.copy_(values)
        for name, place in self._moving.items():
            own, value = getattr(*place), self.tensors[name]
            own.data = (value if own.is_floating_point() else value.round()).to(
                own.dtype, copy=True
            )

    def load_named(self, tensors: Mapping[str, Tensor]) -> None:
        """Load by name. A stored model may lack the `moving` tensors."""
        for name, tensor in self.tensors.items():
            if name in tensors or name not in self._moving:
                tensor.data.copy_(tensors[name].view_as(tensor))
        self.load(self.values)

    def copy(self) -> Tensor:
        """The present values, on the CPU."""
        self._reclaim()
        for name, place in self._moving.items():
            self.tensors[name].copy_(getattr(*place).detach())
        return self.values.to("cpu", copy=True)

    def mask(self, *prefixes: str) -> Tensor:
        """Which entries of `values` belong to the named submodules, such as "encoder"."""
        chosen = torch.zeros(len(self.values), dtype=torch.bool)
        for name, span in self.spans.items():
            chosen[span] = any(name.startswith(f"{prefix}.") for prefix in prefixes)
        return chosen


def _has_moving_buffers(module: nn.Module) -> bool:
    trains = [parameter.requires_grad for parameter in module.parameters(recurse=False)]
    return any(trains) if trains else hasattr(module, "running_mean")
