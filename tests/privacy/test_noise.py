"""The sampler and the accountant, against SciPy and formulas from the papers."""

from math import exp, log, sqrt

import numpy as np
import pytest
from scipy import optimize, stats

from fedmdmn.errors import Refusal
from fedmdmn.privacy.budget import Budget
from fedmdmn.privacy.noise import epsilon_of, noised_sum, rho_of


def exact_epsilon(rho, delta):
    """Of Gaussian noise (Balle and Wang 2018, theorem 8). No valid accountant gives less."""
    mu, below = sqrt(2 * rho), stats.norm.cdf
    return optimize.brentq(
        lambda e: below(mu / 2 - e / mu) - exp(e) * below(-mu / 2 - e / mu) - delta, 0, 100
    )


@pytest.mark.parametrize("delta", [1e-5, 1e-8])
@pytest.mark.parametrize("epsilon", [0.5, 3, 8])
def test_the_accountant_lies_between_the_exact_epsilon_and_the_classic_bound(epsilon, delta):
    rho = rho_of(epsilon, delta)
    assert epsilon * 0.9999 < epsilon_of(rho, delta) <= epsilon
    assert 0.88 * epsilon < exact_epsilon(rho, delta) < epsilon
    assert epsilon < rho + 2 * sqrt(rho * log(1 / delta))


def test_the_noise_is_normal_with_the_variance_that_its_cost_implies():
    draws = noised_sum([], 20_000, rho=0.125)
    assert stats.kstest(draws, stats.norm(scale=2).cdf).pvalue > 1e-6
    assert draws.std() == pytest.approx(2, rel=0.03)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.04


@pytest.mark.parametrize("wild", [3.0, 1e30, 1e300, np.inf, np.nan])
def test_no_patient_moves_a_sum_by_more_than_one(wild):
    others = np.array([[0.3, -0.4], [0.1, 0.2]])
    without = noised_sum([others], 2, rho=1e16)
    assert without == pytest.approx([0.4, -0.2], abs=1e-5)
    assert np.linalg.norm(noised_sum([others, np.full((1, 2), wild)], 2, 1e16) - without) < 1.00001


def spend(file, run, question, share, epsilon=2):
    allowed = rho_of(epsilon, 1e-5)
    rho = share * allowed
    return Budget(file, 3, 1e-5).answer(run, allowed, question, rho, lambda: noised_sum([], 3, rho))


def test_a_question_asked_again_gets_the_same_answer_for_nothing(tmp_path):
    file = tmp_path / "budget"
    first = spend(file, "run", "a", 0.5)
    assert (spend(file, "run", "a", 0.5) == first).all()
    assert (spend(file, "run", "b", 0.5) != first).all()
    with pytest.raises(Refusal, match=r"more than its privacy\.epsilon"):
        spend(file, "run", "c", 0.001)


def test_a_run_that_would_pass_the_sites_budget_is_refused_before_it_spends(tmp_path):
    file = tmp_path / "budget"
    spend(file, "first", "a", 1)
    spend(file, "second", "a", 1)
    with pytest.raises(Refusal, match=r"budget is epsilon 3\. It has spent 2\.9.* under 0\.47"):
        spend(file, "third", "a", 0.001)
    spend(file, "third", "a", 1, epsilon=0.47)


@pytest.mark.parametrize("share", [0, -1, np.nan])
def test_a_cost_cannot_refill_the_budget(tmp_path, share):
    with pytest.raises(Refusal):
        spend(tmp_path / "budget", "run", "a", share)
