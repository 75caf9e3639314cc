"""A site as a method sees it: batches, its own network, and local steps."""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedmdmn.core import lone_units
from fedmdmn.core.optimisers import Optimiser
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import SiteState
from fedmdmn.data.augment import augment
from fedmdmn.data.features import Features, Index
from fedmdmn.models.flat import Flat
from fedmdmn.models.network import Network, in_chunks
from fedmdmn.privacy.counts import Patients
from fedmdmn.tasks.classification import Classification
from fedmdmn.tasks.regression import Regression


@dataclass
class Site:
    """A site without labels. A target is just this, so no method can reach its labels.

    Before each handler, PyTorch's generator is seeded from the run, the site and the exchange.
    """

    name: str
    plan: Plan
    network: Network
    features: Features
    training: Index
    state: MutableMapping[str, Tensor] = field(default_factory=SiteState)
    """Outlives the round. The site saves it with each checkpoint, and it never leaves the site."""
    scratch: MutableMapping[str, Tensor] = field(default_factory=SiteState)
    """Lasts between the exchanges of one round."""
    progress: float = 0.0
    pace: float = 1.0
    """The share of its local steps that it takes in this round."""
    unit: Index | None = field(default=None, kw_only=True)
    """A code for each row, which rows that are not independent share."""
    group: Index | None = field(default=None, kw_only=True)
    """A code for each row's patient; None if each row is one."""
    least: int = field(default=1, kw_only=True)
    """The fewest patients that anything it sends may describe."""
    handed_over: dict[int, int] = field(default_factory=dict, kw_only=True)
    """By row, the classes that the scenario asks a target to train on. They are never scored."""

    @property
    def patients(self) -> Patients:
        return Patients(self.group, self.least)

    @cached_property
    def headcount(self) -> int:
        """The patients that it trains on."""
        return self.patients.headcount(self.training)

    @cached_property
    def exposed(self) -> nn.Linear | None:
        """The layer whose lone units it must put back, if any."""
        return lone_units.exposed(self.network) if self.least > 1 else None

    def enough(self, drawn: int) -> float:
        """Of so many rows drawn at random, how many it takes to stand for `least` patients."""
        return (self.least - 0.5) * max(1, drawn / self._drawn_from)

    @cached_property
    def _drawn_from(self) -> int:
        return self.patients.headcount(self.batched)

    @property
    def index(self) -> int:
        return self.plan.index[self.name]

    @cached_property
    def batched(self) -> Index:
        """The training rows that batches are drawn from."""
        return self.training

    def draw(self, size: int | None = None) -> Index:
        """Random training rows, a batch by default. Rows may repeat, so any site fills a batch."""
        size = size or self.plan.scenario.train.batch_size
        assert size is not None
        return np.asarray(self.batched[torch.randint(len(self.batched), (size,)).numpy()])

    def sample(self, most: int) -> Index:
        """Up to `most` different training rows."""
        if len(self.training) <= most:
            return self.training
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        return rng.choice(self.training, most, replace=False)

    def units(self, index: Index) -> Index:
        """Number these rows' independent units from 0: the rows themselves, unless grouped."""
        if self.unit is None:
            return np.arange(len(index))
        return np.unique(self.unit[index], return_inverse=True)[1]

    def take(self, index: Index) -> Tensor:
        """Rows as they are, and aligned as a new tensor is, since rounding can depend on that."""
        x = self.features.take(index)
        return x.to(self.network.device, copy=x.data_ptr() % 64 != 0)

    def augment(self, x: Tensor) -> Tensor:
        return augment(x) if self.plan.scenario.train.augment else x

    def batch(self, index: Index | None = None) -> Tensor:
        """Augmented rows; by default a random batch."""
        return self.augment(self.take(self.draw() if index is None else index))

    def apply(self, function: Callable[[Tensor], Tensor], index: Index) -> Tensor:
        """`function` of rows as they are, with the network in evaluation mode. On the CPU."""
        self.network.eval()
        return in_chunks(function, self.features, index, self.network.device)

    def descend(
        self,
        loss: Callable[[], Tensor],
        flat: Flat | None = None,
        *,
        key: str = "momentum",
        steps: int | None = None,
        only: Tensor | None = None,
        decay: bool = True,
    ) -> Tensor:
        """Take the round's local steps on `loss`, and return its mean.

        It steps `flat` (the network's by default), where the mask `only` is true if one is
        given, and keeps the optimiser's state in `state[key]`. A target whose update is added
        to the sources' average turns `decay` off, or weight decay would count twice.
        """
        train, flat = self.plan.scenario.train, flat or self.network.flat
        steps = ceil(self.pace * (steps or train.local_steps or 1))
        device = flat.values.device
        optimiser = Optimiser(train, self.progress, flat.parameters, added=not decay)
        memory = (self.state[key] if key in self.state else optimiser.fresh_memory()).to(device)
        mask = None if only is None else only[: len(flat.parameters)].to(device)
        total = torch.zeros((), device=device)
        self.network.train()
        layer = self.exposed if flat is self.network.flat else None
        start = flat.parameters.clone() if layer else flat.parameters
        with lone_units.counting(self.network.encoder if layer else None) as seen:
            for _ in range(steps):
                flat.gradient.zero_()
                value = loss()
                value.backward()
                optimiser.step(flat.gradient, memory, mask)
                total += value.detach()
        if layer and seen:
            enough = torch.tensor(self.enough(sum(map(len, seen))), device=device)
            own = torch.cat(seen).sum(dim=0), enough, flat.parameters, start, memory
            lone_units.put_back(layer, *(part[None] for part in own))
        self.state[key] = memory
        return total / steps


@dataclass
class Source(Site):
    """A site with labels, and with validation rows that are in no batch."""

    y: NDArray[Any] = field(kw_only=True)
    validation: Index = field(kw_only=True)
    """They are among the training rows only where a method `sums_every_row`."""
    complete: Callable[[], Index] | None = field(default=None, kw_only=True)
    """Gives the training rows from which to learn how to fill gaps."""

    @cached_property
    def batched(self) -> Index:
        rest = self.training[~np.isin(self.training, self.validation)]
        return rest if len(rest) else self.training

    def labels(self, index: Index) -> Tensor:
        return torch.from_numpy(self.y[index]).to(self.network.device)

    def labelled_batch(self) -> tuple[Tensor, Tensor]:
        index = self.draw()
        return self.batch(index), self.labels(index)


def label_loss(outputs: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy for class numbers, and half the squared error for values."""
    return (Regression if y.is_floating_point() else Classification).loss(outputs, y)
