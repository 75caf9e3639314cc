import numpy as np
import pandas as pd
import pytest
import torch
from by_hand import RATE, ByHand
from direct import Direct
from federations import run, scenario, write_sites
from safetensors.torch import load_file

from fedmdmn import RunError, UserError
from fedmdmn.core.site import Site
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.training import trainer
from fedmdmn.training.perceptron import Perceptron, is_perceptron
from fedmdmn.training.stacks import Copies

pytestmark = pytest.mark.usefixtures("brief_survey")
ROWS = dict.fromkeys("abcdet", 40)


@pytest.fixture
def stacks(monkeypatch):
    """The size of each stack that was stepped to its end."""
    sizes, descend = [], trainer.descend_stacked

    def counted(sites, *arguments, **keys):
        replies = descend(sites, *arguments, **keys)
        sizes.extend([len(sites)] * (len(sites) > 1))
        return replies

    monkeypatch.setattr(trainer, "descend_stacked", counted)
    return sizes


@pytest.mark.parametrize(
    ("method", "task", "optimiser"),
    [
        ("fedavg", "classification", "adamw"),
        ("mdmn", "regression", "sgd"),
        ("mdmn-plus", "classification", "sgd"),
        ("kd3a", "classification", "sgd"),
        ("mdan", "classification", "sgd"),
        ("dan", "classification", "sgd"),
    ],
)
def test_on_the_same_batches_stacked_sites_give_the_same_model_to_rounding(
    tmp_path, monkeypatch, stacks, method, task, optimiser
):
    def draw(site, size=None):
        return np.resize(site.training[:8], size or 8)

    monkeypatch.setattr(Site, "draw", draw)
    keys = scenario(write_sites(tmp_path / "sites", ROWS, task=task), method=method)
    keys |= {"model": {"width": 8, "dropout": 0}, "options": {"fedavg": {"proximal": 0.5}}}
    for stacked in (False, True):
        changes = {"train.stacked": stacked, "train.clip": 0.5, "train.optimiser": optimiser}
        assert run(keys, tmp_path / str(stacked), overrides=changes)["stacked"] == stacked
        assert stacks == [5, 5, 5] * stacked * (2 if method == "mdmn-plus" else 1)  # its anchor
    torch.testing.assert_close(
        *(load_file(tmp_path / f"{stacked}/model.safetensors") for stacked in (False, True))
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_written_out_steps_give_the_model_and_losses_of_autograd(tmp_path, monkeypatch, task):
    monkeypatch.setattr(Site, "draw", lambda site, size=8: np.resize(site.training[:8], size))
    keys = scenario(write_sites(tmp_path / "sites", task=task), method="mdmn", forecast=False)
    keys |= {"model": {"width": 8, "dropout": 0}, "participation": {"stragglers": 0.5}}
    run(keys, tmp_path / "by-hand")
    monkeypatch.setattr(trainer, "is_perceptron", lambda network: False)
    run(keys, tmp_path / "autograd")
    folders = tmp_path / "by-hand", tmp_path / "autograd"
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in folders))
    losses = [pd.read_json(folder / "metrics.jsonl", lines=True).loss for folder in folders]
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_each_site_of_a_stack_follows_its_own_share_of_the_loss():
    server = ByHand(FedAvg, train={"batch_size": 48})  # a's rows three times, and b's twice
    first, shares = server.state["model"], {"a": 0.2, "b": 0.9}
    server.own.flat.load(first)
    sites, objective = (
        [server.sites[s] for s in shares],
        trainer.Objective(torch.tensor([0.2, 0.9])),
    )
    for site in sites:
        site.progress = server.progress
    replies = trainer.descend_stacked(sites, first, objective)
    for reply, (site, share) in zip(replies, shares.items(), strict=True):
        expected = -RATE * server.gradient(server.labelled({site: share}))
        torch.testing.assert_close(reply["update"], expected)


@pytest.mark.parametrize("written_out", [True, False])
def test_a_stacks_gradient_is_that_of_each_copy_with_dropout_at_its_rate(written_out):
    """With one row and one output, the last layer's gradient shows which features were kept."""
    torch.manual_seed(0)
    data = {"a": (torch.randn(2, 3), torch.arange(2)), "t": (torch.randn(2, 3), None)}
    network = Direct(data, FedAvg, model={"width": 200, "dropout": 0.25}).part.network
    if not written_out:
        network.encoder.append(torch.nn.Identity())
    assert is_perceptron(network) == written_out
    values, x = torch.randn(9, len(network.flat.values)), torch.randn(9, 1, 3)
    layers = (Perceptron if written_out else Copies)(network, values)
    found = layers.backward(torch.tensor([1.0, 0]).expand(9, 1, 2), 2 * layers.forward(x)[1])

    kept, active = 0, 0
    for own, row, gradient in zip(values, x, found, strict=True):
        leaf = own.clone().requires_grad_()
        weight, bias, last, last_bias = network.flat.named(leaf).values()
        z = (weight @ row[0] + bias).relu()
        mask = network.flat.named(gradient)["predictor.1.weight"][0] != 0
        loss = last[0] @ (z * mask / 0.75) + last_bias[0] + z.square().sum()
        torch.testing.assert_close(gradient, torch.autograd.grad(loss, leaf)[0])
        kept, active = kept + mask.sum(), active + (z > 0).sum()
    assert kept / active == pytest.approx(0.75, abs=0.045)  # three standard errors


def test_stacked_sites_learn_with_dropout(tmp_path, stacks):
    keys = scenario(write_sites(tmp_path / "sites", ROWS), rounds=15)
    result = run(keys, tmp_path / "run", overrides={"train.stacked": True})
    assert result["targets"]["t"]["auc"] > 0.9
    assert len(stacks) == 15


def test_a_stack_that_diverges_names_a_site(tmp_path):
    train = {"stacked": True, "learning_rate": 1e20, "clip": None}
    with pytest.raises(RunError, match=r'site "\w", round \d: .*not finite'):
        run(scenario(write_sites(tmp_path / "sites", ROWS), train=train), tmp_path / "run")


def test_images_cannot_be_stacked(tmp_path):
    keys = scenario(write_sites(tmp_path / "sites", modality="image"), train={"stacked": True})
    with pytest.raises(UserError, match="only sites whose rows are vectors"):
        run(keys, tmp_path / "run")


def test_a_fault_in_stacked_steps_fails_the_run_rather_than_slowing_it(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "descend_stacked", lambda *_, key: 1 / 0)
    keys = scenario(write_sites(tmp_path / "sites", ROWS), train={"stacked": True})
    with pytest.raises(RunError, match=r"round 1: .*ZeroDivisionError.*remove train\.stacked"):
        run(keys, tmp_path / "run")
