"""A comparison's curves, and targets that are absent from training."""

import csv
from pathlib import Path

import numpy as np
import pytest
from federations import change, run
from sklearn.metrics import roc_auc_score

import fedmdmn
from fedmdmn.forecast import lessons
from fedmdmn.studies.probing import is_point

pytestmark = pytest.mark.usefixtures("brief_survey")


def compare(scenario, out, **keys):
    return fedmdmn.compare(scenario, out, **{"seeds": 1, "engine": "local", "report": False} | keys)


def model_of(found, method):
    folder = found["methods"][method]["targets"]["a"]["runs"][0]
    return Path(found["folder"], folder, "model.safetensors").read_bytes()


def test_curves_thin_out_alike_in_runs_of_any_length():
    assert [done for done in range(1, 50) if is_point(done)] == [
        1,
        2,
        3,
        4,
        6,
        8,
        12,
        16,
        24,
        32,
        48,
    ]


@pytest.mark.usefixtures("no_linear")
def test_a_curve_ends_at_the_tables_figures_and_changes_no_model(federation, tmp_path):
    scenario = federation({"a": 0, "b": 1}, rounds=5)
    plain = compare(scenario, tmp_path / "out", score="brier")
    found = compare(scenario, tmp_path / "out", score="brier", curves=True, report=True)
    assert model_of(found, "fedavg") == model_of(plain, "fedavg")
    own = found["methods"]["fedavg"]
    rounds, sent, means = (
        [p[key] for p in own["round_curve"]] for key in ("round", "bytes", "mean")
    )
    assert rounds == [1, 2, 3, 4, 5] and sent == [own["bytes"] / 5 * done for done in rounds]
    assert means[0] > means[-1] == own["mean"]
    with (tmp_path / "out/curves.csv").open() as file:
        assert [float(row["mean"]) for row in csv.DictReader(file)][:5] == means
    assert {"curve-round.svg", "curve-bytes.svg"} <= {
        f.name for f in tmp_path.glob("out/figures/*")
    }


def test_labels_that_a_target_hands_over_teach_the_model_and_are_never_scored(
    federation, tmp_path, monkeypatch
):
    scenario, taught, given = federation({"a": 0, "b": 0}, rounds=8), lessons._taught, []
    change(tmp_path / "sites/a.npz", x=lambda x: x + 2)  # the classes keep their order

    def watched(fit, inbox, features, sample, spread):
        given.append({*features.rows[sample.index]})
        assert {*features.rows}.isdisjoint(fit.answers.scored)
        return taught(fit, inbox, features, sample, spread)

    monkeypatch.setattr(lessons, "_taught", watched)
    found = compare(scenario, tmp_path / "out", score="brier", target_labels=[10, 30, 41])
    assert [len(rows) for rows in given] == [10, 30] * 2 and given[0] < given[1] == given[3]
    for own in found["methods"].values():
        none, _, many, too_many = (point["mean"] for point in own["label_curve"])
        assert own["mean"] == none > 1.5 * many and too_many is None
    assert "No score for 41 target labels" in " ".join(found["notes"])
    assert "left this score" not in " ".join(found["notes"])
    by_order = compare(scenario, tmp_path / "out", target_labels=[10, 30, 41])
    assert "left this score as it was" in " ".join(by_order["notes"])


def test_an_unseen_target_changes_no_model_and_is_scored_as_predict_would(federation, tmp_path):
    scenario = federation({"a": 0, "b": 1, "c": 3}, method="mdmn")
    keys = {"baseline": "mdmn", "setting": "generalisation"}
    found = compare(scenario, tmp_path / "out", report=True, **keys)
    folder = tmp_path / "out" / found["representative_run"]
    risks = fedmdmn.predict(folder, tmp_path / "sites/a.npz")["p_1"]
    truth = np.load(tmp_path / "sites/a.npz")["y"]
    assert found["methods"]["mdmn"]["mean"] == pytest.approx(roc_auc_score(truth, risks))
    assert "domain_loss" in (folder / "metrics.jsonl").read_text(), "it still matches the sources"

    change(tmp_path / "sites/a.npz", x=np.negative)
    other = compare(scenario, tmp_path / "out", **keys)
    assert other["methods"]["mdmn"]["mean"] != found["methods"]["mdmn"]["mean"]
    assert all(model_of(other, method) == model_of(found, method) for method in found["methods"])


@pytest.mark.usefixtures("no_linear")
def test_mdmn_generalises_from_a_lone_source_as_fedavg_does(federation, tmp_path):
    scenario = federation({"a": 0, "b": 1}, method="mdmn")
    found = compare(scenario, tmp_path / "out", setting="generalization")
    assert found["methods"]["mdmn"]["difference"] == 0


def test_a_callback_hears_each_round_and_cannot_change_the_run(federation, tmp_path):
    scenario, heard = federation({"a": 0, "b": 1}, rounds=3), []

    def on_round(state):
        heard.append((state["round"], state["rounds"], state["loss"], state["traffic"]))
        for tensor in state["model"].values():
            tensor.zero_()

    found, plain = run(scenario, tmp_path / "a", on_round=on_round), run(scenario, tmp_path / "b")
    assert [each[:2] for each in heard] == [(1, 3), (2, 3), (3, 3)]
    assert heard[0][2] > heard[2][2] and heard[2][3] == found["traffic"]
    assert found["targets"] == plain["targets"]
