import json

import numpy as np
import pandas as pd
import pytest
import torch
from federations import change, crash_after, outputs, run, scenario, write_sites

from fedmdmn import RunError, UserError
from fedmdmn.engines.local import LocalTransport
from fedmdmn.methods import METHODS, method_class
from fedmdmn.runs import checkpoint
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve

pytestmark = pytest.mark.usefixtures("brief_survey")


@pytest.fixture
def keys(tmp_path):
    return scenario(write_sites(tmp_path / "sites"), rounds=4)


@pytest.mark.parametrize("train", [{}, {"holdout": 0.5}])
def test_removing_a_targets_labels_changes_no_bit(tmp_path, train):
    results = {
        how: run(
            scenario(write_sites(tmp_path / how, target=how), train=train), tmp_path / how / "r"
        )
        for how in ("true", "absent")
    }
    assert outputs(tmp_path / "true/r") == outputs(tmp_path / "absent/r")
    assert results["true"]["targets"]["t"]["scored"] == (15 if train else 30)
    assert results["true"]["targets"]["t"]["scored_rows_were_adapted_to"] == (not train)
    assert results["absent"]["targets"]["t"]["undefined"]["accuracy"] == "it has no labels"


def test_another_seed_gives_another_model_and_the_callers_generator_is_kept(tmp_path, keys):
    before = torch.get_rng_state()
    models = {run(keys | {"seed": s}, tmp_path / str(s))["distances"]["t"]["a"] for s in (0, 1)}
    assert len(models) == 2
    assert torch.get_rng_state().equal(before)


def replies_of(keys, out, monkeypatch):
    """Each real reply's arrays in bytes, and the count of values in its JSON."""
    seen, deliver = [], LocalTransport.deliver

    def leaves(value):
        inner = value.values() if isinstance(value, dict) else value
        return sum(map(leaves, inner)) if isinstance(value, dict | list) else 1

    def watched(*arguments):
        replies = deliver(*arguments)
        for reply in (reply for call in replies for reply in call.values()):
            arrays = {key: tensor.nbytes for key, tensor in reply.tensors.items()}
            text = reply.text
            assert len(text) < 2500
            seen.append((arrays, leaves(json.loads(text))))
        return replies

    with monkeypatch.context() as patch:
        patch.setattr(LocalTransport, "deliver", watched)
        return seen, run(keys | {"engine": {"checkpoint_seconds": 0}}, out)


@pytest.mark.parametrize(
    "method", [m for m in METHODS if not method_class(m).needs] + ["mdmn-pooled"]
)
def test_no_reply_grows_with_the_rows_unless_rows_are_allowed_out(tmp_path, monkeypatch, method):
    needs, seen = list(method_class(method).needs), []
    for count in (500, 1500):  # each enough for every bin of a calibration plot
        data = write_sites(tmp_path / f"sites{count}", dict.fromkeys("abt", count))
        change(tmp_path / f"sites{count}/t.npz", x=lambda x: x + 0.5)  # so all columns are shifted
        keys = scenario(data, method=method, allow=needs, rounds=2)
        keys["privacy"] = {"min_count": 1}  # the gate merges bins, and so shortens some replies
        keys["train"] = keys["train"] | {"validation": 0.5}
        keys["options"] = {"auto": {"candidates": ["linear"]}}
        seen.append(set(map(str, replies_of(keys, tmp_path / str(count), monkeypatch)[0])))
    assert (seen[0] == seen[1]) == (not needs)


def test_the_ledger_counts_what_left_each_site(tmp_path, monkeypatch, keys):
    seen, result = replies_of(keys, tmp_path / "run", monkeypatch)
    for kind, field in (("model updates", "update"), ("critic gradients", "gradient")):
        recorded = sum(sent[kind] for sent in result["sent"].values())
        assert recorded == sum(arrays.get(field, 0) for arrays, _ in seen) > 0


@pytest.mark.parametrize(
    "rows",
    [{"a": 80, "t": 60}, {"a": 80, "b": 1, "t": 60}, {"a": 80, "b": 3, "t": 60, "t2": 1}],
    ids=["two sites", "a source of one row", "tiny source and target"],
)
def test_small_federations_learn(tmp_path, rows):
    targets = [site for site in rows if site.startswith("t")]
    keys = scenario(write_sites(tmp_path / "sites", rows), rounds=15, targets=targets)
    assert run(keys, tmp_path / "run")["targets"]["t"]["accuracy"] > 0.8


def test_a_source_with_one_class_trains(tmp_path):
    data = write_sites(tmp_path / "sites", {"a": 80, "b": 30, "t": 60})
    ones = np.load(tmp_path / "sites/b.npz")["y"] == 1
    change(tmp_path / "sites/b.npz", x=lambda x: x[ones], y=lambda y: y[ones])
    result = run(scenario(data, rounds=15), tmp_path / "run")
    assert result["targets"]["t"]["auc"] > 0.9
    assert result["sources"]["b"]["auc"] is None


def test_several_targets_are_each_scored_predicted_and_bounded(tmp_path):
    data = write_sites(tmp_path / "sites", {"a": 80, "b": 80, "t": 30, "t2": 20})
    result = run(
        scenario(data, rounds=15, targets=["t", "t2"], privacy={"min_count": 1}), tmp_path / "run"
    )
    predicted = pd.read_csv(tmp_path / "run/predictions.csv")
    assert predicted["site"].value_counts().to_dict() == {"t": 30, "t2": 20}
    assert list(result["source_weights"]) == ["a", "b"]
    for target, entry in result["targets"].items():
        rows = predicted[predicted["site"] == target]
        truth = np.load(tmp_path / f"sites/{target}.npz")["y"]
        assert entry["accuracy"] == pytest.approx((rows["prediction"] == truth).mean(), abs=1e-4)
        assert entry["confidence"] == pytest.approx(
            rows[["p_0", "p_1"]].max(axis=1).mean(), abs=1e-3
        )
        assert entry["predicted_shares"][1] == pytest.approx(rows["prediction"].mean(), abs=1e-3)

        weights = result["matching_weights"][target]
        assert sum(weights.values()) == pytest.approx(1, abs=1e-4)
        on_sources = [weights[site] for site in "ab"]
        terms = {
            "source_error": [1 - result["sources"][site]["accuracy"] for site in "ab"],
            "distance": [result["distances"][target][site] for site in "ab"],
        }
        assert entry["bound"] == pytest.approx(
            {name: np.average(values, weights=on_sources) for name, values in terms.items()}
        )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("Raises", 'site "b", round 2: it failed: ZeroDivisionError: planted'),
        ("NotFinite", 'site "b", round 2: its loss is not finite'),
        ("WrongShape", r'site "b", round 2: its update has shape \(1,\)'),
        ("WrongType", 'site "b", round 2: its update is torch.int64'),
        ("Undeclared", 'site "b", round 2: it sent .*rows.* is declared'),
        ("Incomplete", 'site "b", round 2: it sent .* is declared'),
        ("AsksForRows", 'site "b", round 1: its x is per-row data'),
        ("SpoilsTheModel", "round 1: the model is not finite"),
    ],
)
def test_a_fault_fails_the_run_and_says_where(tmp_path, keys, method, message):
    with pytest.raises(RunError, match=message):
        run(keys | {"method": f"faulty:{method}"}, tmp_path / "run")
    assert not (tmp_path / "run/result.json").exists()


def test_a_run_that_really_diverges_names_site_and_round(tmp_path, keys):
    with pytest.raises(RunError, match=r'site "\w", round \d: .*not finite'):
        run(keys | {"train": {"learning_rate": 1e20, "clip": None}}, tmp_path / "run")


def test_a_silent_site_fails_the_run(tmp_path, keys, monkeypatch):
    deliver = LocalTransport.deliver

    def all_but_one(*arguments):
        return [{s: r for s, r in call.items() if s != "t"} for call in deliver(*arguments)]

    monkeypatch.setattr(LocalTransport, "deliver", all_but_one)
    with pytest.raises(RunError, match="no answer from t within"):
        run(keys, tmp_path / "run")


@pytest.mark.parametrize(
    "tear",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])],
    ids=["cut short", "empty", "one bit"],
)
def test_a_torn_checkpoint_gives_way_to_the_one_before(tmp_path, keys, tear):
    run(keys, tmp_path / "whole")
    out = tmp_path / "torn"
    crash_after(4, keys, out)
    (out / checkpoint.LATEST).write_bytes(tear((out / checkpoint.LATEST).read_bytes()))
    rounds = []
    run_into(out, resolve(keys), "local", True, lambda done, _: rounds.append(done))
    assert rounds == [2, 3, 4]
    assert outputs(out) == outputs(tmp_path / "whole")


@pytest.mark.parametrize(
    ("key", "value"), [("seed", 1), ("rounds", 5), ("train.clip", None), ("method", "fedavg")]
)
def test_changed_settings_refuse_to_resume(tmp_path, keys, key, value):
    crash_after(2, keys, tmp_path / "run")
    with pytest.raises(UserError, match=f"{key}.* changed since this run began"):
        run(keys, tmp_path / "run", resume=True, overrides={key: value})


@pytest.mark.parametrize(
    ("site", "edit"),
    [
        ("a", {"x": lambda x: x + 1}),
        ("a", {"y": lambda y: y[::-1]}),
        ("t", {"x": lambda x: x + (np.arange(len(x)) == 1)[:, None]}),
    ],
    ids=["a source's inputs", "a source's labels", "one row of a target"],
)
def test_changed_data_refuses_to_resume(tmp_path, site, edit):
    keys = scenario(write_sites(tmp_path / "sites", {"a": 40, "t": 600}))
    crash_after(2, keys, tmp_path / "run")
    change(tmp_path / f"sites/{site}.npz", **edit)
    with pytest.raises(UserError, match=r"the data.* changed"):
        run(keys, tmp_path / "run", resume=True)
