"""The one place where the sites' totals are added up."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fedmdmn.core.exchange import Declared, Payload
from fedmdmn.core.plan import Plan
from fedmdmn.core.sums import Sums, Weights, weighted_sum, weights_of
from fedmdmn.privacy.masks import total


def add_up(
    plan: Plan, declared: Declared, replies: Mapping[str, Payload], weights: Weights
) -> Sums:
    """Sum each `Total`, and keep each site's value of the other fields."""
    positions, summed = [plan.index[site] for site in replies], declared.totals if replies else []
    if plan.scenario.privacy.masks:
        totals = {f: _unmasked(replies, f, declared.fields[f].dtype) for f in summed}
    else:
        totals = {f: weighted_sum(replies, f, weights_of(weights, f, positions)) for f in summed}
    rest = {
        site: {field: value for field, value in reply.items() if field not in totals}
        for site, reply in replies.items()
    }
    return Sums(totals, rest, positions, weights)


def _unmasked(replies: Mapping[str, Payload], field: str, dtype: torch.dtype) -> Tensor:
    parts = (reply[field].numpy() for reply in replies.values())
    return torch.from_numpy(total(parts, torch.empty(0, dtype=dtype).numpy().dtype))
