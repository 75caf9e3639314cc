import torch
from direct import Direct

from fedmdmn.training import critic
from fedmdmn.training.critic import CriticTraining
from fedmdmn.training.matching import betas, coefficients, matching_weights


def trained(count):
    """A federation whose critic is steep enough to be penalised, and the loss's coefficients."""
    torch.manual_seed(0)
    data = {f"s{i}": (torch.randn(16, 3) + i / 4, torch.arange(16) % 2) for i in range(count - 1)}
    server = Direct(
        data | {"t": (torch.randn(16, 3), None)},
        lambda plan, network: CriticTraining(plan, network, "critic", 0.01, 16),
    )
    server.part.start(server)
    server.state["critic"] *= 2
    weights = matching_weights(torch.rand(count, count), 3.0)
    return server, coefficients(weights, betas(server.plan.is_target()))


def exchanged(narrow, times):
    """The mean gradient's shared part, its part in the heads, and the means; and the heads."""
    server, rows = trained(6)
    part = server.part
    once = part._narrow_exchange if narrow else part._whole_exchange
    found = [once(server, {"model": server.state["model"]}, rows) for _ in range(times)]
    gradient, means = (torch.stack(parts).mean(dim=0) for parts in zip(*found, strict=True))
    d_heads, heads = (part.critic.parts(each)[2] for each in (gradient, server.state["critic"]))
    return gradient[: -heads.numel()], d_heads, means, heads


def test_without_the_penalty_a_few_heads_give_the_whole_critics_gradient_and_means(monkeypatch):
    monkeypatch.setattr(critic, "PENALTY", 0.0)
    torch.testing.assert_close(exchanged(True, 1), exchanged(False, 1))


def test_with_the_penalty_only_the_direction_of_each_heads_gradient_differs_and_little():
    """From one seed, both ways check the same heads at the same rows."""
    (shared, ours, _, heads), (true_shared, true, *_) = exchanged(True, 20), exchanged(False, 20)
    torch.testing.assert_close(shared, true_shared)
    torch.testing.assert_close((ours * heads).sum(dim=1), (true * heads).sum(dim=1))
    assert (ours - true).norm() < 0.15 * true.norm()


def test_a_critic_is_narrow_only_once_its_means_would_give_the_hidden_layer_away():
    parts = [trained(count)[0].part for count in (48, 49)]
    assert [(part.critic.hidden, part.narrow) for part in parts] == [(48, False), (48, True)]
