from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from by_hand import RATE, ByHand
from direct import Direct
from federations import crash_after, outputs, run, scenario, write_sites
from safetensors.torch import load_file

from fedmdmn import RunError
from fedmdmn.clients.host import serve
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import SiteState
from fedmdmn.engines import local
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.tasks.task import Labels
from fedmdmn.training import trainer
from fedmdmn.training.perceptron import Perceptron
from fedmdmn.training.stacks import apart, multiply, stacked

pytestmark = pytest.mark.usefixtures("brief_survey")
ROWS = dict.fromkeys("abcdet", 40)


@pytest.fixture
def stacks(monkeypatch):
    """The size of each stack that was stepped to its end."""
    sizes, descend = [], trainer.descend_together

    def counted(*arguments):
        replies = descend(*arguments)
        sizes.append(len(replies))
        return replies

    monkeypatch.setattr(trainer, "descend_together", counted)
    return sizes


@pytest.mark.parametrize(
    ("method", "task", "optimiser"),
    [
        ("fedavg", "classification", "adamw"),
        ("mdmn", "regression", "sgd"),
        ("mdmn-plus", "classification", "sgd"),
        ("dan", "classification", "adam"),
    ],
)
def test_stacked_sites_give_the_bits_of_lone_ones(tmp_path, stacks, method, task, optimiser):
    keys = scenario(write_sites(tmp_path / "sites", ROWS, task=task), method=method, forecast=False)
    keys |= {"model": {"width": 9}, "options": {"fedavg": {"proximal": 0.5}}}
    changes = {"train.clip": 0.5, "train.optimiser": optimiser}
    assert not run(keys, tmp_path / "a", overrides=changes | {"train.stacked": False})["stacked"]
    assert not stacks
    assert run(keys, tmp_path / "b", overrides=changes)["stacked"]
    assert set(stacks) == {5}
    for name in ("model.safetensors", "metrics.jsonl"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_stacks_give_the_same_bits_when_resumed_by_other_workers(tmp_path, monkeypatch, stacks):
    def in_two_workers(nodes, calls, timeout):
        halves = (
            serve(nodes, [replace(c, sites=[s for s in c.sites if s in own]) for c in calls], None)
            for own in ("ad", "bcet")
        )
        return [one | other for one, other in zip(*halves, strict=True)]

    keys = scenario(write_sites(tmp_path / "sites", ROWS), forecast=False)
    run(keys, tmp_path / "whole")
    crash_after(2, keys, tmp_path / "resumed")
    monkeypatch.setattr(local, "serve", in_two_workers)
    run(keys, tmp_path / "resumed", resume=True)
    assert stacks == [5] * 5 + [2, 3] * 2
    assert outputs(tmp_path / "resumed") == outputs(tmp_path / "whole")


@pytest.mark.parametrize("seed", range(18))
def test_a_sites_bits_do_not_depend_on_its_stack_whatever_the_shapes(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs, width, batch = (int(rng.integers(2, most)) for most in (70, 140, 70))
    data = {name: (torch.randn(30, inputs), torch.arange(30) % 2) for name in "abcde"}
    train = {"batch_size": batch, "optimiser": ("sgd", "adam")[seed % 2], "clip": 0.1}
    direct = Direct(data, FedAvg, model={"width": width, "view": "tamed"}, train=train)
    task = ("classification", "regression", "survival")[seed % 3]
    classes = tuple(map(str, range(rng.integers(2, 20)))) if task == "classification" else ()
    plan = Plan(**dict(direct.plan) | {"labels": Labels(task=task, classes=classes)})
    y = {
        "classification": rng.integers(len(classes) or 1, size=30),
        "regression": rng.normal(size=30).astype(np.float32),
        "survival": np.stack([rng.integers(1, 9, 30), rng.integers(2, size=30)], 1).astype("f4"),
    }[task]
    model = plan.network().flat.copy()

    def two_rounds(*groups):
        sites = {
            name: replace(site, plan=plan, network=plan.network(), y=y, least=5, state=SiteState())
            for name, site in direct.sites.items()
        }

        def seeded(names):
            for name in names:
                torch.manual_seed(ord(name))
                yield sites[name], model, trainer.Objective(ord(name) / 100)

        return {
            name: reply
            for names in groups * 2
            for name, reply in zip(names, trainer.descend_together(seeded(names), "m"), strict=True)
        }

    alone = two_rounds(*"abcde")
    assert alone["a"]["update"].abs().sum() > 0
    for groups in (["abcde"], ["eb", "dca"]):
        torch.testing.assert_close(two_rounds(*groups), alone, rtol=0, atol=0)


def test_products_are_taken_one_by_one_where_a_batch_would_round_otherwise(monkeypatch):
    def bmm(left, right, out):
        return out.copy_(left.double() @ right.double())

    monkeypatch.setattr(torch, "bmm", bmm)
    cpu = torch.device("cpu")
    left, right = ([torch.randn(shape) for _ in range(3)] for shape in ((17, 41), (41, 7)))
    found = multiply(stacked(left, cpu), stacked(right, cpu), apart(3, (17, 7), cpu))
    assert found.equal(torch.stack([*map(torch.mm, left, right)]))


@pytest.mark.parametrize(
    ("task", "method"),
    [("classification", "mdmn"), ("regression", "mdmn"), ("classification", "fedavg")],
)
def test_written_out_steps_give_the_model_and_losses_of_autograd(
    tmp_path, monkeypatch, task, method
):
    monkeypatch.setattr(Site, "draw", lambda site, size=8: np.resize(site.training[:8], size))
    keys = scenario(write_sites(tmp_path / "sites", task=task), method=method, forecast=False)
    keys |= {"model": {"width": 8, "dropout": 0}, "participation": {"stragglers": 0.5}}
    keys |= {"options": {"fedavg": {"proximal": 1}}}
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
    for site in server.sites.values():
        site.progress = server.progress
    asked = [(server.sites[s], first, trainer.Objective(share)) for s, share in shares.items()]
    replies = trainer.descend_together(asked, "momentum")
    for reply, (site, share) in zip(replies, shares.items(), strict=True):
        expected = -RATE * server.gradient(server.labelled({site: share}))
        torch.testing.assert_close(reply["update"], expected)


def test_a_stacks_gradient_is_that_of_each_copy_with_dropout_at_its_rate():
    """With one row and one output, the last layer's gradient shows which features were kept."""
    torch.manual_seed(0)
    data = {"a": (torch.randn(2, 3), torch.arange(2)), "t": (torch.randn(2, 3), None)}
    network = Direct(data, FedAvg, model={"width": 200, "dropout": 0.25}).part.network
    values, x = torch.randn(9, len(network.flat.values)), torch.randn(9, 1, 3)
    layers = Perceptron(network, values, 1, [np.random.SFC64(seed) for seed in range(9)])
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
    result = run(keys, tmp_path / "run")
    assert result["targets"]["t"]["auc"] > 0.9
    assert len(stacks) == 15


def test_a_stack_that_diverges_names_a_site(tmp_path):
    train = {"learning_rate": 1e20, "clip": None}
    with pytest.raises(RunError, match=r'site "\w", round \d: .*not finite'):
        run(scenario(write_sites(tmp_path / "sites", ROWS), train=train), tmp_path / "run")


def test_images_step_one_by_one_even_if_the_scenario_asks_for_stacks(tmp_path, stacks):
    keys = scenario(write_sites(tmp_path / "sites", modality="image"), train={"stacked": True})
    assert run(keys | {"rounds": 1}, tmp_path / "run")["rounds"] == 1
    assert not stacks
