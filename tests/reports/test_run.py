import json
import shutil
from xml.etree import ElementTree

import networkx as nx
import pytest
from PIL import Image

import fedmdmn
from fedmdmn import UserError
from fedmdmn.cli.run import show_result
from fedmdmn.reports.pages.run import _next_steps
from fedmdmn.results.run import RunResult
from fedmdmn.results.sites import Target


def page(folder):
    return (folder / "report.html").read_text("utf-8")


def changed(folder, **keys):
    result = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(result | keys))


def test_a_run_writes_its_report_and_figures(trained):
    auc = json.loads((trained / "result.json").read_text())["targets"]["h01"]["auc"]
    assert f"The AUC is {auc:.2f}" in page(trained)
    assert "Calibration at h01: its rows in " in page(trained)
    assert "All of this data is generated" in page(trained)
    assert "No message carried a row" in page(trained)
    assert str(trained.parent) not in page(trained)
    assert "<pre>fedmdmn predict RUN_DIR new.csv</pre>" in page(trained)
    assert {path.stem for path in trained.glob("figures/*.svg")} == {
        "calibration-1",
        *("graph", "weights", "confusion-1", "weights-by-round-1", "trained-weights-1"),
        *("loss", "domain-loss", "validation"),
    }
    with Image.open(trained / "graph.png") as picture:
        assert picture.width > 300


def test_the_saved_results_alone_give_the_same_page(trained, copied):
    (copied / "figures").mkdir()
    shutil.copy(trained / "figures/confusion-1.svg", copied / "figures/confusion-2.svg")
    (copied / "figures/confusion-3.svg").write_text("<svg>mine</svg>")
    assert fedmdmn.report(copied).read_bytes() == (trained / "report.html").read_bytes()
    assert not (copied / "figures/confusion-2.svg").exists()
    assert (copied / "figures/confusion-3.svg").exists()


def test_references_faults_warnings_and_allowances_are_stated(copied):
    warning = {"site": "h02", "kind": "label-conflict", "message": "Look at h02."}
    changed(copied, reference="it peeks", warnings=[warning], label_conflict={"h02": 0.87})
    (copied / "scenario.yaml").write_text(
        "allow: [pooled-rows]\nharm: [{site: h02, kind: label-noise}]"
    )
    (copied / "metrics.jsonl").write_text('{"round": 1, "weights": [1], "loss": {"a": 1}}\n')
    fedmdmn.report(copied)
    text = page(copied)
    for words in ("reference only: it peeks", "at h02 (label-noise)", "Look at h02.", ">0.87<"):
        assert words in text
    assert "allowed whole rows to leave" in text
    assert "No message carried a row" not in text


def test_a_run_that_measured_no_distances_claims_nothing_of_likeness(copied, capsys):
    unmeasured = ("matching_weights", "distances", "distance_errors", "noise_floors")
    changed(
        copied, **{key: {} for key in unmeasured}, sources={"h02": {"n": 9}}, trained_weights={}
    )
    fedmdmn.report(copied)
    show_result(json.loads((copied / "result.json").read_text()) | {"folder": copied})
    for text in (page(copied), capsys.readouterr().out):
        assert "AUC" in text
        assert "told apart" not in text and "likeness to" not in text


def test_names_stay_text_in_the_figures_and_the_graphml(awkward, awkward_names):
    shown = [*awkward_names[:2], "_東京\\x01\\u202e", awkward_names[3]]
    assert list(nx.read_graphml(awkward / "graph.graphml")) == shown
    texts = {
        path.stem: {"".join(e.itertext()) for e in ElementTree.parse(path).findall(".//{*}text")}
        for path in awkward.glob("figures/*.svg")
    }
    for figure in ("graph", "weights", "weights-by-round-1", "validation"):
        assert set(shown[1:]) <= texts[figure]
    assert {"</text>$x$", "--> نعم"} <= texts["confusion-1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Name the folder of a finished run"),
        ('{"format": 1, "si', "not as fedmdmn wrote it"),
        ('{"format": 1}', "version: Field required"),
        ('{"format": 2}', "Upgrade fedmdmn"),
    ],
)
def test_a_folder_without_sound_results_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "result.json").write_text(content)
    with pytest.raises(UserError, match=message):
        fedmdmn.report(tmp_path)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("scored", [0, 5])
def test_without_target_labels_the_suggested_comparison_leaves_each_site_out(scored):
    result = RunResult.model_construct(
        method="mdmn", sources={}, targets={"t": Target(n=5, scored=scored)}
    )
    assert ("--targets all" in repr(list(_next_steps(result)))) == (not scored)
