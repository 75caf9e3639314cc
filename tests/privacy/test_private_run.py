"""Whole runs under `privacy.epsilon`."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from deployment import deploy
from federations import Crash, run
from private import CODEBOOK, keys_for, patients
from sklearn.metrics import roc_auc_score

import fedmdmn
from fedmdmn import RunError, UserError
from fedmdmn.engines.local import LocalTransport
from fedmdmn.methods.private import cohort
from fedmdmn.privacy.noise import epsilon_of
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve

SMALL, LARGE = {"a": 60, "b": 60, "t": 60}, {"a": 3000, "b": 1500, "t": 1500}


@pytest.fixture
def releases(monkeypatch):
    """The cost and the exact value of each sum that is noised."""
    seen, noised_sum = [], cohort.noised_sum

    def spying(blocks, width, rho):
        blocks = list(blocks)
        seen.append((rho, noised_sum(blocks, width, 1e18)))
        return noised_sum(blocks, width, rho)

    monkeypatch.setattr(cohort, "noised_sum", spying)
    return seen


def interrupted(keys, out, after=2):
    def on_round(done, rounds):
        if done == after:
            raise Crash

    with pytest.raises(Crash):
        run_into(out, resolve(keys), "local", False, on_round)


def test_auto_learns_the_true_effects_and_the_folder_is_a_whole_run(tmp_path):
    frame, out = patients(LARGE), tmp_path / "run"
    result = fedmdmn.run(keys_for(frame, tmp_path), out, engine="local", progress=False)
    assert (result["method"], result["chosen"]["method"]) == ("auto", "linear")
    assert result["privacy"] == {
        "min_count": 5,
        "epsilon": pytest.approx(3),
        "delta": 1e-5,
        "masks": False,
    }
    found = pd.read_csv(out / "coefficients.csv").set_index(["column", "category"]).coefficient
    assert found["age"].item() == pytest.approx(0.1, abs=0.025)
    assert found["ward", "west"] == pytest.approx(1, abs=0.35)
    risks, own, target = (
        pd.read_csv(out / "predictions.csv").p_yes,
        frame[-1500:],
        result["targets"]["t"],
    )
    assert target["auc"] == pytest.approx(roc_auc_score(own.died == "yes", risks), abs=0.03)
    assert target["observed_expected"] == pytest.approx(1, abs=0.2)
    assert "budget" in result["sources"]["a"]["undefined"]["auc"] and not result["distances"]
    assert "left-out" in {warning["kind"] for warning in result["warnings"]}
    own.to_csv(new := tmp_path / "new.csv", index=False)
    assert fedmdmn.predict(out, new).p_yes.tolist() == pytest.approx(risks.tolist(), abs=1e-5)
    assert "at epsilon 3 and delta 1e-05" in (out / "report.html").read_text()


def test_a_result_has_every_key_of_a_plain_run(tmp_path, brief_survey):
    keys = keys_for(patients(SMALL), tmp_path, method="fedavg", rounds=1, forecast=False)
    private, plain = run(keys, tmp_path / "one"), run(keys | {"privacy": {}}, tmp_path / "two")
    assert private.keys() >= plain.keys()


def test_fedavg_learns_a_rare_outcome_and_does_not_understate_its_risk(tmp_path):
    frame = patients({"a": 5000, "t": 2000}, usual_age=50)
    run(keys_for(frame, tmp_path, 8, method="fedavg", model={"width": 8}), tmp_path / "run")
    risks, own = pd.read_csv(tmp_path / "run/predictions.csv").p_yes, frame[-2000:]
    best = roc_auc_score(own.died == "yes", 0.1 * own.age + (own.ward == "west"))
    assert roc_auc_score(own.died == "yes", risks) > best - 0.03
    assert risks.mean() == pytest.approx((frame.died == "yes").mean(), rel=0.15)


def test_a_number_and_three_classes_can_be_predicted(tmp_path):
    frame = patients({"a": 4000, "t": 2000})
    frame["marker"] += 2 * (frame.age - 70)
    result = run(
        keys_for(frame, tmp_path, data={"label": "marker", "task": "regression"}), tmp_path / "r"
    )
    errors = pd.read_csv(tmp_path / "r/predictions.csv").prediction - frame.marker[-2000:].values
    assert errors.std() < 10  # the truth is 8, and the mean alone gives 21
    assert result["targets"]["t"]["mae"] == pytest.approx(errors.abs().mean(), abs=1)
    frame["ward"] = pd.qcut(frame.age, 3, CODEBOOK["ward"])
    result = run(keys_for(frame, tmp_path, data={"label": "ward"}), tmp_path / "c")
    right = pd.read_csv(tmp_path / "c/predictions.csv").prediction == frame.ward[-2000:].values
    assert right.mean() > 0.8
    assert result["targets"]["t"]["accuracy"] == pytest.approx(right.mean(), abs=0.02)


def test_each_site_spends_the_stated_epsilon_and_sends_no_number_twice(tmp_path, monkeypatch):
    costs, sent, deliver = {}, [], LocalTransport.deliver

    def spying(self, calls, timeout):
        sent.extend(replies := deliver(self, calls, timeout))
        if calls[0].note["exchange"] == "at_home":
            for file in tmp_path.glob("*/.sites/*.spent"):
                with closing(sqlite3.connect(file)) as book:
                    costs[file] = book.execute("SELECT total(rho) FROM spent").fetchone()[0]
        return replies

    monkeypatch.setattr(LocalTransport, "deliver", spying)
    keys = keys_for(patients(SMALL), tmp_path, epsilon=1, rounds=3)
    for folder in ("one", "two"):  # with the same seed
        run(keys, tmp_path / folder)
    assert [epsilon_of(cost, 1e-5) for cost in costs.values()] == pytest.approx([1] * 6)
    answers = [answer for replies in sent for answer in replies.values()]
    assert {answer.text for answer in answers} == {"{}", '{"device": "cpu", "warnings": {}}'}
    numbers = torch.cat([a.tensors["sum"] for a in answers if a.tensors]).tolist()
    assert len(set(numbers)) == len(numbers) > 200


@pytest.mark.parametrize("method", ["linear", "fedavg"])
def test_a_patient_with_many_wild_rows_moves_no_sum_by_more_than_one(
    tmp_path, monkeypatch, releases, method
):
    """The second run is given the first's answers, so both are asked the same questions."""
    frame = patients(SMALL).assign(patient=lambda f: f.index)
    frame.loc[:3, "ward"] = "North"
    odd = {"age": 1e9, "marker": -1e9, "ward": "north", "died": "yes", "patient": 999}
    rows = pd.DataFrame([odd | {"site": site} for site in "at" for _ in range(7)])
    answers, answer = [], cohort.Budget.answer
    keys = {"data": {"group": "patient"}, "method": method, "rounds": 2}
    monkeypatch.setattr(
        cohort.Budget, "answer", lambda *given: answers.append(answer(*given)) or answers[-1].copy()
    )
    run(keys_for(frame, tmp_path, **keys), tmp_path / "without")
    monkeypatch.setattr(cohort.Budget, "answer", lambda *given: (given[-1](), answers.pop(0))[1])
    run(keys_for(pd.concat([rows, frame]), tmp_path, **keys), tmp_path / "with")
    sums, half = [exact for _, exact in releases], len(releases) // 2
    moved = [np.linalg.norm(a - b) for a, b in zip(sums[:half], sums[half:], strict=True)]
    assert 0.99 < max(moved) < 1.0001


def test_a_site_refuses_any_reply_that_has_no_noise(tmp_path, monkeypatch):
    keys = keys_for(patients(SMALL), tmp_path, rounds=1)
    with (
        monkeypatch.context() as patch,
        pytest.raises(UserError, match="answer count, which has no"),
    ):
        patch.setattr(cohort.Cohort, "release", lambda *_: {"sum": torch.ones(2).double()})
        run(keys, tmp_path / "one")
    monkeypatch.setattr("fedmdmn.runs.folder.run_for", fedmdmn.runs.run.Run)
    with pytest.raises(UserError, match="answer describe, which has no noise"):
        run(keys, tmp_path / "two")


def test_a_resume_spends_nothing_twice(tmp_path, releases):
    keys = keys_for(patients(SMALL), tmp_path, rounds=4)
    interrupted(keys, tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "lost")
    with pytest.raises(UserError, match=r"privacy\.epsilon changed since"):
        run(keys | {"privacy": {"epsilon": 4}}, tmp_path / "run", resume=True)
    result = run(keys, tmp_path / "run", resume=True)
    assert epsilon_of(sum(rho for rho, _ in releases) / 3, 1e-5) == pytest.approx(3)
    assert run(keys, tmp_path / "run", resume=True)["targets"] == result["targets"]
    next((tmp_path / "lost/.sites").glob("*.spent")).unlink()
    with pytest.raises(RunError, match="a site has lost its record"):
        run(keys, tmp_path / "lost", resume=True)


def test_a_resume_on_other_rows_is_refused(tmp_path):
    interrupted(keys_for(patients(SMALL), tmp_path, rounds=4), tmp_path / "run")
    with pytest.raises(UserError, match=r"budget is epsilon 3\. It has spent"):
        run(keys_for(patients(SMALL, 1), tmp_path, rounds=4), tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"method": "mdmn"}, "method: mdmn cannot run under privacy.epsilon"),
        ({"data": {"codebook": {}}}, "data.codebook: privacy.epsilon needs"),
        ({"data": {"codebook": CODEBOOK | {"bmi": [1, 2]}}}, 'no column named "bmi"'),
        ({"data": {"codebook": {"age": {"min": 0, "max": 1}}}}, 'most values of "age" at a'),
        ({"data": {"codebook": CODEBOOK | {"died": ["a", "b"]}}}, 'most values of "died"'),
        ({"data": {"task": "survival", "time": "marker"}}, "data.task: survival: not under"),
        (
            {"data": {"task": "regression", "label": "marker", "codebook": {"ward": ["east"]}}},
            "min and max",
        ),
        ({"model": {"batch_norm": True}}, "model.batch_norm: not under"),
    ],
)
def test_what_cannot_be_accounted_for_is_refused_before_anything_is_spent(
    tmp_path, releases, change, told
):
    with pytest.raises(UserError, match=told):
        run(keys_for(patients(SMALL), tmp_path, **change), tmp_path / "run")
    assert not releases and not list(tmp_path.glob("run/*.*l"))


def test_a_small_target_has_its_predictions_and_no_scores(tmp_path):
    result = run(keys_for(patients({"a": 60, "t": 3}), tmp_path, rounds=1), tmp_path / "run")
    assert "too few" in result["targets"]["t"]["undefined"]["auc"]
    assert len(pd.read_csv(tmp_path / "run/predictions.csv")) == 3


def deployed(tmp_path, spend, out, sites="at", **own):
    frame = patients(dict.fromkeys(sites, 30))
    keys = keys_for(frame, tmp_path, spend, sites=list(sites), rounds=1)
    own["data"] = keys["data"]["path"]
    nodes = [{"site": site, **own} for site in sites]
    return deploy(tmp_path, keys, nodes, out)


def test_a_deployed_site_counts_every_run_against_its_own_budget(tmp_path):
    for out in ("one", "two"):
        deployed(tmp_path, 2, out, epsilon=3)
    with pytest.raises(UserError, match=r"budget is epsilon 3\. It has spent 2\.94"):
        deployed(tmp_path, 2, "three", epsilon=3)
    with pytest.raises(UserError, match="only under differential privacy"):
        deployed(tmp_path, None, "plain", epsilon=3)


def test_with_no_budget_of_its_own_it_gives_one_run_and_never_one_without_noise(tmp_path):
    with pytest.raises(UserError, match="budget is epsilon 10"):
        deployed(tmp_path, 1000, "loose", "abct")
    assert deployed(tmp_path, 2, "one", "abct")["privacy"]["masks"]
    assert len(pd.read_csv(tmp_path / "t/1/predictions.csv")) == 30
    with pytest.raises(UserError, match="It has spent 2 "):
        deployed(tmp_path, 2, "two", "abct")
