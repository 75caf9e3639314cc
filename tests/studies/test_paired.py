"""Seeds and rows together, against known answers and simulated studies."""

from math import nan

import numpy as np
import pytest
from scipy import stats

from fedmdmn.studies.paired import effect, estimate, over_targets, verdict

PARTS = 30


def table_of(gains):
    """From a gain for each seed and part of the rows."""
    gains = np.array(gains, dtype=float)
    whole = gains.mean(axis=1, keepdims=True)
    return np.hstack([whole, (whole - gains) / (gains.shape[1] - 1)])


def drawn(rng, seeds, by_seed, by_rows, by_both, truth=0.0):
    parts = by_rows * rng.normal(size=PARTS) + by_both * rng.normal(size=(seeds, PARTS))
    return table_of(truth + by_seed * rng.normal(size=(seeds, 1)) + PARTS**0.5 * parts)


def test_where_only_seeds_differ_it_is_students_test_over_seeds():
    found, exact = effect(table_of([[4, 4], [5, 5], [7, 7]])), stats.ttest_1samp([4, 5, 7], 0)
    assert found.p == pytest.approx(exact.pvalue)
    assert found.interval == pytest.approx([*exact.confidence_interval()])


def test_seeds_that_agree_exactly_do_not_hide_the_doubt_about_the_rows():
    parts = [3, -1, 4, -2, 2]
    found = effect(table_of([parts] * 9))
    assert found.interval == pytest.approx([*stats.ttest_1samp(parts, 0).confidence_interval()])
    assert verdict(found) == "unclear"


def test_targets_that_agree_by_luck_do_not_hide_the_doubt_at_each():
    parts = np.array([3, -1, 4, -2, 2])
    low, high = over_targets([table_of([parts + shift] * 3) for shift in (0, 0.01)])
    assert (high - low) / 2 == pytest.approx(1.96 * stats.sem(parts) / 2**0.5, rel=1e-4)
    apart = over_targets([table_of([parts + shift] * 3) for shift in (0, 5, 20)])
    exact = stats.ttest_1samp(parts.mean() + np.array([0, 5, 20]), 0)
    assert apart == pytest.approx([*exact.confidence_interval()])


def test_a_family_is_corrected_for_its_size():
    table = table_of([[4, 4], [5, 5], [7, 7]])
    assert effect(table, 3).p == pytest.approx(3 * effect(table).p)
    assert [verdict(effect(table, family)) for family in (1, 3)] == ["helpful", "unclear"]


@pytest.mark.parametrize(
    ("values", "word"),
    [
        ([4, 5, 6], "helpful"),
        ([-4, -5, nan, -6], "harmful"),
        ([1, 2, 3], "unclear"),
        ([9], "unclear"),
        ([0.1 + 0.2 - 0.3] * 3, "unclear"),
    ],
)
def test_a_verdict_needs_an_interval_that_excludes_zero(values, word):
    assert verdict(effect(table_of([[value] * 2 for value in values]))) == word


def test_without_the_rows_part_there_is_no_interval_and_a_score_stays_in_its_bounds():
    assert effect(np.array([[4.0], [5], [6]])).interval is None
    assert estimate(table_of([[0.9] * 2, [1] * 2]), (0, 1)).interval[1] == 1


@pytest.mark.parametrize("noise", [(1, 0, 0.1), (0, 1, 0), (0.5, 1, 1), (1, 1, 1), (0, 0, 1)])
def test_with_no_effect_at_most_one_study_in_twenty_reports_any(noise):
    rng, studies = np.random.default_rng(0), 300
    reported = sum(
        any(verdict(effect(drawn(rng, 5, *noise), 4)) != "unclear" for _ in range(4))
        for _ in range(studies)
    )
    assert reported <= stats.binom.ppf(0.99, studies, 0.05)


def test_an_effect_of_the_smallest_visible_size_is_seen_about_four_times_in_five():
    rng, noise = np.random.default_rng(0), (5, 0.5, 1, 1)
    least = np.median([effect(drawn(rng, *noise), 4).smallest_visible for _ in range(100)])
    seen = [verdict(effect(drawn(rng, *noise, least), 4)) == "helpful" for _ in range(300)]
    assert 0.7 < np.mean(seen) < 0.9
