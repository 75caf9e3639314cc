"""Distances and the weights that follow, on figures whose answers are known."""

import pytest
import torch
from scipy import stats

from fedmdmn.diagnostics.distances import BORROWED, Distances, held_out_distances

APART = torch.tensor([[0.0, 1, 3], [1, 0, 2], [3, 2, 0]])


def between_two(seen, unseen):
    means = (torch.tensor([gaps, [0.0, 0.0]]) for gaps in (seen, unseen))
    return held_out_distances(*means, torch.full((2, 2), 4.0), torch.full((2,), 16.0))


def test_seen_rows_choose_the_head_and_its_sign_and_unseen_rows_measure_the_gap():
    assert between_two([1.0, -5], [9.0, -2]).values[0, 1] == 2
    assert between_two([1.0, -5], [9.0, 2]).values[0, 1] == 0


def test_the_error_and_the_floor_are_those_of_a_t_test():
    found, error = between_two([1.0, 0], [1.0, 0]), (4 / 16 + 4 / 16) ** 0.5
    assert found.errors[0, 1] == pytest.approx(error)
    assert found.floors[0, 1] == pytest.approx(error * stats.t.isf(0.05, 2 * (15 + BORROWED)))


def test_only_what_is_beyond_the_floor_counts():
    found = Distances(APART, 0 * APART, 1.5 * APART.sign()).beyond_chance()
    assert found[0].tolist() == [0, 0, 3 - 1.5**2 / 3]


def test_weights_are_the_papers_softmax_and_noise_evens_them_out():
    exact = Distances(APART, 0 * APART, 0 * APART).weights(kappa=2)
    assert exact[0].tolist() == pytest.approx([0, *torch.tensor([-1.0, -3]).softmax(0).tolist()])
    noisy = Distances(APART, 100 * APART.sign(), 0 * APART).weights(kappa=2)
    assert noisy[0].tolist() == pytest.approx([0, 0.5, 0.5], abs=0.01)
