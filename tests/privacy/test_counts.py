"""Whatever the gate leaves, and whatever is had by subtracting it, is of enough patients."""

import numpy as np
import pytest

from fedmdmn.privacy import tables
from fedmdmn.privacy.counts import (
    Patients,
    common_codes,
    common_labels,
    common_matrix,
    common_numbers,
)
from fedmdmn.privacy.splits import safely_aside, safely_kept

ROWS = Patients(None, 5)


def drawn(count=60):
    """Small sites with skewed categories, with or without several rows a patient."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        rows = int(rng.integers(20, 120))
        group = rng.integers(0, rows // 2, rows) if seed % 2 else None
        yield rng, Patients(group, 5), rng.geometric(0.5, rows) - 1, rng.random(rows) < 0.8


def test_no_category_nor_the_blank_is_left_to_a_few():
    for _, patients, codes, among in drawn():
        kept = common_codes(codes, patients, among)
        assert not any(patients.few((kept == code) & among) for code in np.unique(kept))
        common = np.array([patients.count((codes == code) & among) >= 5 for code in codes])
        assert (kept == codes)[common].all()


def test_a_patient_with_many_rows_counts_once():
    codes, group = np.repeat([0, 1], 20), np.r_[np.arange(20), [99] * 20]
    everyone = np.ones(40, bool)
    assert (common_codes(codes, ROWS, everyone) == codes).all()
    assert not common_codes(codes, Patients(group, 5), everyone).any()


@pytest.mark.parametrize("lone", [1, 7, np.nan])
def test_a_lone_flag_or_a_lone_blank_takes_the_usual_value(lone):
    values = np.r_[np.zeros(30), lone]
    assert not common_numbers(values, ROWS, np.ones(31, bool)).any()


def test_a_measurement_is_left_as_it_is():
    values = np.random.default_rng(0).normal(size=(40, 3)).round(1)
    assert common_matrix(values, ROWS, np.arange(40) > 5) is values


def test_filled_cells_are_none_or_enough_among_the_rows_and_outside_them():
    for rng, patients, codes, among in drawn():
        values = np.where(codes > 1, rng.normal(size=len(codes)), np.nan)
        sent = ~np.isnan(common_numbers(values, patients, among)) & among
        assert not patients.few(sent)
        assert not (sent.any() and patients.few(~np.isnan(values) & ~sent))


def test_neither_a_class_nor_the_unlabelled_rows_are_a_small_count():
    for _, patients, codes, among in drawn():
        kept = common_labels(codes, np.ones_like(among), patients, among) & among
        assert not any(patients.few(kept & (codes == code)) for code in np.unique(codes))
        assert not patients.few(among & ~kept)
    strata = np.repeat([0, 1], [115, 8])
    assert common_labels(strata, strata >= 0, ROWS, strata >= 0).all()


def test_what_is_set_aside_or_dropped_is_none_or_enough():
    for rng, patients, codes, _ in drawn():
        outcomes, chosen = np.minimum(codes, 1), patients.whole(rng.random(len(codes)) < 0.05)
        aside = safely_aside(chosen, outcomes, patients, rng.permutation(len(codes)))
        assert not patients.few(aside)
        assert not any(
            patients.few(~aside & (outcomes == c)) and aside[outcomes == c].any() for c in (0, 1)
        )
        assert not patients.few(~safely_kept(~chosen, outcomes, patients))


def test_no_confusion_cell_is_small_or_the_only_one_withheld():
    for rng, patients, codes, right in drawn():
        size = int(rng.integers(2, 5))
        true = codes % size
        named = np.where(right, true, rng.integers(size, size=len(true)))
        shown = np.array(tables.confusion(true, named, size, patients), float)
        for (i, j), count in np.ndenumerate(shown):
            cell = (true == i) & (named == j)
            assert np.isnan(count) or (count == cell.sum() and not patients.few(cell))
        hidden = np.isnan(shown)
        assert 1 not in (hidden.trace(), hidden.sum() - hidden.trace())
    assert tables.confusion(*np.repeat([[0, 1], [0, 1]], 5, axis=1), 2, ROWS) == [[5, 0], [0, 5]]


def test_bins_are_merged_until_their_events_are_none_or_enough():
    bins = np.repeat(np.arange(5), 20)
    event = np.concatenate([np.arange(20) < events for events in (0, 2, 3, 10, 17)])
    assert tables.merged(bins, event, ROWS)[::20].tolist() == [0, 1, 1, 2, 2]
