import numpy as np
import pandas as pd
import pytest
import torch
from federations import change, run, scenario, write_sites
from own_encoders import ENCODERS, SOUND, Recurrent
from torch import nn

import fedmdmn
from fedmdmn.data.reader import Inputs
from fedmdmn.errors import UserError
from fedmdmn.models.network import Network
from fedmdmn.scenario import ModelSettings

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")


def own(name):
    return {"encoder": "own_encoders:build", "arguments": {"name": name}}


def network(name):
    return Network(Inputs(modality="vector", shape=(4,)), 2, ModelSettings(**own(name)), seed=0)


@pytest.mark.parametrize("name", SOUND)
def test_the_saved_model_is_the_model_that_was_scored(tmp_path, name):
    keys = scenario(write_sites(tmp_path / "sites"), model=own(name), rounds=2)
    assert "unsteady-encoder" not in str(run(keys, tmp_path / "run")["warnings"])
    scored = pd.read_csv(tmp_path / "run/predictions.csv")["p_1"].to_numpy()
    again = fedmdmn.predict(tmp_path / "run", tmp_path / "sites/t.npz")["p_1"].to_numpy()
    assert again == pytest.approx(scored, abs=1e-5)


@pytest.mark.parametrize("name", SOUND)
def test_a_trained_networks_vector_makes_another_the_same_even_for_one_row(name):
    ours, theirs, x = network(name), network(name), torch.randn(8, 4)
    for _ in range(2):
        ours.train()(x).square().sum().backward()
        ours.flat.parameters.sub_(ours.flat.gradient.sign(), alpha=0.1)
    theirs.flat.load(ours.flat.copy())
    assert torch.allclose(theirs.eval()(x[:1]), ours.eval()(x)[:1], atol=1e-5)


def test_a_layer_that_moves_its_weights_trains_as_one_that_does_not(monkeypatch):
    def trained():
        net, x = network("recurrent"), torch.linspace(-1, 1, 32).view(8, 4)
        first = net.flat.copy()
        for _ in range(3):
            net.flat.gradient.zero_()
            net.eval()(x).square().sum().backward()
            net.flat.parameters.sub_(net.flat.gradient, alpha=0.1)
        last = net(x), net.flat.copy()
        net.flat.load(first)
        return *last, net(x)

    monkeypatch.setitem(ENCODERS, "recurrent", lambda: Recurrent(4, 6))
    moved = trained()
    monkeypatch.setattr(Recurrent, "forward", lambda self, x: nn.GRU.forward(self, x[None])[0][0])
    torch.testing.assert_close(moved, trained())


def test_frozen_weights_that_changed_since_the_run_are_refused(tmp_path, monkeypatch):
    keys = scenario(write_sites(tmp_path / "sites"), model=own("wholly frozen"), rounds=1)
    run(keys, tmp_path / "run")

    def retrained():
        encoder = SOUND["wholly frozen"]()
        encoder[0].bias += 0.01
        return encoder

    monkeypatch.setitem(ENCODERS, "wholly frozen", retrained)
    with pytest.raises(UserError, match="other frozen weights"):
        fedmdmn.predict(tmp_path / "run", tmp_path / "sites/t.npz")


def test_weights_that_a_hook_derives_are_trained():
    net, x = network("weight norm, by a hook"), torch.randn(8, 4)
    before = net.encode(x)
    net.flat.tensors["encoder.weight_g"].data.mul_(2)
    assert torch.allclose(
        net.encode(x) - net.encoder.bias, 2 * (before - net.encoder.bias), 0, 1e-5
    )


def test_a_frozen_batch_norm_keeps_its_statistics():
    net = network("frozen batch norm")
    net.train()(torch.randn(8, 4) + 5)
    assert not net.encoder[0][1].running_mean.any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a plain attribute", "state that cannot be saved"),
        ("a growing buffer", "state that cannot be saved"),
        ("one module for all", "same layers each time"),
        ("doubles", "not float32"),
        ("a fixed batch", "gives 2 rows for 5"),
        ("a tuple", "it gives .*tuple"),
    ],
)
def test_an_encoder_that_cannot_be_copied_or_trained_is_refused(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        fedmdmn.check(scenario(write_sites(tmp_path), model=own(name)))


@pytest.mark.parametrize(
    ("name", "message"), [("dropout left on", "each time"), ("rows as time", "mixes the rows")]
)
def test_predictions_that_would_not_repeat_are_warned_of(tmp_path, name, message):
    [warning] = fedmdmn.check(scenario(write_sites(tmp_path), model=own(name)))["warnings"]
    assert message in warning["message"]


@pytest.mark.parametrize("model", [{"batch_norm": True}, own("batch norm")])
def test_batch_norm_stops_where_a_site_has_one_class(tmp_path, model):
    keys = scenario(write_sites(tmp_path), model=model)
    assert not fedmdmn.check(keys)["warnings"]
    change(tmp_path / "a.npz", y=np.zeros_like)
    change(tmp_path / "b.npz", y=np.ones_like)
    with pytest.raises(fedmdmn.UserError, match="batch-norm:label"):
        fedmdmn.check(keys)
