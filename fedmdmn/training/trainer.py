"""The one trainer: local steps on an objective, at one site or at a stack of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core import lone_units
from fedmdmn.core.exchange import Payload
from fedmdmn.core.optimisers import Optimiser
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Index
from fedmdmn.tasks.classification import Classification
from fedmdmn.tasks.task import Task
from fedmdmn.training.perceptron import Perceptron, is_perceptron
from fedmdmn.training.stacks import Copies

Term = Callable[[Tensor], Tensor]
"""A loss of a batch's features (rows, width); in a stack, the sum over (sites, rows, width)."""


@dataclass(frozen=True)
class WrittenOut:
    """A `Term` that is known by its gradient in the features, which spares the use of autograd."""

    slope: Callable[[Tensor], Tensor]

    def __call__(self, z: Tensor) -> Tensor:
        return (z * self.slope(z.detach())).sum()


@dataclass(frozen=True)
class Objective:
    """What a site lowers. It never draws a batch or takes a step."""

    labelled: Tensor | float = 1.0
    """A source's share of the task's loss; in a stack, one a site."""
    term: Term | None = None
    proximal: float = 0.0
    """The weight of half the squared distance from the round's first model (Li et al. 2020)."""
    private: Callable[[Tensor, Tensor], Tensor] | None = None
    """A further loss of a source's features and labels. It cannot be stacked."""
    rows: Index | None = None
    """A target's rows for all of the round's steps in turn, if the term must know them."""


def stepped(site: Site, model: Tensor, loss: Callable[[], Tensor], **how: Any) -> Payload:
    """Load `model`, take the local steps on any `loss`, and give the update and the mean loss."""
    site.network.flat.load(model)
    mean = site.descend(loss, **how)
    return {"update": site.network.flat.copy() - model, "loss": mean}


def descend(site: Site, model: Tensor, objective: Objective, **how: Any) -> Payload:
    """Step from `model`. Gives the update, and the mean labelled loss, which is 0 at a target."""
    network, flat, term = site.network, site.network.flat, objective.term
    simple = not objective.private and (term is None or isinstance(term, WrittenOut))
    # The plain view keeps PyTorch's own dropout, and so the draws that stored runs were begun with.
    if simple and site.plan.scenario.model.view == "tamed" and is_perceptron(network):
        return descend_stacked([site], model, objective, **how)[0]
    if not isinstance(site, Source):
        assert term is not None and site.plan.scenario.train.batch_size
        rows, size = objective.rows, site.plan.scenario.train.batch_size
        batches = iter(() if rows is None else np.split(rows, len(rows) // size))

        def unlabelled() -> Tensor:
            return term(network.encode(site.batch(next(batches, None))))

        # Its update is added to the sources', so weight decay would count twice.
        return stepped(site, model, unlabelled, decay=False, **how) | {"loss": torch.zeros(())}

    start, share = model[: len(flat.parameters)].to(network.device), float(objective.labelled)
    labelled: list[Tensor] = []

    def loss() -> Tensor:
        if objective.proximal:
            flat.gradient.add_(flat.parameters - start, alpha=objective.proximal)
        x, y = site.labelled_batch()
        z = network.encode(x)
        own = site.plan.task.loss(network.predict(z), y)
        labelled.append(own.detach())
        if term is None:
            return own if share == 1 else own * share
        extra = term(z) + objective.private(z, y) if objective.private else term(z)
        return extra.add(own, alpha=share)

    return stepped(site, model, loss, **how) | {"loss": torch.stack(labelled).mean()}


def descend_stacked(
    sites: Sequence[Site],
    model: Tensor,
    objective: Objective,
    key: str = "momentum",
    steps: int | None = None,
) -> list[Payload]:
    """What `descend` does at one site or at each of some sources, with no module called."""
    assert objective.private is None
    first, term = sites[0], objective.term
    network, task, train = first.network, first.plan.task, first.plan.scenario.train
    assert train.local_steps and train.batch_size
    steps, size = ceil(first.pace * (steps or train.local_steps)), train.batch_size

    def joined(parts: list[Tensor]) -> Tensor:
        return (torch.stack(parts) if len(sites) > 1 else parts[0]).to(network.device)

    start, sources = model.to(network.device), [s for s in sites if isinstance(s, Source)]
    values = joined([start] * len(sites)) if len(sites) > 1 else start.clone()
    optimiser = Optimiser(train, first.progress, values, added=not sources)
    kept = [s.state[key] if key in s.state else optimiser.fresh_memory() for s in sites]
    layers = (Perceptron if is_perceptron(network) else Copies)(network, values)
    drawn, along = [site.draw(steps * size) for site in sites], values.ndim - 1
    x = joined([layers.take(site, rows) for site, rows in zip(sites, drawn, strict=True)])
    labels = [site.labels(rows) for site, rows in zip(sources, drawn, strict=False)]
    y = joined(labels).split(size, along) if sources else ()
    share = torch.as_tensor(objective.labelled, device=network.device)[..., None, None]

    memory, seen, features = joined(kept), [], []
    for step, rows in enumerate(x.split(size, along)):
        outputs, z = layers.forward(rows)
        seen.append(outputs)
        features.append(z)
        d_outputs = _loss_slope(task, outputs, y[step]).mul_(share) if y else 0 * outputs
        gradient = layers.backward(d_outputs, _slope(term, z) if term else None)
        if objective.proximal:
            gradient.add_(values - start, alpha=objective.proximal)
        optimiser.step(gradient, memory)

    if layer := first.exposed:
        on = torch.cat(features, dim=along).sign_().sum(dim=along)
        each = (part.view(len(sites), -1) for part in (on, values, memory))
        for site, units, own, remembered in zip(sites, *each, strict=True):
            lone_units.put_back(layer, units, site.enough(steps * size), own, start, remembered)
    losses = torch.zeros(len(sites))
    if y:
        batches = (torch.stack(part).flatten(0, along) for part in (seen, y))
        losses = task.loss(*batches).view(steps, -1).mean(dim=0).cpu()
    for site, own in zip(sites, memory.view(len(sites), -1), strict=True):
        site.state[key] = own
    updates = values.sub_(start).cpu().view(len(sites), -1)
    return [{"update": u, "loss": loss} for u, loss in zip(updates, losses, strict=True)]


def _slope(function: Term, at: Tensor) -> Tensor:
    if isinstance(function, WrittenOut):
        return function.slope(at)
    at = at.detach().requires_grad_()
    return torch.autograd.grad(function(at).sum(), at)[0]


def _loss_slope(task: Task, outputs: Tensor, y: Tensor) -> Tensor:
    if not isinstance(task, Classification):
        return _slope(partial(task.loss, y=y), outputs)
    return outputs.softmax(dim=-1).scatter_(-1, y[..., None], -1.0, reduce="add").div_(y.shape[-1])
