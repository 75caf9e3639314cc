"""The one trainer: local steps on an objective, at one site or at a stack of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.optimisers import Optimiser
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Index
from fedmdmn.training import stacks

Term = Callable[[Tensor], Tensor]
"""A loss of a batch's features (rows, width); in a stack, the sum over (sites, rows, width)."""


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
    sites: Sequence[Site], model: Tensor, objective: Objective, key: str = "momentum"
) -> list[Payload]:
    """What `descend` does at each of some small sources, as one batch of networks."""
    assert objective.private is None
    network, plan, term = sites[0].network, sites[0].plan, objective.term
    train, device = plan.scenario.train, network.device
    assert train.local_steps and train.batch_size
    drawn = [
        (site, site.draw(train.local_steps * train.batch_size))
        for site in sites
        if isinstance(site, Source)
    ]
    x = torch.stack([site.features.take(rows) for site, rows in drawn]).to(device)
    y = torch.from_numpy(np.stack([site.y[rows] for site, rows in drawn])).to(device)

    start, share = model.to(device), torch.as_tensor(objective.labelled, device=device)
    values = start.repeat(len(sites), 1)
    optimiser = Optimiser(train, sites[0].progress, values)
    fresh = optimiser.fresh_memory()
    kept = [site.state.setdefault(key, fresh) for site in sites]
    memory, total = torch.stack(kept).to(device), values.new_zeros(len(sites))

    def loss(labels: Tensor, outputs: Tensor, z: Tensor) -> Tensor:
        labelled = plan.task.loss(outputs, labels)
        total.add_(labelled.detach())
        own = (share * labelled).sum()
        return own + term(z) if term else own

    gradient_on = stacks.gradient_of(network, values)
    for rows, labels in zip(*(part.split(train.batch_size, 1) for part in (x, y)), strict=True):
        gradient = gradient_on(rows, partial(loss, labels))
        if objective.proximal:
            gradient.add_(values - start, alpha=objective.proximal)
        optimiser.step(gradient, memory)

    for own, now in zip(kept, memory.cpu(), strict=True):
        own.copy_(now)
    updates, losses = values.cpu() - model, total.cpu() / train.local_steps
    return [{"update": u, "loss": loss} for u, loss in zip(updates, losses, strict=True)]
