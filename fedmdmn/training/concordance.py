"""How well two labellings agree beyond chance, and how well one follows the rows' neighbourhoods.

A labelling is (rows, width): one-hot for classes, and otherwise the values themselves.
"""

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = 5


def gaps(first: Tensor, second: Tensor) -> Tensor:
    """The mean squared gap between paired rows, and what it would be were they paired by chance."""
    apart = first.mean(dim=0) - second.mean(dim=0)
    chance = first.var(dim=0, correction=0) + second.var(dim=0, correction=0) + apart.square()
    return torch.stack([(first - second).square().mean(dim=0).sum(), chance.sum()])


def beyond_chance(gaps: Tensor) -> float:
    """From 0 to 1. For classes it is Cohen's kappa, and for values Lin's concordance."""
    paired, chance = gaps.tolist()
    return float(max(0.0, 1 - paired / chance)) if chance > 0 else 0.0


def likeness(points: Tensor) -> Tensor:
    """Between each two rows, by angle about their centre. No row is like itself."""
    directions = functional.normalize(points - points.mean(dim=0), dim=1)
    return (directions @ directions.T).fill_diagonal_(-2)


def neighbour_gaps(points: Tensor, labelling: Tensor) -> Tensor:
    """`gaps` between each row and its nearest others."""
    if len(points) < 2:
        return torch.zeros(2)
    nearest = likeness(points).topk(min(NEIGHBOURS, len(points) - 1)).indices
    own = labelling.repeat_interleave(nearest.shape[1], dim=0)
    return gaps(own, labelling[nearest.flatten()])


def backing(points: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """The share of rows whose change of class is borne out, less the share contradicted.

    Each changed row is judged by the votes of its nearest rows among those that did not change.
    """
    changed = before != after
    if changed.all() or not changed.any():
        return torch.zeros(())
    alike = likeness(points)[changed][:, ~changed]
    nearest = alike.topk(min(NEIGHBOURS, alike.shape[1])).indices
    votes = before[~changed][nearest]
    lead = (votes == after[changed, None]).float() - (votes == before[changed, None]).float()
    return lead.mean(dim=1).sum() / len(points)
