"""The programs in the releases' docs, word for word. Today's pages may change; these may not."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from second_release import STORED, patients
from warm import Forked, shell

import fedmdmn

PROGRAMS = Path(__file__).parent / "programs"


def result_of(script, folder, out):
    status = Forked(shell, folder, dict(os.environ), (PROGRAMS / script).read_text()).wait()
    assert status == 0, (folder / "log").read_text()
    return json.loads((folder / out / "result.json").read_bytes())


def test_a_method_of_your_own(tmp_path):
    result = result_of("own_method.sh", tmp_path, "median-run")
    assert result["method"] == "median:Median"
    assert result["targets"]["h01"]["accuracy"] > 0.6


def test_an_encoder_of_your_own(tmp_path):
    result_of("own_encoder.sh", tmp_path, "runs/own")
    assert "my_encoder:build" in (tmp_path / "runs/own/scenario.yaml").read_text()


def test_checking_and_running_from_python(tmp_path):
    result = result_of("python.sh", tmp_path, "first")
    assert str(result["matching_weights"]["h01"]) in (tmp_path / "log").read_text()


def test_a_frame_to_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = patients().drop(columns=["days", "score"]).replace({"site": {"t": "zurich"}})
    names = {"frame": frame.rename(columns={"site": "hospital", "ill": "outcome"})}
    exec((PROGRAMS / "frame.txt").read_text(), names)
    assert names["result"]["targets"]["zurich"]["auc"] > 0.7
    assert names["model"].classes[1] == "1"


def test_a_stored_run_is_exported_and_used_without_fedmdmn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fedmdmn.export(shutil.copytree(STORED / "auto", "run"), "model.onnx")
    names = {"frame": patients("t")}
    exec((PROGRAMS / "onnx.txt").read_text(), names)
    released = pd.read_csv(STORED / "auto/predictions.csv")[["p_0", "p_1"]]
    np.testing.assert_allclose(names["probabilities"], released, atol=1e-4)
