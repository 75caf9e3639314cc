"""What the second release stored opens whole, and carries on to that release's model."""

import json
import shutil

import pandas as pd
import pytest
from second_release import (
    BATCHES,
    BRIEF,
    FINISHED,
    HALF_FINISHED,
    STORED,
    newcomer,
    patients,
    scenario,
)

import fedmdmn

GIVEN = {"engine": "local", "report": False}


def copied(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


def assert_as_released(found, name):
    """To rounding, which differs between processors. Columns may have been added since."""
    released = pd.read_csv(STORED / name).select_dtypes(float)
    assert released.std().min() > 1e-4
    found = found[released.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, released, atol=2e-4, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_predicts_and_adapts_as_it_did(tmp_path, name):
    assert_as_released(fedmdmn.predict(STORED / name, patients("t")), f"{name}/predictions.csv")
    result = fedmdmn.adapt(STORED / name, newcomer(FINISHED[name]), tmp_path, report=False)
    assert result["targets"]["new"]["labels_used"] == 25
    if not result["targets"]["new"]["trained"]:  # that release only ever recalibrated
        adapted = pd.read_csv(tmp_path / "predictions.csv")
        assert_as_released(adapted, f"expected/adapted-{name}.csv")


def test_an_adapted_run_predicts_as_it_did():
    found = fedmdmn.load(STORED / "adaptation").predict(patients("new"))
    assert_as_released(found, "adaptation/predictions.csv")


@pytest.mark.parametrize("name", [*FINISHED, "adaptation"])
def test_a_run_is_reported_with_its_own_figures(tmp_path, name):
    page = fedmdmn.report(copied(name, tmp_path)).read_text()
    (target,) = json.loads((STORED / name / "result.json").read_bytes())["targets"].values()
    score = {"survival": "c_index", "regression": "mae"}.get(name, "auc")
    assert f"{target.get(score) or target['forecast'][score]['estimate']:.3g}" in page


@pytest.mark.parametrize("name", ["linear", "auto", "mdmn-plus"])
def test_resuming_a_finished_run_returns_it_as_it_is(tmp_path, name):
    out = copied(name, tmp_path)
    stored = json.loads((out / "result.json").read_bytes())
    again = fedmdmn.run(scenario(FINISHED[name]), out, data=patients(), resume=True, **GIVEN)
    assert again == stored | {"folder": str(out)}


@pytest.mark.parametrize("name", HALF_FINISHED)
def test_a_half_finished_run_carries_on_to_the_released_model(tmp_path, name):
    """It is resumed with the user's own keys, and keeps the defaults that it was begun with."""
    out, (keys, unit, count) = copied(f"half-finished-{name}", tmp_path), HALF_FINISHED[name]
    if saved := unit == "round" and count > 1:
        metrics = out / "metrics.jsonl"
        metrics.write_text(metrics.read_text().replace("{", '{"kept": true, ', 1))
    result = fedmdmn.run(scenario(keys), out, data=patients(), resume=True, **GIVEN)
    assert result["method"] == keys.get("method", "mdmn")
    found = pd.read_csv(out / "predictions.csv")
    if unit == "rehearsal":  # it had not yet begun its fit, which so takes every row
        keys = scenario(keys) | {"method": "linear", "privacy": {"min_count": 1}, "forecast": False}
        fedmdmn.run(keys, tmp_path / "new", data=patients(), **GIVEN)
        pd.testing.assert_frame_equal(found, pd.read_csv(tmp_path / "new/predictions.csv"))
    else:
        assert_as_released(found, f"expected/resumed-{name}.csv")
    assert not saved or "kept" in (out / "metrics.jsonl").read_text(), "it began again"


@pytest.mark.parametrize("kind", BATCHES)
def test_a_comparison_or_study_reports_and_carries_on(tmp_path, kind):
    out, (verb, keys) = copied(kind, tmp_path), BATCHES[kind]
    assert "fedavg" in fedmdmn.report(out).read_text()
    stored = json.loads((out / f"{kind}.json").read_bytes())
    runs = {file: file.read_bytes() for file in out.glob("runs/*/*")}
    again = getattr(fedmdmn, verb)(scenario(BRIEF), out, data=patients(), **keys, **GIVEN)
    assert stored.keys() <= again.keys()
    assert runs and all(file.read_bytes() == content for file, content in runs.items())
