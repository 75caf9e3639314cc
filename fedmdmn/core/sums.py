"""The sites' replies to one exchange, added up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload

Weights = Tensor | Mapping[str, Tensor] | None
"""A weight for each of the plan's sites, or such a vector for each field. By default, ones."""


def stacked(replies: Mapping[str, Payload], field: str) -> Tensor:
    """One field of every reply, a row a site."""
    return torch.stack([reply[field] for reply in replies.values()])


def weighted_sum(replies: Mapping[str, Payload], field: str, weights: Iterable[float]) -> Tensor:
    """One field summed over replies, always in the same order, so always with the same rounding."""
    total = torch.zeros_like(next(iter(replies.values()))[field])
    for reply, weight in zip(replies.values(), weights, strict=True):
        total.add_(reply[field], alpha=weight)
    return total


def weights_of(weights: Weights, field: str, positions: list[int]) -> list[float]:
    """One field's weights, for the sites at these positions in the plan."""
    own = weights.get(field) if isinstance(weights, Mapping) else weights
    return [1] * len(positions) if own is None else own[positions].tolist()


@dataclass(frozen=True)
class Sums:
    """What `server.sum` gives. A site's own value of a `Total` is not in it."""

    totals: Payload
    replies: dict[str, Payload]
    """Of each site that answered, in order, the fields that are per site."""
    positions: list[int]
    """Of those sites, in the plan."""
    weights: Weights = None

    def __getitem__(self, field: str) -> Tensor:
        """A field's weighted sum."""
        return self.totals[field] if field in self.totals else self.weighted(field, self.weights)

    def each(self, field: str) -> Tensor:
        """A field that is per site, with a row a site."""
        return stacked(self.replies, field)

    def weighted(self, field: str, weights: Weights) -> Tensor:
        """A field that is per site, summed with weights that were not known when asking."""
        return weighted_sum(self.replies, field, weights_of(weights, field, self.positions))
