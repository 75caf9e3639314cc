"""A secure sum as both ends know it: what a call says of it, and what a reply looks like."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from pydantic import BaseModel, NonNegativeInt

from fedmdmn.core.exchange import UPDATE, Declared, Total
from fedmdmn.core.plan import Plan


class SecureSum(BaseModel):
    """What a call says of the sum that its replies go into."""

    number: NonNegativeInt
    """It rises from call to call, and makes each one's masks new."""
    sites: list[str]
    weights: dict[str, list[float]]
    """For a field that has any, each site's. The site applies it, since masks cancel only once."""


def as_masked(declared: Declared) -> Declared:
    """Each total is then 64-bit words: two for a float64, and otherwise one."""
    fields = dict(declared.fields)
    for name in declared.totals:
        own = fields[name]
        words = 2 if own.dtype == torch.float64 else 1
        fields[name] = Total(own.kind, (words, *own.shape), torch.int64)
    return replace(declared, fields=fields)


def unmaskable(plan: Plan, declared: Declared, sites: Iterable[str]) -> str | None:
    """Why these sites may not answer under masks: a source's own update is what they hide."""
    own = (each for each in declared.fields.values() if not isinstance(each, Total))
    updates = any(each.kind == UPDATE.kind or "model" in each.shape for each in own)
    if updates and not set(sites).isdisjoint(plan.sources):
        return (
            f"method: {plan.scenario.method}, as it is set, needs each source's own update, which "
            "secure sums hide. Use auto, linear, mdmn or fedavg, or set privacy.masks to false."
        )
    return None
