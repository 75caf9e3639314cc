"""Folders that the first release wrote open, resume and report."""

import json
import shutil

import pytest
import torch
from federations import run
from first_release import HALF_FINISHED, HOSPITALS, STORED, weights_in
from safetensors.torch import load_file

import fedmdmn


@pytest.mark.parametrize("method", HALF_FINISHED)
def test_a_half_finished_run_carries_on_to_the_released_model(tmp_path, method):
    name = f"half-finished-{method}"
    out = shutil.copytree(STORED / name, tmp_path / "run")
    (out / "metrics.jsonl").write_text('{"round": 1, "kept": true}\n{"round": 2}\n')
    result = run(HOSPITALS | {"method": method}, out, resume=True)
    released = load_file(STORED / "models.safetensors")[name]
    ours, tolerance = weights_in(out), 2e-4
    if method == "mdmn-plus":  # corrected since: two rounds and the last layer's temperature differ
        ours, released, tolerance = ours[:-10], released[:-10], 0.05
    torch.testing.assert_close(ours, released, atol=tolerance, rtol=0)
    assert "kept" in (out / "metrics.jsonl").read_text(), "it began again"
    assert result["distances"]["h01"]["h02"] > 0


def test_resuming_a_finished_run_returns_it_as_it_is(tmp_path):
    out = shutil.copytree(next(STORED.glob("comparison/runs/mdmn-*")), tmp_path / "run")
    stored = json.loads((out / "result.json").read_bytes())
    assert run(HOSPITALS, out, resume=True) == stored | {"folder": str(out)}


@pytest.mark.parametrize(
    ("kind", "verb", "word"),
    [("comparison", fedmdmn.compare, "fedavg"), ("study", fedmdmn.study, "h03")],
)
def test_a_comparison_or_study_reports_and_carries_on(tmp_path, kind, verb, word):
    out = shutil.copytree(STORED / kind, tmp_path / kind)
    assert word in fedmdmn.report(out).read_text()
    stored = json.loads((out / f"{kind}.json").read_bytes())
    runs = {file: file.read_bytes() for file in out.glob("runs/*/*")}
    again = verb(HOSPITALS | {"method": "mdmn"}, out, seeds=1, engine="local", report=False)
    assert stored.keys() <= again.keys()
    assert runs and all(file.read_bytes() == content for file, content in runs.items())
