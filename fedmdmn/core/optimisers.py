"""Optimisers and schedules whose whole state is tensors that the caller keeps."""

from collections.abc import MutableMapping
from math import cos, exp, pi

import torch
from torch import Tensor

from fedmdmn.scenario import TrainSettings

SECOND_BETA = 0.999
EPSILON = 1e-8
ADDED_EPSILON = 3e-3
"""About Adam's default rate over SGD's with its momentum, so that both take much the same step."""


def ramp(progress: float) -> float:
    """From 0 to nearly 1 over a run (Ganin and Lempitsky 2015)."""
    return 2 / (1 + exp(-10 * progress)) - 1


def step_size(train: TrainSettings, progress: float) -> float:
    """The learning rate, which falls along a cosine."""
    assert train.learning_rate is not None
    return train.learning_rate * (1 + cos(pi * progress)) / 2


class Optimiser:
    """One round's local steps on `values`: a site's vector, or a stack of them as rows.

    Its memory is one tensor, which each site keeps from round to round and never sends. For SGD
    that is the momentum; for Adam, the two moments and then the count of steps.

    With `added`, the update is added to the sources' average, not averaged with them. Weight decay
    would then count twice, so there is none. And Adam would undo a small weight on the loss, such
    as rho, so its epsilon is raised until steps are in proportion to small gradients.
    """

    def __init__(
        self, train: TrainSettings, progress: float, values: Tensor, added: bool = False
    ) -> None:
        assert train.weight_decay is not None
        self.train, self.values, self.rate = train, values, step_size(train, progress)
        self.decay = 0.0 if added else train.weight_decay
        self.epsilon = ADDED_EPSILON if added else EPSILON

    def fresh_memory(self) -> Tensor:
        """One site's, before its first step."""
        size = self.values.shape[-1]
        return torch.zeros(size if self.train.optimiser == "sgd" else 2 * size + 1)

    def step(self, gradient: Tensor, memory: Tensor, mask: Tensor | None = None) -> None:
        """Step the values where `mask` is true. All but the mask are changed in place."""
        train = self.train
        if mask is not None:
            gradient.mul_(mask)
        if train.clip is not None:
            gradient.mul_(_length(gradient).reciprocal_().mul_(train.clip).clamp_(max=1))
        if self.decay and train.optimiser != "adamw":
            gradient.add_(self.values, alpha=self.decay)
        if train.optimiser == "sgd":
            direction = torch.add(gradient, memory, alpha=train.momentum, out=memory)
        else:
            direction = self._adam(gradient, memory)
        self.values.sub_(direction if mask is None else direction.mul_(mask), alpha=self.rate)

    def _adam(self, gradient: Tensor, memory: Tensor) -> Tensor:
        """Kingma and Ba 2015; and Loshchilov and Hutter 2019, whose decay skips the moments."""
        first, second, steps = memory.split(gradient.shape[-1], dim=-1)
        steps += 1
        first.lerp_(gradient, 1 - self.train.momentum)
        second.mul_(SECOND_BETA).addcmul_(gradient, gradient, value=1 - SECOND_BETA)
        size = second.div(1 - SECOND_BETA**steps).sqrt_().add_(self.epsilon)
        direction = torch.div(first, size.mul_(1 - self.train.momentum**steps), out=gradient)
        if self.train.optimiser == "adamw":
            direction.add_(self.values, alpha=self.decay)
        return direction


def _length(gradient: Tensor) -> Tensor:
    if gradient.ndim == 1:
        return gradient.dot(gradient).sqrt_()
    length: Tensor = gradient.norm(dim=1, keepdim=True)
    return length


def adversary_rate(features: int) -> float:
    """Adam's rate for a critic. One that lags the encoder drives the sites apart, not together."""
    return 3e-3 if features > 256 else 2e-2


def adam_step(state: MutableMapping[str, Tensor], key: str, gradient: Tensor, rate: float) -> None:
    """Step `state[key]` by Adam with betas (0.5, 0.9), as suits an adversary."""
    steps = state.get(f"{key}.steps", torch.zeros(())) + 1
    first = state.get(f"{key}.first", torch.zeros_like(gradient)).lerp(gradient, 0.5)
    second = state.get(f"{key}.second", torch.zeros_like(gradient)).lerp(gradient.square(), 0.1)
    size = rate * (1 - 0.9 ** float(steps)) ** 0.5 / (1 - 0.5 ** float(steps))
    state[key] = state[key].addcdiv(first, second.sqrt().add_(1e-8), value=-size)
    state.update({f"{key}.steps": steps, f"{key}.first": first, f"{key}.second": second})
