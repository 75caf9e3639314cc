"""Newton's method for a ridge-penalised linear model with an intercept for each source.

The sites' offsets are drawn from one normal distribution, and the slopes from another. Both widths
are those that make the data most likely, by the fixed-point rule of MacKay (1992).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

MOST_EXCHANGES = 40
_TOLERANCE = 1e-6
"""On a step's length in standard errors, squared."""


@dataclass(frozen=True)
class Derivatives:
    """The sources' summed negative log-likelihood, and its derivatives."""

    misfit: Tensor
    gradient: Tensor
    """(outputs, terms)."""
    hessian: Tensor
    """(outputs, terms, outputs, terms)."""
    own_gradient: Tensor
    """(sources, outputs): each source's part of the gradient, in its intercepts."""
    own_hessian: Tensor
    """(sources, outputs, terms, outputs): the same of the Hessian."""
    coarse_rows: float = 0
    """Those of the sites that sent a coarse Hessian."""


@dataclass(frozen=True)
class Solution:
    coefficients: Tensor
    """(outputs, terms), with the intercept last."""
    offsets: Tensor
    """(sources, outputs): what each source adds to the intercept."""
    ridge: float
    """The penalty is half of this times the slopes' squared length."""
    offset_ridge: float
    """The same for the offsets; infinite if there are none."""
    noise: float = 1.0
    """The variance of a label about its prediction, where that is estimated."""
    freedom: float = torch.inf
    """The degrees of freedom of that estimate."""
    misfit: float = 0.0
    offset_precisions: Tensor | None = None
    """(sources, outputs): how closely its own rows alone settle each offset."""
    covariance: Tensor | None = None
    """Of the flattened coefficients."""
    settled: bool = True


@dataclass(frozen=True)
class Free:
    """Which penalties and variances are to be estimated."""

    ridge: bool
    offsets: bool
    noise: bool


def step(at: Solution, sums: Derivatives) -> tuple[Solution, float, float]:
    """The minimum of the quadratic model, and the degrees of freedom of slopes and offsets.

    Each offset touches one site, so they are eliminated first.
    """
    sites, (outputs, terms) = len(sums.own_gradient), sums.gradient.shape
    penalised = (
        torch.ones_like(at.coefficients).index_fill_(1, torch.tensor(terms - 1), 0).flatten()
    )
    matrix = sums.hessian.reshape(outputs * terms, -1) + (at.ridge * penalised).diag()
    pull = sums.gradient.flatten() + at.ridge * penalised * at.coefficients.flatten()
    own = sums.own_hessian[:, :, -1]
    if with_offsets := at.offset_ridge < torch.inf:
        cross = sums.own_hessian.reshape(sites, -1, outputs)
        inverse = torch.linalg.inv(own + at.offset_ridge * torch.eye(outputs))
        own_pull = (sums.own_gradient + at.offset_ridge * at.offsets)[..., None]
        scaled = cross @ inverse
        matrix = matrix - torch.einsum("spo,sqo->pq", scaled, cross)
        pull = pull - (scaled @ own_pull).sum(dim=0)[:, 0]
    # A direction that no row settles, such as the sum of all classes' intercepts, stays at zero.
    covariance = torch.linalg.pinv(matrix, hermitian=True, rtol=1e-11)
    change = covariance @ pull
    slopes = (covariance * matrix).sum() - max(outputs - 1, 1)  # the rank, less the intercepts
    slope_freedom = float(slopes - at.ridge * penalised @ covariance.diagonal())
    offsets, offset_freedom = at.offsets, 0.0
    if with_offsets:
        offsets = offsets - (inverse @ own_pull)[..., 0] + change @ scaled
        variance = inverse.diagonal(dim1=1, dim2=2).sum() + (scaled * (covariance @ scaled)).sum()
        offset_freedom = float(sites * outputs - at.offset_ridge * variance)
    found = replace(
        at,
        coefficients=at.coefficients - change.view(outputs, terms),
        offsets=offsets,
        offset_precisions=own.diagonal(dim1=1, dim2=2) / at.noise,
        covariance=covariance * at.noise,
    )
    return found, slope_freedom, offset_freedom


def tuned(at: Solution, sums: Derivatives, free: Free, rows: int, times: int) -> Solution:
    """Newton's step, after moving the free penalties `times` towards their fixed point."""
    found, slopes, offsets = step(at, sums)
    for _ in range(times if any(vars(free).values()) else 0):
        if free.noise:
            left = max(rows - slopes - offsets - 1, 1)
            at = replace(at, noise=max(2 * float(sums.misfit) / left, 1e-12), freedom=left)
        # One imagined slope of 0.3 keeps the penalty finite and above zero.
        if free.ridge:
            length = float(found.coefficients[:, :-1].square().sum())
            at = replace(at, ridge=at.noise * (max(slopes, 0) + 1) / (length + 0.1))
        if free.offsets:
            length = float(found.offsets.square().sum())
            at = replace(at, offset_ridge=at.noise * max(offsets, 1e-6) / (length + 1e-4))
        found, slopes, offsets = step(at, sums)
    return found


def penalised_misfit(misfit: Tensor, at: Solution, by: Solution) -> float:
    offsets = by.offset_ridge * at.offsets.square().sum() if at.offsets.any() else 0
    return float(misfit + (by.ridge * at.coefficients[:, :-1].square().sum() + offsets) / 2)


def solve(
    ask: Callable[[Tensor, Tensor], Derivatives], start: Solution, free: Free, rows: int
) -> Solution:
    """`ask` is one exchange, at given coefficients and offsets. `rows` is the sources' in all."""
    at, sums = start, ask(start.coefficients, start.offsets)
    exchanges = 1
    while exchanges < MOST_EXCHANGES:
        # Far from the minimum the quadratic model says little about the penalties; and they are
        # held in the end, so that the steps can settle.
        found = tuned(at, sums, free, rows, times=3 * (2 <= exchanges <= 7))
        before = penalised_misfit(sums.misfit, at, found)
        for _ in range(MOST_EXCHANGES - exchanges):
            new, exchanges = ask(found.coefficients, found.offsets), exchanges + 1
            gain = (before - penalised_misfit(new.misfit, found, found)) / found.noise
            if gain > -_TOLERANCE:
                break
            halfway = (at.coefficients + found.coefficients) / 2, (at.offsets + found.offsets) / 2
            found = replace(found, coefficients=halfway[0], offsets=halfway[1])
        moved = float((found.coefficients - at.coefficients).abs().max())
        at, sums = replace(found, misfit=float(new.misfit)), new
        if abs(gain) < _TOLERANCE and exchanges > 3:
            # Where a column separates the classes, the gains end but the steps do not.
            return replace(at, settled=moved < 0.1)
    return replace(at, settled=False)
