"""Encoders as users write them. `build(shape, name=...)` makes one of `ENCODERS`."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune


class Layer(nn.Module):
    """Applies `function(self, x)`, and has `buffers`."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function, self.plain = function, torch.zeros(())
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(self, x)


def _replacing(self, x):
    if self.training:
        self.centre = 0.8 * self.centre + 0.2 * x.mean(dim=0).detach()
    return x - self.centre


def _counting(self, x):
    self.steps += self.training
    return x * (1 + self.steps / 10)


def _forgetful(self, x):
    if self.training:
        self.plain = x.mean().detach()
    return x - self.plain


class Recurrent(nn.GRU):
    """It moves its weights into one new block of memory, as `flatten_parameters` does on a GPU."""

    def forward(self, x):
        weights = list(self.parameters())
        nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(weights).detach(), weights)
        return super().forward(x[None])[0][0]


def _after(*layers):
    return nn.Sequential(nn.Linear(4, 6), *layers, nn.ReLU())


def _frozen(*layers):
    return nn.Sequential(_after(*layers).requires_grad_(False), nn.Linear(6, 6))


def _projection(rng):
    matrix = torch.tensor(rng.normal(size=(6, 6)), dtype=torch.float32)
    return _after(Layer(lambda self, x: x @ self.matrix, matrix=matrix))


_SHARED = nn.Linear(4, 6)
SOUND = {
    "frozen batch norm": lambda: _frozen(nn.BatchNorm1d(6)),
    "weight norm, by a hook": lambda: nn.utils.weight_norm(nn.Linear(4, 6)),
    "spectral norm, by a hook": lambda: nn.utils.spectral_norm(nn.Linear(4, 6)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 6)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(4, 6), "weight", 0.3),
    "a replaced buffer": lambda: _after(Layer(_replacing, centre=torch.zeros(6))),
    "a counter": lambda: _after(Layer(_counting, steps=torch.tensor(0))),
    "an unseeded projection": lambda: _projection(np.random.default_rng()),
    "squeeze": lambda: _after(nn.LazyLinear(6), Layer(lambda self, x: x.squeeze())),
    "wholly frozen": lambda: _after().requires_grad_(False),
    "no weights": nn.Flatten,
}
ENCODERS = SOUND | {
    "a plain attribute": lambda: _after(Layer(_forgetful)),
    "a growing buffer": lambda: _after(Layer(_replacing, centre=torch.zeros(1))),
    "one module for all": lambda: _SHARED,
    "doubles": lambda: nn.Sequential(Layer(lambda self, x: x.double()), nn.Linear(4, 6).double()),
    "a fixed batch": lambda: Layer(lambda self, x: x.view(2, -1)),
    "a tuple": lambda: nn.GRU(4, 6),
    "dropout left on": lambda: _after(Layer(lambda self, x: functional.dropout(x))),
    "rows as time": lambda: nn.Sequential(nn.GRU(4, 6), Layer(lambda self, x: x[0])),
    "batch norm": lambda: _after(nn.BatchNorm1d(6)),
}


def build(shape, name):
    return ENCODERS[name]()
