"""Both solvers, against one pooled regression that has a column for each site."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fedmdmn.training import newton, quasi_newton
from fedmdmn.training.newton import Derivatives, Free, Solution

SITES, ROWS, SLOPES = 6, 10, 4
RANDOM = np.random.default_rng(0)
SITE = np.eye(SITES).repeat(ROWS, axis=0)
X = np.c_[RANDOM.normal(1, size=(SITES * ROWS, SLOPES)), np.ones(SITES * ROWS)]
Y = X @ [0.5, -0.5, 0, 1, 3] + SITE @ RANDOM.normal(0, 2, SITES) + RANDOM.normal(0, 2, len(X))
DESIGN, CENTRE = np.c_[X, SITE], torch.tensor(X[:, :-1].mean(axis=0))
START = Solution(torch.zeros(1, SLOPES + 1).double(), torch.zeros(SITES, 1).double(), 5.0, 3.0)
KNOWN = quasi_newton.Rows(CENTRE, variance=4.0, count=len(X))
FIXED = Free(ridge=False, offsets=False, noise=False)


def ask(coefficients, offsets):
    x, y = torch.tensor(X).view(SITES, ROWS, -1), torch.tensor(Y).view(SITES, ROWS)
    error = x @ coefficients[0] + offsets - y
    gradient, hessian = error[:, None] @ x, (x.mT @ x)[:, None, :, None]
    totals = error.square().sum() / 2, gradient.sum(dim=0), hessian.sum(dim=0)
    return Derivatives(*totals, gradient[..., -1], hessian[..., -1])


def gradients(coefficients, offsets):
    sums = ask(coefficients, offsets)
    return sums.misfit, sums.gradient, sums.own_gradient


def pooled(at):
    """The estimates, their covariance in units of the noise, and each one's degrees of freedom."""
    inverse = np.linalg.inv(
        DESIGN.T @ DESIGN + np.diag([at.ridge] * SLOPES + [0] + [at.offset_ridge] * SITES)
    )
    return inverse @ DESIGN.T @ Y, inverse, np.diag(inverse @ DESIGN.T @ DESIGN)


def estimates(found):
    return np.r_[found.coefficients[0], found.offsets[:, 0]]


def test_one_step_from_anywhere_solves_a_regression_with_given_penalties(monkeypatch):
    monkeypatch.setattr(newton, "MOST_EXCHANGES", 2)
    start = replace(START, coefficients=START.coefficients + 9, offsets=START.offsets - 2)
    found, (expected, covariance, _) = newton.solve(ask, start, FIXED, len(X)), pooled(START)
    np.testing.assert_allclose(estimates(found), expected, atol=1e-8)
    np.testing.assert_allclose(found.covariance, covariance[:-SITES, :-SITES], atol=1e-8)
    assert not found.settled


def test_free_penalties_and_noise_reach_mackays_fixed_point():
    found = newton.solve(ask, START, Free(ridge=True, offsets=True, noise=True), len(X))
    values, covariance, freedom = pooled(found)
    slopes, offsets = slice(SLOPES), slice(-SITES, None)
    noise = np.square(Y - DESIGN @ values).sum() / (len(X) - freedom.sum())
    expected = {
        "noise": noise,
        "freedom": len(X) - freedom.sum(),
        "ridge": noise * (freedom[slopes].sum() + 1) / (np.square(values[slopes]).sum() + 0.1),
        "offset_ridge": noise * freedom[offsets].sum() / np.square(values[offsets]).sum(),
    }
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, rel=2e-3)
    np.testing.assert_allclose(estimates(found), values, atol=1e-8)
    np.testing.assert_allclose(found.covariance, noise * covariance[:-SITES, :-SITES], rtol=2e-3)
    np.testing.assert_allclose(found.offset_precisions, ROWS / noise, rtol=2e-3)
    assert found.settled


def test_a_step_that_overshoots_is_halved():
    """Three events in four rows, from a start where a whole step would run away."""

    def logistic(coefficients, offsets):
        logit = coefficients[0, 0]
        p = logit.sigmoid()
        parts = 4 * torch.logaddexp(logit, 0 * logit) - 3 * logit, 4 * p - 3, 4 * p * (1 - p)
        shaped = zip(parts + parts[1:], (0, 2, 4, 2, 4), strict=True)
        return Derivatives(*(part.view([1] * n) for part, n in shaped))

    start = Solution(torch.tensor([[-5.0]]).double(), torch.zeros(1, 1), 0.0, torch.inf)
    found = newton.solve(logistic, start, FIXED, 4)
    assert found.coefficients.item() == pytest.approx(np.log(3), abs=1e-4)


def test_gradients_alone_give_the_same_estimates():
    found = quasi_newton.solve(gradients, START, KNOWN)
    np.testing.assert_allclose(estimates(found), pooled(START)[0], atol=5e-3)


def test_a_slope_of_a_small_scale_is_held_near_zero_and_one_of_a_large_is_let_go():
    scales = torch.full((1, X.shape[1] - 1), 30.0).double()
    scales[0, 0], start = 1e-3, replace(START, ridge=100.0)
    held, *free = quasi_newton.solve(gradients, start, replace(KNOWN, scales=scales)).coefficients[
        0
    ]
    even = quasi_newton.solve(gradients, start, KNOWN).coefficients[0]
    assert abs(held) < 1e-3 < abs(even[0]) and abs(free[0]) > 1.2 * abs(even[1])


@pytest.mark.parametrize(
    ("misfits", "ridge"), [([3, 2, 1, 2], 1e-5), ([1, 2, 0.5], 1e-3), ([0, 0, 0, 0], 1e-4)]
)
def test_the_ridge_weakens_while_the_validation_misfit_falls(misfits, ridge):
    scores = iter(misfits)
    found = quasi_newton.tuned(gradients, lambda *_: next(scores), START, KNOWN)
    assert found.ridge == pytest.approx(ridge * 4 * len(X))
