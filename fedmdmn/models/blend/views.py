"""The four ways in which the heads see a row: two scalings, each as it is and tamed."""

import torch
from torch import Tensor

from fedmdmn.models.view import tamed

VIEWS = ("shared", "site", "tamed", "site-tamed")
POOLED_PART = 0.1
"""Of a column's variance, the part that is borrowed, so that a near constant is not blown up."""


def seen(x: Tensor, shared: Tensor, site: Tensor) -> Tensor:
    """Rows (n, width) in each view, (views, n, width). A scaling is a centre and a scale."""
    z = torch.stack([(x - centre) / scale for centre, scale in (shared, site)])
    return torch.cat([z, tamed(z)])


def shared_scaling(mean: Tensor, variance: Tensor) -> Tensor:
    """From the moments of all the sources' rows."""
    return torch.stack([mean, variance.lerp(variance.mean(), POOLED_PART).clamp(min=1e-12).sqrt()])


def site_scaling(x: Tensor, shared: Tensor, expected: Tensor) -> Tensor:
    """The scaling that takes a site's rows to where the sources' are.

    `expected` is the mean row that the sources would have with this site's class shares. Centring
    on the site's bare mean would mistake a rare class for a shift.
    """
    centre, scale = shared
    own = x.var(dim=0, correction=0).lerp(scale.square(), POOLED_PART).sqrt()
    return torch.stack([x.mean(dim=0) - (expected - centre), own])
