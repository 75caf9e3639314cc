"""A site under `privacy.epsilon`: what it may be asked is a noised sum over its patients."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.data.features import Index
from fedmdmn.privacy.budget import Budget
from fedmdmn.privacy.noise import deviation, noised_sum, rho_of
from fedmdmn.values import Floats, Ints

_BLOCK_VALUES = 2**21


class Noised(Tensor):
    """Noised and paid for, and so the only kind of tensor that the gate lets out.

    Anything computed from one is a plain tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


def allowance(plan: Plan) -> float:
    """What the whole run may cost each site, as a rho."""
    privacy = plan.scenario.privacy
    assert privacy.epsilon
    return rho_of(privacy.epsilon, privacy.delta)


@dataclass(frozen=True)
class Charge:
    """The share of the run's allowance that one exchange costs."""

    plan: Plan
    share: float

    @property
    def noise(self) -> float:
        """Its standard deviation at one site, where a patient's vector is cut to length one."""
        return deviation(self.share * allowance(self.plan))

    def __call__(self, length: float, **more: Tensor | Floats) -> Payload:
        """What to send a site, where `length` is the most that a patient's vector may have."""
        asked = {"share": self.share, "length": length} | more
        return {key: torch.as_tensor(value, dtype=torch.float64) for key, value in asked.items()}


@dataclass
class Cohort(Site):
    """No row is blanked or set aside, since that would let one patient change another's part."""

    y: NDArray[Any] = field(kw_only=True)
    labelled: NDArray[np.bool_] = field(kw_only=True)
    numbers: Floats = field(kw_only=True)
    """(rows, columns of numbers), standardised, with NaN for no value."""
    patient: Ints = field(kw_only=True)
    """Each row's, numbered from 0."""
    budget: Budget = field(kw_only=True)
    run: str = field(kw_only=True)
    """Tells this run's settings and this site's data from any others. It stays at the site."""

    def release(
        self, name: str, inbox: Payload, of_rows: Callable[[Index], Any], **parts: slice
    ) -> Payload:
        """The noised sum over patients of the mean of each one's rows' vectors.

        `of_rows` gives a vector a row, which may depend on that row, the plan and `inbox` alone.
        The reply has the whole as "sum", and any named `parts` of it.
        """
        allowed, length = allowance(self.plan), float(inbox["length"])
        rho, width = float(inbox["share"]) * allowed, of_rows(self.training[:1]).shape[1]
        plan = self.plan.model_dump_json(exclude={"scenario"})
        question = sha256(
            f"{name}{plan}".encode()
            + save({key: value.contiguous() for key, value in inbox.items()})
        ).hexdigest()

        def noised() -> Floats:
            blocks = (block / length for block in self._patients(of_rows, width))
            return noised_sum(blocks, width, rho) * length

        answer = self.budget.answer(self.run, allowed, question, rho, noised)
        parts = {"sum": slice(None), **parts}
        return {key: torch.from_numpy(answer[at]).as_subclass(Noised) for key, at in parts.items()}

    def _patients(self, of_rows: Callable[[Index], Any], width: int) -> Iterator[Floats]:
        order, rows = np.argsort(self.patient, kind="stable"), np.bincount(self.patient)
        starts = np.append(0, rows.cumsum())
        step = max(1, _BLOCK_VALUES // (width * -(-len(order) // len(rows))))
        for first in range(0, len(rows), step):
            edges = starts[first : first + step + 1]
            vectors = np.asarray(of_rows(order[edges[0] : edges[-1]]), np.float64)
            if len(vectors) >= len(edges):
                vectors = np.add.reduceat(vectors, edges[:-1] - edges[0]) / np.diff(edges)[:, None]
            yield vectors


def site_weights(plan: Plan, noise: float) -> Tensor:
    """What turns the sources' noised sums into a mean over patients, of the least variance.

    `noise` is each sum's, over the spread of one patient's part. Every site adds as much, so the
    patients of a small site count for less.
    """
    patients = torch.tensor(plan.rows, dtype=torch.float64) * ~plan.is_target()
    weights = patients / (patients + noise**2)
    if plan.scenario.train.weighting == "equal":
        weights = (patients > 0) / patients.clamp(min=1)
    return weights / (weights @ patients)
