import math

import pytest
import torch
from by_hand import RAMP, ByHand, heads, pulls
from direct import Direct
from torch.nn import functional

from fedmdmn.core.site import Site
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.methods.references.mdmn_pooled import MdmnPooled
from fedmdmn.models.critic import Critic
from fedmdmn.training import matching
from fedmdmn.training.critic import CriticTraining


def head(values, critic, s, z):
    weight, bias, heads = critic.parts(values)
    return torch.relu(z @ weight.T + bias) @ heads[s]


def domain_loss_as_printed(values, critic, features, weights, beta):
    """sum_s beta_s (E_s f_s - sum_d w_sd E_d f_s), term by term."""
    total = 0
    for s, own in enumerate(features):
        others = sum(
            weights[s][d] * head(values, critic, s, z).mean()
            for d, z in enumerate(features)
            if d != s
        )
        total = total + beta[s] * (head(values, critic, s, own).mean() - others)
    return total


def shifted_sites():
    torch.manual_seed(0)
    data = {name: torch.randn(20 + 5 * i, 4) + 3 * torch.eye(4)[i] for i, name in enumerate("abtu")}
    return {name: (x, (x[:, 3] > 0).long() if name in "ab" else None) for name, x in data.items()}


def test_summed_site_gradients_equal_the_pooled_gradient(monkeypatch):
    """A whole round with one local step moves the model as one pooled step on the paper's loss."""
    monkeypatch.setattr(Site, "draw", lambda site, size=None: site.training)
    data, rho, kappa, rate = shifted_sites(), 0.7, 4.0, 1.0
    server = Direct(
        data,
        Mdmn,
        model={"dropout": 0},
        train={"local_steps": 1, "learning_rate": rate, "weight_decay": 0, "clip": None}
        | {"weighting": "equal"},
        options={"mdmn": {"rho": rho, "kappa": kappa, "relative": False, "critic_exchanges": 30}},
    )
    server.progress = 0.5
    before = server.state["model"].clone()
    server.part.start(server)
    server.part.round(server)

    distances = server.state["smoothed"].tolist()
    raw = [
        [math.exp(-kappa * v) * (d != s) for d, v in enumerate(r)] for s, r in enumerate(distances)
    ]
    weights = [[v / sum(row) for v in row] for row in raw]
    assert max(weights[2]) > 0.34 and min(d for r in distances for d in r) == 0
    network = server.plan.network()
    features = [network.encoder(x) for x, _ in data.values()]
    labelled = sum(
        functional.cross_entropy(network.predictor(z), y) / 2
        for z, (_, y) in zip(features, data.values(), strict=True)
        if y is not None
    )
    critic, beta = server.part.critic.critic, [0.5, 0.5, 1, 1]
    domain = domain_loss_as_printed(server.state["critic"], critic, features, weights, beta)
    loss = labelled + rho * (2 / (1 + math.exp(-5)) - 1) * domain
    pooled = torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(network.parameters()))])

    halfway = rate / 2
    torch.testing.assert_close((before - server.state["model"]) / halfway, pooled)


def test_a_later_round_step_by_step(monkeypatch):
    """From given distances: the critic's step, the new distances, and then the encoder's step."""
    monkeypatch.setattr("fedmdmn.training.critic.PENALTY", 0.0)
    server = ByHand(Mdmn, rho=0.7, kappa=2.0, critic_exchanges=1, critic_rate=1e-3)
    for _ in range(40):
        server.part.critic.ascend(server, (1 - torch.eye(4)) / 3)
    state, critic, beta = server.state, server.part.critic.critic, [0.5, 0.5, 1, 1]
    for key in ("steps", "first", "second"):
        del state[f"critic.{key}"]  # Adam's first step is its rate times the gradient's sign
    old = state["smoothed"] = torch.rand(4, 4).fill_diagonal_(0)
    values = state["critic"].clone().requires_grad_()
    followed, features = server.step(), [server.z(site) for site in "abtu"]

    def weights(distances):
        raw = torch.exp(-2 * distances / (distances.sum(dim=1, keepdim=True) / 3)) - torch.eye(4)
        return raw / raw.sum(dim=1, keepdim=True)

    gain = domain_loss_as_printed(values, critic, features, weights(old), beta)
    (rise,) = torch.autograd.grad(gain, values, retain_graph=True)
    clear = rise.abs() > 1e-4
    torch.testing.assert_close((state["critic"] - values)[clear], 1e-3 * rise.sign()[clear])

    means = [heads(critic, values, z).mean(dim=0).tolist() for z in features]
    new = torch.tensor([[means[s][s] - means[d][s] for d in range(4)] for s in range(4)])
    torch.testing.assert_close(state["smoothed"], 0.9 * old + 0.1 * new)

    now = weights(0.9 * old + 0.1 * new)
    domain = domain_loss_as_printed(state["critic"], critic, features, now, beta)
    torch.testing.assert_close(followed, server.gradient(server.labelled() + 0.7 * RAMP * domain))
    gaps = server.sent["train"][1]["t"]["gap"]  # to each site, and to the target's own mixture
    torch.testing.assert_close(gaps, new[:, 2] + torch.eye(4)[2] * (now[2] @ new[2]))


def test_a_sites_penalty_is_ten_times_half_of_the_pull_on_the_heads():
    server = ByHand(Mdmn)
    critic, values = server.part.critic.critic, (3 * server.state["critic"]).requires_grad_()
    inbox = {"critic": values.detach(), "model": server.state["model"]}
    inbox["row"] = torch.tensor([0, -0.4, 0, 0])
    [reply] = server.ask(server.part.critic.step, inbox, sites="a").values()
    z = server.z("a").detach().requires_grad_()
    scores = head(values, critic, 1, z)
    slopes = torch.autograd.grad(scores.sum(), z, create_graph=True)[0].norm(dim=1)
    loss = 10 * 0.2 * (slopes - 1).relu().square().mean() + 0.4 * scores.mean()
    assert slopes.max() > 1
    torch.testing.assert_close(reply["gradient"], torch.autograd.grad(loss, values)[0])


def test_a_sites_term_stops_half_of_the_gap_from_where_the_round_began():
    server = ByHand(Mdmn)
    values = torch.zeros_like(server.state["critic"])
    weight, _, last = server.part.critic.critic.parts(values)
    weight[0, 0] = last[0, 0] = 1  # the first head is the first feature
    inbox = {"critic": values, "row": torch.eye(4)[0], "gap": torch.full((4,), 2.0)}
    term = server.part.critic.term(server.sites["a"], inbox)
    found = [pulls(term, torch.full((3, 6), at)) for at in (5.0, 4.5, 4.1, 3.9)]
    assert found == [True, True, True, False]


def test_summed_critic_gradients_equal_the_pooled_gradient():
    features = [x for x, _ in shifted_sites().values()]
    critic, beta = Critic(4, 4, hidden=7), torch.tensor([0.5, 0.5, 1, 1])
    values, weights = critic.initial(0), matching.matching_weights(torch.rand(4, 4), 3.0)
    rows = matching.coefficients(weights, beta)
    summed = sum(
        critic.gradient(values, z, row, 0.0, torch.zeros(len(z), dtype=torch.int64))[0]
        for z, row in zip(features, rows, strict=True)
    )
    loss = domain_loss_as_printed(values.requires_grad_(), critic, features, weights, beta)
    torch.testing.assert_close(summed, -torch.autograd.grad(loss, values)[0])


def test_the_written_out_penalty_gradient_is_autograds():
    torch.manual_seed(0)
    critic, z, checked = Critic(4, 3, hidden=7), torch.randn(9, 4), torch.arange(9) % 3
    values = 1.5 * critic.initial(1)
    written, _ = critic.gradient(values, z, torch.zeros(3), 10.0, checked)

    values.requires_grad_(), z.requires_grad_()
    total = sum(head(values, critic, s, row) for s, row in zip(checked, z, strict=True))
    slopes = torch.autograd.grad(total, z, create_graph=True)[0].norm(dim=1)
    assert slopes.min() < 1 < slopes.max()
    penalty = 10 * (slopes - 1).relu().square().mean()
    torch.testing.assert_close(written, torch.autograd.grad(penalty, values)[0])


@pytest.mark.parametrize("shift", [0.0, 1.0, 2.0])
def test_the_critic_estimates_the_wasserstein_distance_between_shifted_gaussians(shift):
    torch.manual_seed(0)
    x, moved = torch.randn(4000, 2), torch.randn(4000, 2) + shift * torch.tensor([0.6, 0.8])

    def build(plan, network):
        network.encode, network.features = (lambda rows: rows), 2
        return CriticTraining(plan, network, "critic", rate=5e-3, probe=4000)

    server = Direct({"a": (x, torch.zeros(4000).long()), "t": (moved, None)}, build)
    server.part.start(server)
    rows = matching.coefficients(1 - torch.eye(2), torch.ones(2))
    server.part.train(server, server.state["model"], rows, 300)
    means = torch.stack([server.part.critic.means(server.state["critic"], z) for z in (x, moved)])
    distances = matching.distances_from(means)
    # A penalty of weight 10 lets the slope pass 1 by about a twentieth of the distance.
    expected = pytest.approx(shift * (1 + shift / 20), abs=0.12)
    assert distances[0, 1].item() == expected and distances[1, 0].item() == expected


@pytest.mark.parametrize("method", [Mdmn, MdmnPooled])
def test_matching_draws_the_target_towards_the_sources(method):
    def gap(rho):
        data = shifted_sites()
        keys = {"model": {"width": 64}, "train": {"learning_rate": 0.05, "weight_decay": 3e-3}}
        server = Direct(data, method, rounds=25, options={method.name: {"rho": rho}}, **keys)
        server.part.start(server)
        for done in range(25):
            server.progress = done / 25
            server.part.round(server)
        network = server.part.network
        network.flat.load(server.state["model"])
        source, target = (network.encode(data[name][0]) for name in "at")
        return (source.mean(dim=0) - target.mean(dim=0)).norm() / source.std(dim=0).norm()

    assert gap(0.1) < gap(0.0) / 2
