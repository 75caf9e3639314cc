import math

import pytest
import torch

from fedmdmn.training import self_training


def test_information_loss_is_least_for_sure_predictions_in_the_expected_shares():
    shares, sure = torch.tensor([0.75, 0.25]), 30 * torch.eye(2)
    loss = self_training.information_loss
    assert loss(sure[[0, 0, 0, 1]], shares).item() == pytest.approx(0, abs=1e-6)
    assert loss(sure[[0, 0, 0, 0]], shares).item() == pytest.approx(math.log(4 / 3))
    assert loss(torch.zeros(4, 2), torch.full((2,), 0.5)).item() == pytest.approx(math.log(2))


def test_only_sure_rows_give_a_pseudo_label():
    taught = torch.tensor([[0.95, 0.05], [0.4, 0.6]])
    loss = self_training.pseudo_label_loss(torch.zeros(2, 2), taught, 0.9)
    assert loss.item() == pytest.approx(math.log(2) / 2)


def test_rebalancing_removes_a_teachers_lean():
    leaning = torch.tensor([[0.9, 0.1], [0.6, 0.4]])
    found = self_training.rebalanced(leaning, torch.tensor([0.5, 0.5]))
    torch.testing.assert_close(found, torch.tensor([[3 / 4, 1 / 4], [1 / 3, 2 / 3]]))


@pytest.mark.parametrize(
    ("predicted", "mistakes", "expected"), [(0.6, 0.3, 0.5), (0.9, 0.3, 0.75), (0.9, 0, 0.9)]
)
def test_shares_move_towards_the_sources_as_far_as_mistakes_explain(predicted, mistakes, expected):
    shares = self_training.expected_shares(
        torch.tensor([0.5, 0.5]),
        torch.tensor([[predicted, 1 - predicted]]),
        self_training.reach(torch.tensor([mistakes]), 2),
    )
    assert shares[0, 0].item() == pytest.approx(expected, abs=1e-3)


def test_matching_is_off_for_a_target_that_lacks_a_class():
    sources = torch.tensor([0.5, 0.25, 0.25])
    assert self_training.overlap(sources, sources[None]) == 1
    assert self_training.overlap(sources, torch.tensor([[0.5, 0.5, 0]])) == 0
