"""A federation so plain that a round can be worked out from a method's paper.

Each site takes one step on all of its rows, with no dropout, decay or clipping. Sources a and b
have 40% and 60% of the labelled rows, and t and u are targets.
"""

from math import exp

import numpy as np
import torch
from direct import Direct
from torch.nn.functional import cross_entropy

SHARES = {"a": 0.4, "b": 0.6}
RAMP = 2 / (1 + exp(-10 / 3)) - 1
RATE = 0.75
"""The ramp and the learning rate, a third of the way through."""


class ByHand(Direct):
    def __init__(self, method, sites="abtu", train=None, keys=None, **options):
        torch.manual_seed(0)
        sizes = {"a": 16, "b": 24, "c": 10, "t": 20, "u": 12}
        self.x = {s: torch.randn(sizes[s], 4) + 2 * torch.eye(5, 4)[i] for i, s in enumerate(sites)}
        self.y = {s: (x[:, 3] > 0).long() for s, x in self.x.items() if s in "abc"}
        plain = {"local_steps": 1, "learning_rate": 1, "weight_decay": 0, "clip": None}
        super().__init__(
            {site: (x, self.y.get(site)) for site, x in self.x.items()},
            method,
            train=plain | {"momentum": 0} | (train or {}),
            options={method.name: options},
            **{"rounds": 30, "model": {"width": 6, "dropout": 0}} | (keys or {}),
        )
        for site in self.sites.values():
            site.draw = lambda size=None, rows=site.training: np.resize(rows, size or len(rows))
        self.progress, self.sent, self.own = 1 / 3, {}, self.plan.network()
        self.round = self.plan.rounds // 3
        self.part.start(self)

    def ask(self, handler, shared, each=None, sites=None):
        self.sent[handler.exchange] = shared, each
        sites = [site for site in sites or each or self.sites if site in self.present]
        return super().ask(handler, shared, each, sites)

    def step(self):
        """Run a round, and give the gradient that it has followed."""
        before = self.state["model"].clone()
        self.own.flat.load(before)
        self.part.round(self)
        return (before - self.state["model"]) / RATE

    def z(self, site):
        """Features by `self.own`, a network that `step` leaves with the round's first model."""
        return self.own.encoder(self.x[site])

    def labelled(self, shares=SHARES):
        predictor = self.own.predictor
        return sum(w * cross_entropy(predictor(self.z(s)), self.y[s]) for s, w in shares.items())

    def gradient(self, loss):
        parts = torch.autograd.grad(loss, [*self.own.parameters()], materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])


def heads(shape, values, z):
    """A critic's or a discriminator's outputs, (rows, heads)."""
    weight, bias, last = shape.parts(values)
    return torch.relu(z @ weight.T + bias) @ last.T


def confusion(server, values, sources, head=0, invert=False):
    """A discriminator's cross-entropy, between some weighted sources and the targets as one."""

    def chance(site):
        logits = heads(server.part.discriminator.shape, values, server.z(site))[:, head]
        return (-logits if invert else logits).sigmoid()

    targets = server.plan.targets
    at_targets = sum((1 - chance(site)).log().mean() for site in targets) / len(targets)
    return -sum(w * chance(site).log().mean() for site, w in sources.items()) - at_targets


def pulls(term, z):
    """Whether a term has any gradient at these features."""
    z = z.clone().requires_grad_()
    return bool(torch.autograd.grad(term(z), z)[0].any())


def batches_in_order(monkeypatch):
    """Where a method draws rows for itself, have it take them all in turn."""
    monkeypatch.setattr(torch, "randint", lambda count, shape: torch.arange(*shape) % count)
    monkeypatch.setattr(torch, "randperm", torch.arange)


def linear(values, z, outputs=2):
    """A linear predictor's logits, from its weights and then its biases."""
    return z @ values[:-outputs].view(outputs, -1).T + values[-outputs:]


def apart(first, second):
    """Each row's L1 distance between two sets of probabilities, given as logits."""
    return (first.softmax(dim=1) - second.softmax(dim=1)).norm(p=1, dim=1)


def descended(values, loss, rate=RATE):
    """`values` after one step down a function of them."""
    return values - rate * torch.func.grad(loss)(values)
