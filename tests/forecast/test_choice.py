import numpy as np
import pandas as pd
import pytest
import torch
from clinics import clinics, keys_for
from federations import outputs, run, write_sites
from speakers import accuracy, speakers

import fedmdmn
from fedmdmn.models.blend.own_means import Mixture

pytestmark = pytest.mark.usefixtures("brief_survey")
BRIEF = {"targets": ["t"], "rounds": 2, "model": {"width": 8}, "device": "cpu"}


def members(result):
    return {each["member"] for each in result["blend"]["t"]}


@pytest.fixture(scope="module")
def sites():
    return speakers("abtn", rows=120, seed=5)


def test_classes_apart_get_the_blend_whatever_the_targets_labels(tmp_path, sites):
    x, y = sites["t"]
    found = []
    for name, labels in enumerate((y, None, np.roll(y, 1))):
        data = {"a": sites["a"], "b": sites["b"], "t": (x, labels)}
        result = run(BRIEF, tmp_path / str(name), data=data)
        kept = result["chosen"], result["rehearsals"], result["targets"]["t"]["forecast"]
        found.append((kept, outputs(tmp_path / str(name))))
    assert found[0] == found[1] == found[2]
    assert result["method"] == "auto" and members(result) == {"mdmn", "linear", "own-means"}
    assert {rehearsal["lopsided"] for rehearsal in result["rehearsals"]} == {False, True}
    assert accuracy(pd.read_csv(tmp_path / "1/predictions.csv"), y) > 0.95
    assert "It averages a network (" in fedmdmn.report(tmp_path / "1").read_text()


def test_classes_that_overlap_get_plain_linear(tmp_path):
    keys = keys_for(clinics("abct"), tmp_path / "a.csv")
    result = run(keys | {"method": "auto"}, tmp_path / "auto")
    assert members(result) == {"linear"} and "overlap" in result["chosen"]["why"]
    assert "age" in (tmp_path / "auto/coefficients.csv").read_text()


def test_rehearsals_veto_own_means_that_go_wrong(tmp_path, monkeypatch):
    heads = Mixture.heads
    for factor in ("needed", "believed"):  # the target's own checks are fooled
        monkeypatch.setattr(f"fedmdmn.models.blend.site.{factor}", lambda *_: torch.ones(()))
    monkeypatch.setattr(Mixture, "heads", lambda *given: [9 * t.flip(1) for t in heads(*given)])
    result = run(BRIEF, tmp_path, data=speakers(rows=80, shift=0.2))
    assert members(result) == {"mdmn", "linear"} and result["targets"]["t"]["accuracy"] > 0.8
    assert "blend did clearly worse" in result["chosen"]["why"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_network_is_kept_where_no_line_will_do(tmp_path, task):
    rng, data = np.random.default_rng(0), {}
    for site in "at":
        x = rng.normal(size=(500, 2))
        data[site] = x, (x.prod(axis=1) > 0).astype(int if task == "classification" else float)
    keys = BRIEF | {"data": {"task": task}, "rounds": 30, "model": {"width": 32}}
    result = run(keys, tmp_path, data=data)
    entry = result["targets"]["t"]
    assert "mdmn" in members(result)
    assert entry["accuracy"] > 0.85 if task == "classification" else entry["mae"] < 0.3


def test_adapt_finds_a_new_sites_classes_and_labels_name_them(tmp_path, sites):
    run(BRIEF, tmp_path / "run", data={site: sites[site] for site in "abt"})
    x, y = sites["n"]
    swapped = np.array([1, 0, 2, 3])[y]  # which nothing but labels can tell
    few = [str(label) if row < 12 else "" for row, label in enumerate(swapped)]
    for name, given in (("none", x), ("few", (x, few))):
        result = fedmdmn.adapt(tmp_path / "run", given, tmp_path / name, report=False)
    assert accuracy(fedmdmn.predict(tmp_path / "run", x), y) < 0.85
    assert accuracy(fedmdmn.predict(tmp_path / "none", x), y) > 0.95
    assert accuracy(fedmdmn.predict(tmp_path / "few", x), swapped) > 0.9
    assert result["targets"]["new"]["trained"] == "own-means"


def test_a_target_that_hands_over_labels_is_scored_on_the_others(tmp_path, sites):
    x, y = sites["t"]
    swapped = [
        str(label) if row < 60 else "" for row, label in enumerate(np.array([1, 0, 2, 3])[y])
    ]
    data, found = {"a": sites["a"], "b": sites["b"], "t": (x, swapped)}, {}
    for count in (0, 3):
        options = {"blend": {"network": False, "target_labels": count}}
        keys = BRIEF | {"method": "blend", "options": options}
        found[count] = run(keys, tmp_path / str(count), data=data)["targets"]["t"]
    assert (found[0]["scored"], found[3]["scored"]) == (60, 48) and found[0]["forecast"]
    assert found[0]["accuracy"] < 0.7 < 0.9 < found[3]["accuracy"]


def test_a_target_that_sits_out_still_gets_the_blend(tmp_path, sites):
    x, _ = sites["t"]
    result = run(BRIEF, tmp_path, data={"a": sites["a"], "b": sites["b"], "t": (x[:3], None)})
    assert result["chosen"]["method"] == "blend"
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 3


def test_word_counts_get_linear_unless_a_network_beats_it(tmp_path):
    keys = BRIEF | {"data": write_sites(tmp_path / "sites", modality="counts")}
    assert members(run(keys, tmp_path / "run")) == {"linear"}
