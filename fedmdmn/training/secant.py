"""The model of `newton.py` from one Hessian, at zero, and then from gradients alone.

A Hessian at each new point weighs the same patients anew, and enough of them give a small group's
records away. The one at zero weighs all alike, so it says the same in every fit. It is the first
guess of L-BFGS (Nocedal 1980).
"""

from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean

import torch
from torch import Tensor

from fedmdmn.training.newton import Derivatives, Free, Solution, penalised_misfit, step, tuned

MOST_EXCHANGES = 100
_TUNING = range(2, 9)
"""The steps before which the penalties move. Then they are held, so that the steps can settle."""

Gradients = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
"""One exchange, at coefficients and offsets: the misfit, its gradient and each source's part."""


def coarse(hessian: Tensor) -> Tensor:
    """A Hessian with all that relates one input to another taken out, but for their means."""
    outputs, terms = hessian.shape[:2]
    cross = hessian[..., -1].reshape(-1, outputs)
    of_means = cross @ torch.linalg.pinv(hessian[:, -1, :, -1], hermitian=True, rtol=1e-9) @ cross.T
    spreads = (hessian.reshape(outputs * terms, -1) - of_means).diagonal().clamp(min=0)
    return torch.add(of_means, spreads.diag()).view(hessian.shape)


def _flat(shared: Tensor, own: Tensor) -> Tensor:
    return torch.cat([shared.flatten(), own.flatten()])


def _parts(flat: Tensor, at: Solution) -> tuple[Tensor, Tensor]:
    shared, own = flat.split([at.coefficients.numel(), at.offsets.numel()])
    return shared.view_as(at.coefficients), own.view_as(at.offsets)


def _curving(sums: Derivatives, shared: Tensor, own: Tensor) -> float:
    """The curvature along a step, as the Hessian has it."""
    return float(
        torch.einsum("at,atbu,bu", shared, sums.hessian, shared)
        + 2 * torch.einsum("at,satb,sb", shared, sums.own_hessian, own)
        + torch.einsum("sa,sab,sb", own, sums.own_hessian[:, :, -1], own)
    )


def _direction(at: Solution, sums: Derivatives, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion. Each pair is a step, and how it changed the misfit's gradient."""
    slopes = torch.full_like(at.coefficients, at.ridge)
    slopes[:, -1] = 0
    on_offsets = at.offset_ridge if at.offset_ridge < torch.inf else 0
    penalty = _flat(slopes, torch.full_like(at.offsets, on_offsets))
    pull = _flat(sums.gradient, sums.own_gradient) + penalty * _flat(at.coefficients, at.offsets)
    pairs, sizes = [(moved, change + penalty * moved) for moved, change in pairs], []
    for moved, change in reversed(pairs):
        sizes.append(moved @ pull / (moved @ change))
        pull = pull - sizes[-1] * change
    shared, own = _parts(pull, at)
    origin = replace(at, coefficients=0 * shared, offsets=0 * own)
    newton = step(origin, replace(sums, gradient=shared, own_gradient=own))[0]
    way = -_flat(newton.coefficients, newton.offsets)
    for (moved, change), size in zip(pairs, reversed(sizes), strict=True):
        way = way + moved * (size - change @ way / (moved @ change))
    return -way


def solve(ask: Gradients, first: Derivatives, start: Solution, free: Free, rows: int) -> Solution:
    """`first` is at `start`. `rows` is the sources' in all."""
    at, sums, exchanges = start, first, 0
    pairs: list[tuple[Tensor, Tensor]] = []
    ratios: list[float] = []
    any_free = any(vars(free).values())
    tolerance = 1e-4 if any_free else 1e-8
    for number in range(MOST_EXCHANGES):
        if tuning := any_free and number in _TUNING:
            found = tuned(at, sums, free, rows, times=3)
            at = replace(found, coefficients=at.coefficients, offsets=at.offsets)
        way = _direction(at, sums, pairs)
        while True:
            shared, own = _parts(way, at)
            new = replace(at, coefficients=at.coefficients + shared, offsets=at.offsets + own)
            misfit, gradient, own_gradient = ask(new.coefficients, new.offsets)
            gain = (
                penalised_misfit(sums.misfit, at, at) - penalised_misfit(misfit, new, at)
            ) / at.noise
            if (exchanges := exchanges + 1) >= MOST_EXCHANGES or gain > -tolerance:
                break
            way = way / 2
        change = _flat(gradient - sums.gradient, own_gradient - sums.own_gradient)
        if min(curved := float(way @ change), supposed := _curving(first, shared, own)) > 1e-10:
            pairs.append((way, change))
            ratios.append(curved / supposed)
        scale = geometric_mean(ratios[-3:] or [1])
        hessian, own_hessian = scale * first.hessian, scale * first.own_hessian
        at, sums = new, Derivatives(misfit, gradient, hessian, own_gradient, own_hessian)
        still = gain < tolerance and (number > 3 or not (tuning or number < _TUNING.start))
        if still or exchanges >= MOST_EXCHANGES:
            break
    # Where a column separates the classes, the gains end but the steps do not.
    settled = still and float(shared.abs().max()) < 0.1
    return replace(at, misfit=float(sums.misfit), covariance=None, settled=settled)
