from math import cos, pi

import numpy as np
import torch
from by_hand import RATE, ByHand, batches_in_order
from scipy.spatial.distance import cdist
from torch.distributions import Categorical
from torch.nn.functional import cross_entropy

from fedmdmn.methods.shot import Shot, nearest_centroids


def by_the_paper(z, probabilities):
    """Equations 4 to 6, on unit features with a 1 appended, as in the authors' code."""
    z = np.c_[z, np.ones(len(z))]
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    first = cdist(z, probabilities.T @ z, "cosine").argmin(axis=1)
    classes = np.unique(first)
    return classes[cdist(z, [z[first == c].mean(axis=0) for c in classes], "cosine").argmin(axis=1)]


def test_pseudo_labels_are_the_papers():
    torch.manual_seed(0)
    z = torch.rand(200, 4) ** 3 * 4
    probabilities = (z[:, :3] + torch.randn(200, 3)).softmax(dim=1)
    expected = by_the_paper(z.numpy(), probabilities.numpy())
    assert nearest_centroids(z, probabilities).tolist() == expected.tolist()


def test_a_class_that_no_row_is_predicted_to_have_is_given_to_none():
    z = torch.tensor([[9.0, 0], [6, 6], [0, 9]])
    probabilities = torch.tensor([[1, 0, 0], [0.6, 0, 0.4], [0, 1, 0]])
    assert nearest_centroids(z, probabilities).tolist() == [0, 0, 1]


def test_a_round_of_the_first_half_is_two_of_fedavgs():
    server = ByHand(Shot)
    server.round, own = 5, server.own.flat
    for done in (10, 11):
        rate = (1 + cos(pi * done / 30)) / 2
        own.load(own.copy() - rate * server.gradient(server.labelled()))
    server.part.round(server)
    torch.testing.assert_close(server.state["model"], own.values)


def test_each_target_lowers_the_papers_loss_under_a_frozen_predictor(monkeypatch):
    keys = {"model": {"width": 6, "dropout": 0.5}}
    server = ByHand(
        Shot, train={"batch_size": 60}, keys=keys, weight=0.7, pseudo_labels=0.4, fall_back=False
    )
    own, first = server.own.eval(), server.state["model"]
    first[own.flat.spans["predictor.1.bias"]] = 0
    batches_in_order(monkeypatch)
    for server.round in (15, 20):
        server.part.round(server)
    server.part.finish(server)

    for target in "tu":
        own.flat.load(first)
        for rate in (1, RATE):
            with torch.no_grad():
                x = server.x[target]
                taught = nearest_centroids(own.encoder(x), own(x).softmax(dim=1))
            for _ in range(2):
                each = Categorical(logits=own(x))
                loss = each.entropy().mean() - Categorical(each.probs.mean(dim=0)).entropy()
                gradient = server.gradient(0.7 * (loss + 0.4 * cross_entropy(each.logits, taught)))
                own.flat.load(own.flat.copy() - rate * gradient * own.flat.mask("encoder"))
        found = server.part.model(server).own[target]
        torch.testing.assert_close(found, own.flat.named(own.flat.values))
