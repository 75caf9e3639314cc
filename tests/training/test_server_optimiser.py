"""The server's step, against PyTorch's optimisers and in whole runs."""

import pytest
import torch
from direct import Direct
from federations import crash_after, outputs, run, scenario, write_sites
from safetensors.torch import load_file

from fedmdmn import UserError
from fedmdmn.core.state import MODEL
from fedmdmn.scenario import TrainSettings
from fedmdmn.training.anchor import ANCHOR, Anchor
from fedmdmn.training.server_optimiser import optimised, server_step

pytestmark = pytest.mark.usefixtures("brief_survey")
CHANGES = torch.tensor([[0.1, -0.003], [-0.2, 0.0005], [0.01, 0.004]])


def steps(name):
    train = TrainSettings(server_optimiser=name, server_rate=0.5, server_momentum=0.8)
    moments = torch.zeros(2, 2)
    return [server_step(train, change, moments) for change in CHANGES]


def test_momentum_is_pytorchs_on_the_negated_change():
    values = torch.zeros(2)
    reference = torch.optim.SGD([values], lr=0.5, momentum=0.8)
    for values.grad in -CHANGES:
        reference.step()
    torch.testing.assert_close(sum(steps("momentum")), values)


def test_adam_has_the_papers_values():
    # First: 0.5 * 0.02 / (0.01 + 0.001). Then: 0.5 * -0.024 / (sqrt(0.000099 + 0.0004) + 0.001).
    assert [float(step[0]) for step in steps("adam")[:2]] == pytest.approx(
        [0.90909, -0.51418], 1e-4
    )


def test_momentum_carries_over_from_round_to_round():
    train = {"server_optimiser": "momentum", "server_momentum": 0.5}
    server = Direct({"a": (torch.zeros(2, 2), torch.arange(2))}, Anchor, train=train)
    server[MODEL].zero_()
    for server.round in range(3):
        with optimised(server.part, server, MODEL):
            server[MODEL] += 1
    assert (server[MODEL] == 1 + 1.5 + 1.75).all()


def test_an_anchor_takes_the_servers_step_too():
    data, moves = {"a": (torch.randn(8, 2), torch.arange(8) % 2)}, []
    for train in ({}, {"server_optimiser": "momentum", "server_rate": 2}):
        server = Direct(data, Anchor, train=train)
        server[ANCHOR] = server.state["model"].clone()
        torch.manual_seed(0)
        server.part.advance(server, torch.ones(1))
        moves.append(server[ANCHOR] - server.state["model"])
    assert moves[0].any()
    torch.testing.assert_close(moves[1], 2 * moves[0])


def keys_for(folder, train, **keys):
    keys = scenario(write_sites(folder / "sites", dict.fromkeys("abct", 40)), **keys)
    return keys | {"train": keys["train"] | train}


def test_the_rate_scales_the_step_of_parameters_and_not_that_of_statistics(tmp_path):
    models = []
    for rate in (1, 2, 3):
        train = {"server_optimiser": "momentum", "server_rate": rate}
        model = {"width": 8, "batch_norm": True}
        run(keys_for(tmp_path, train, method="fedavg", rounds=1, model=model), tmp_path / f"{rate}")
        models.append(load_file(tmp_path / f"{rate}/model.safetensors"))
    one, two, three = models
    moved = {name for name in one if not one[name].equal(two[name])}
    assert moved == {name for name in one if "running" not in name} != {*one}
    torch.testing.assert_close(three, {name: 2 * two[name] - one[name] for name in one})


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("adam", {"method": "fedavg", "privacy": {"masks": True}}),
        ("momentum", {"method": "mdmn-plus"}),
    ],
)
def test_its_moments_survive_a_resume(tmp_path, name, keys):
    keys = keys_for(tmp_path, {"server_optimiser": name}, **keys)
    run(keys, tmp_path / "whole")
    crash_after(3, keys, tmp_path / "resumed")
    run(keys, tmp_path / "resumed", resume=True)
    assert outputs(tmp_path / "resumed") == outputs(tmp_path / "whole")


@pytest.mark.parametrize(
    ("train", "method", "message"),
    [
        ({"server_optimiser": "adam"}, "shot", "not every round of shot"),
        ({"server_momentum": 0.5}, "fedavg", "do nothing without one"),
    ],
)
def test_a_setting_that_would_not_be_followed_is_refused(tmp_path, train, method, message):
    with pytest.raises(UserError, match=message):
        run(keys_for(tmp_path, train, method=method), tmp_path / "run")
