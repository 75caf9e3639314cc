"""The one trainer: local steps on an objective, at one site or at a stack of them."""

from collections.abc import Callable, Iterable, Sequence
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
from fedmdmn.training import stacks
from fedmdmn.training.perceptron import Perceptron, is_perceptron, take

Term = Callable[[Tensor], Tensor]
"""A loss of a batch's features (rows, width)."""


@dataclass(frozen=True)
class WrittenOut:
    """A `Term` that is known by its gradient in the features, so the network needs no autograd.

    It uses neither the network nor random numbers.
    """

    slope: Callable[[Tensor], Tensor]

    @classmethod
    def of(cls, term: Term) -> "WrittenOut":
        return cls(partial(_slope, term))

    def __call__(self, z: Tensor) -> Tensor:
        return (z * self.slope(z.detach())).sum()


@dataclass(frozen=True)
class Objective:
    """What a site lowers. It never draws a batch or takes a step."""

    labelled: Tensor | float = 1.0
    """A source's share of the task's loss."""
    term: Term | None = None
    proximal: float = 0.0
    """The weight of half the squared distance from the round's first model (Li et al. 2020)."""
    private: Callable[[Tensor, Tensor], Tensor] | None = None
    """A further loss of a source's features and labels."""
    rows: Index | None = None
    """A target's rows for all of the round's steps in turn, if the term must know them."""


def stepped(site: Site, model: Tensor, loss: Callable[[], Tensor], **how: Any) -> Payload:
    """Load `model`, take the local steps on any `loss`, and give the update and the mean loss."""
    site.network.flat.load(model)
    mean = site.descend(loss, **how)
    return {"update": site.network.flat.copy() - model, "loss": mean}


def descend(site: Site, model: Tensor, objective: Objective, **how: Any) -> Payload:
    """Step from `model`. Gives the update, and the mean labelled loss, which is 0 at a target."""
    if _needs_no_autograd(site, objective):
        return _descend_stacked([_Drawn(site, model, objective, **how)])[0]
    network, flat, term = site.network, site.network.flat, objective.term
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


def descend_together(asked: Iterable[tuple[Site, Tensor, Objective]], key: str) -> list[Payload]:
    """What `descend` gives at each site of a stack, bit for bit.

    Each site's generator must be seeded as it is taken from `asked`.
    """
    return _descend_stacked([_Drawn(site, model, own, key) for site, model, own in asked])


def _needs_no_autograd(site: Site, objective: Objective) -> bool:
    """The plain view keeps PyTorch's own dropout, whose draws stored runs were begun with."""
    scenario, term = site.plan.scenario, objective.term
    simple = not objective.private and (term is None or isinstance(term, WrittenOut))
    wanted = scenario.train.stacked or scenario.model.view == "tamed"
    return simple and wanted and is_perceptron(site.network)


class _Drawn:
    """A site that has made every random draw for its local steps, and so can wait for others."""

    def __init__(
        self,
        site: Site,
        model: Tensor,
        objective: Objective,
        key: str = "momentum",
        steps: int | None = None,
    ) -> None:
        train = site.plan.scenario.train
        assert train.local_steps and train.batch_size and not objective.private
        self.site, self.model, self.objective, self.key = site, model, objective, key
        self.steps, self.size = ceil(site.pace * (steps or train.local_steps)), train.batch_size
        self.random = np.random.SFC64(int(torch.randint(2**62, ())))
        self.rows = site.draw(self.steps * self.size)

    def slope(self, z: Tensor) -> Tensor:
        assert isinstance(self.objective.term, WrittenOut)
        return self.objective.term.slope(z)


def _descend_stacked(stack: Sequence[_Drawn]) -> list[Payload]:
    """The steps of one target, or of some sources, with no module called."""
    first, sites = stack[0], [own.site for own in stack]
    network, plan, device = first.site.network, first.site.plan, first.site.network.device
    x = stacks.apart(len(stack), (len(first.rows), *network.input_shape), device)
    for own, room in zip(stack, x, strict=True):
        take(own.site, own.rows, room)
    labels = [own.site.y[own.rows] for own in stack if isinstance(own.site, Source)]
    y = torch.from_numpy(np.stack(labels)).to(device) if labels else None
    y = y if y is None else y.unflatten(1, (first.steps, first.size))
    shares = torch.tensor([float(own.objective.labelled) for own in stack], device=device)

    start = torch.stack([own.model for own in stack]).to(device)
    values = stacks.apart(len(stack), start.shape[1:], device).copy_(start)
    optimiser = Optimiser(plan.scenario.train, first.site.progress, values, added=y is None)
    fresh = optimiser.fresh_memory()
    memory = stacks.stacked([site.state.get(first.key, fresh) for site in sites], device)
    layers = Perceptron(network, values, first.size, [own.random for own in stack])
    seen = []
    for step, batch in enumerate(x.split(first.size, dim=1)):
        outputs, z = layers.forward(batch)
        seen.append(outputs.mT)
        d_outputs = 0 * outputs if y is None else _loss_slope(plan.task, outputs, y[:, step])
        d_z = torch.stack([*map(_Drawn.slope, stack, z)]) if first.objective.term else None
        gradient = layers.backward(d_outputs.mul_(shares[:, None, None]), d_z)
        if first.objective.proximal:
            gradient.add_(values - start, alpha=first.objective.proximal)
        optimiser.step(gradient, memory)

    if layer := first.site.exposed:
        enough = torch.tensor([[site.enough(len(first.rows))] for site in sites], device=device)
        lone_units.put_back(layer, layers.count[:, 0], enough, values, start, memory)
    losses = torch.zeros(len(stack))
    if y is not None:
        batches = plan.task.loss(torch.stack(seen, dim=1).flatten(0, 1).mT, y.flatten(0, 1))
        losses = batches.view(len(stack), -1).mean(dim=1).cpu()
    for site, own in zip(sites, memory, strict=True):
        site.state[first.key] = own
    updates = (values - start).cpu()
    return [{"update": u, "loss": loss} for u, loss in zip(updates, losses, strict=True)]


def _slope(function: Term, at: Tensor) -> Tensor:
    at = at.detach().requires_grad_()
    return torch.autograd.grad(function(at).sum(), at)[0]


def _loss_slope(task: Task, outputs: Tensor, y: Tensor) -> Tensor:
    """Of each site's mean loss, in its outputs (sites, rows, width)."""
    if not isinstance(task, Classification):
        return _slope(partial(task.loss, y=y), outputs)
    chances = outputs.mT.softmax(dim=1)
    return chances.scatter_(1, y[:, None], -1.0, reduce="add").div_(y.shape[1]).mT
