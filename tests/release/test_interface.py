"""Programs and plug-ins written against the first release keep working."""

import inspect
import json
from importlib import import_module

import pytest
import typer

import fedmdmn
from fedmdmn.cli import app

NAMES = {
    "fedmdmn": "run check predict compare study report init UserError RunError",
    "fedmdmn.apps": "client_app server_app",
    "fedmdmn.cli": "main",
    "fedmdmn.scenario": "Harm ModelSettings Name Scenario ScenarioPath Settings TrainSettings "
    "validate",
    "fedmdmn.data.reader": "MAX_SITES MAX_FEATURES Json Task DataSpec Rows Summary "
    "Inputs SpecT Reader Features Notice Settings",
    "fedmdmn.methods.base": "Carries UPDATE LOSS exchange Part Method stacked weighted_sum Notice",
    "fedmdmn.methods.site": "Site Source label_loss",
}
SHARED = "overrides engine progress report"
ARGUMENTS = {
    "run": ("scenario out", f"resume {SHARED}"),
    "check": ("scenario", "overrides"),
    "predict": ("run data", ""),
    "compare": ("scenario out", f"methods seeds targets score grid select {SHARED}"),
    "study": ("scenario out", f"method seeds score shapley transfer dose nearest {SHARED}"),
    "report": ("folder", ""),
    "init": ("name folder", ""),
}
"""Those taken by position, and those by keyword alone."""
FLAGS = {
    "run": "--out --set --engine --resume",
    "check": "--set",
    "predict": "--out",
    "compare": "--methods --seeds --targets --score --grid --select --out --set --engine",
    "study": "--method --seeds --score --shapley --transfer --dose --nearest --out --set --engine",
    "report": "",
    "init": "",
}


@pytest.mark.parametrize("module", NAMES)
def test_its_names_import(module):
    assert [n for n in NAMES[module].split() if not hasattr(import_module(module), n)] == []


@pytest.mark.parametrize("verb", ARGUMENTS)
def test_a_verb_takes_its_arguments_and_flags(verb):
    placed, keywords = map(str.split, ARGUMENTS[verb])
    signature = inspect.signature(getattr(fedmdmn, verb))
    assert list(signature.parameters)[: len(placed)] == placed
    signature.bind(*placed, **dict.fromkeys(keywords))
    command = typer.main.get_command(app).commands[verb]
    assert set(FLAGS[verb].split()) <= {flag for each in command.params for flag in each.opts}


def test_a_plug_in_method_reader_and_encoder_train_and_predict(tmp_path):
    keys = {
        "data": {"kind": "released_plugin:Blobs"},
        "targets": ["t"],
        "method": "released_plugin:Pull",
        "options": {"pull": {"pull": 0.01}},
        "model": {"encoder": "released_plugin:encoder", "arguments": {"width": 5}},
        "rounds": 5,
    }
    result = fedmdmn.run(keys, tmp_path / "run", engine="local", report=False)
    assert result["targets"]["t"]["accuracy"] > 0.95
    assert result["source_weights"] == {"a": 0.25, "b": 0.25}
    distances = [d for row in result["distances"].values() for d in row.values()]
    assert result["farthest"] == pytest.approx(max(distances), abs=1e-5)
    assert {"site": "t", "kind": "own", "message": "A plug-in's warning."} in result["warnings"]
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert (last["visits"], last["present"]) == (5, 3)
    predicted = fedmdmn.predict(tmp_path / "run", tmp_path)
    assert list(predicted.columns) == ["site", "id", "prediction", "p_0", "p_1", "novelty"]
    assert (predicted["prediction"].astype(int) == predicted["id"] % 2).mean() > 0.95
