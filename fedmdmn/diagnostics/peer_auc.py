"""How well a peer's model agrees with a site's labels. Only ranks count, never class shares."""

import torch
from torch import Tensor

FEWEST_ROWS = 5
"""A class with fewer rows at a site is not checked there."""


def agreement_table(scores: Tensor, y: Tensor) -> Tensor:
    """`table[c, k]`: the AUC with which the score for class k picks out the rows labelled c.

    From a peer's scores (rows, classes) and the site's labels; 0.5 for a class with too few rows.
    """
    ordered = scores.T.contiguous().sort().values
    below, upto = (
        torch.searchsorted(ordered, scores.T.contiguous(), right=r) for r in (False, True)
    )
    ranks = (below + upto - 1).T / 2
    members = torch.nn.functional.one_hot(y, scores.shape[1]).float()
    inside = members.sum(dim=0)[:, None]
    auc = (members.T @ ranks - inside * (inside - 1) / 2) / (inside * (len(y) - inside))
    return torch.where((inside >= FEWEST_ROWS) & (len(y) - inside >= FEWEST_ROWS), auc, 0.5)


def pair_table(scores: Tensor, y: Tensor) -> Tensor:
    """`table[a, b]`: the AUC of score a less score b, between the rows labelled a and b alone.

    A swap of the two turns it into one less itself. It is 0.5 where a class has too few rows.
    """
    margins = scores.gather(1, y[:, None]) - scores[:, y]
    members = torch.nn.functional.one_hot(y, scores.shape[1]).float()
    counts = members.sum(dim=0)
    lead = members.T @ (margins + margins.T).sign() @ members / counts.outer(counts)
    enough = counts >= FEWEST_ROWS
    return torch.where(enough[:, None] & enough, (1 + lead) / 2, 0.5)


def class_units(y: Tensor, unit: Tensor, classes: int) -> Tensor:
    """How many independent rows each class is worth (Kish), and 0 if it has too few rows."""
    sizes = torch.zeros(classes, int(unit.max()) + 1).index_put_(
        (y, unit), torch.ones(()), accumulate=True
    )
    counts = sizes.sum(dim=1)
    return torch.where(counts >= FEWEST_ROWS, counts**2 / sizes.square().sum(dim=1), 0.0)
