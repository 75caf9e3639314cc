import pytest
import torch
from sklearn.metrics import cohen_kappa_score
from torch.nn.functional import one_hot

from fedmdmn.training.concordance import beyond_chance, gaps, neighbour_gaps


def test_for_classes_it_is_cohens_kappa():
    first, second = torch.tensor([0, 0, 1, 1, 2, 2, 2]), torch.tensor([0, 1, 1, 1, 2, 2, 0])
    found = beyond_chance(gaps(one_hot(first).float(), one_hot(second).float()))
    assert found == pytest.approx(cohen_kappa_score(first, second))


def test_a_collapsed_labelling_agrees_with_nothing():
    varied, collapsed = torch.eye(2)[[0, 0, 0, 1]], torch.eye(2)[[0, 0, 0, 0]]
    assert beyond_chance(gaps(varied, collapsed)) == beyond_chance(gaps(collapsed, collapsed)) == 0


def test_labels_follow_neighbourhoods_only_if_they_follow_the_clusters():
    torch.manual_seed(0)
    cluster = torch.arange(200) % 2
    points = torch.randn(200, 5) + 10 * cluster[:, None]
    assert beyond_chance(neighbour_gaps(points, torch.eye(2)[cluster])) == 1
    assert beyond_chance(neighbour_gaps(points, torch.eye(2)[torch.arange(200) // 100])) < 0.15
