import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

from fedmdmn.forecast.validation.pooling import Scale, pooled

PLAIN = Scale("plain")
BCG = np.array(
    [
        *((4, 119, 11, 128), (6, 300, 29, 274), (3, 228, 11, 209), (62, 13536, 248, 12619)),
        *((33, 5036, 47, 5761), (180, 1361, 372, 1079), (8, 2537, 10, 619)),
        *((505, 87886, 499, 87892), (29, 7470, 45, 7232), (17, 1699, 65, 1600)),
        *((186, 50448, 141, 27197), (5, 2493, 3, 2338), (27, 16886, 29, 17825)),
    ]
)
"""The trials of the BCG vaccine (Colditz et al. 1994): ill and well, with it and without."""


def test_the_vaccine_trials_pool_to_the_figures_that_metafor_publishes():
    a, b, c, d = BCG.T
    ratios = np.log(a / (a + b) / (c / (c + d)))
    errors = np.sqrt(1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    found = pooled(Scale("log"), list(zip(ratios, errors, strict=True)))
    assert np.log(found.estimate) == pytest.approx(-0.7145, abs=1e-4)
    assert (found.tau**2, found.i2) == pytest.approx((0.3132, 0.9222), abs=1e-4)
    assert np.log([found.low, found.high]) == pytest.approx([-1.1084, -0.3206], abs=1e-4)


def test_sites_of_one_size_pool_as_in_statsmodels():
    values = np.random.default_rng(0).normal(1, 0.4, 7)
    found = pooled(PLAIN, [(value, 0.05) for value in values])
    other = combine_effects(values, np.full(7, 0.05**2), method_re="dl", use_t=True)
    assert (found.estimate, found.tau**2, found.i2) == pytest.approx(
        (other.mean_effect_re, other.tau2, other.i2), rel=1e-5
    )
    assert (found.low, found.high) == pytest.approx(other.conf_int()[3], rel=1e-5)
    reach = stats.t.ppf(0.975, 5) * np.sqrt(other.tau2 + other.var_hksj_re)
    assert found.prediction == pytest.approx(values.mean() + np.array([-reach, reach]), rel=1e-5)


def test_sites_that_agree_by_luck_do_not_narrow_the_interval():
    found = pooled(PLAIN, [(1.0, 0.2)] * 4)
    assert (found.tau, found.i2) == (0, 0)
    assert found.high == pytest.approx(1 + stats.t.ppf(0.975, 3) * 0.1)


def test_too_few_sites_give_what_they_can():
    none, one, two = (pooled(PLAIN, [(0.0, 1.0), (5.0, 1.0)][:count]) for count in range(3))
    assert none.estimate is None
    assert (one.high, one.tau) == (pytest.approx(1.96, abs=1e-3), None)
    assert (two.estimate, two.prediction) == (pytest.approx(2.5), None)


def test_a_prediction_interval_holds_its_level_where_the_spread_is_ill_known():
    """Student's t alone holds 88% here."""
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        errors = np.sqrt(5 / np.array([40, *rng.integers(200, 1000, 9)]))
        values = rng.normal(0, np.hypot(errors, 0.1))
        low, high = stats.norm.cdf(
            pooled(PLAIN, [*zip(values, errors, strict=True)]).prediction, 0, 0.1
        )
        held.append(high - low)
    assert np.mean(held) == pytest.approx(0.95, abs=0.025)
