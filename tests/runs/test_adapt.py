from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinics import clinics, keys_for
from federations import run, scenario, write_sites

import fedmdmn
from fedmdmn import UserError

pytestmark = pytest.mark.usefixtures("brief_survey")
NEW = clinics("n", rows=400, levels={"n": 1.5}, seed=1)


def with_labels(count, table=NEW):
    return table.assign(died=table.died.where(table.index < count, ""))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run whose sources differ in their intercepts, and whose data is gone."""
    folder = tmp_path_factory.mktemp("finished")
    table = clinics("abcdt", rows=120, levels={"a": 1, "b": -1, "c": 0.5, "d": -0.5})
    run(keys_for(table, folder / "all.csv", forecast=True), folder / "run")
    (folder / "all.csv").unlink()
    return folder / "run"


def adapt(finished, rows, out):
    result = fedmdmn.adapt(finished, rows, out, report=False)
    return next(iter(result["targets"].values())), pd.read_csv(out / "predictions.csv")


def test_labels_recalibrate_and_narrow_the_forecast_and_the_run_is_untouched(finished, tmp_path):
    before = {file: file.read_bytes() for file in finished.iterdir()}
    blind, unaided = adapt(finished, NEW.drop(columns="died"), tmp_path / "none")
    seeing, aided = adapt(finished, with_labels(60), tmp_path / "few")
    truth = (NEW.died == "1").mean()
    assert abs(aided.p_1.mean() - truth) < 0.1 < 0.2 < abs(unaided.p_1.mean() - truth)
    for name in ("prevalence", "auc", "observed_expected"):
        wide, narrow = (entry["forecast"][name] for entry in (blind, seeing))
        assert narrow["high"] - narrow["low"] < wide["high"] - wide["low"]
    forecast, right = seeing["forecast"], (aided.prediction.astype(str) == NEW.died).mean()
    assert forecast["prevalence"]["estimate"] == pytest.approx(truth, abs=0.1)
    assert forecast["accuracy"]["low"] < right < forecast["accuracy"]["high"]
    assert (blind["labels_used"], seeing["labels_used"], blind["shifted"]) == (0, 60, [])
    assert np.allclose(fedmdmn.predict(tmp_path / "few", NEW).p_1, aided.p_1, atol=1e-6)
    assert {file: file.read_bytes() for file in finished.iterdir()} == before


def test_a_file_gets_a_report_that_names_a_column_in_another_unit(finished, tmp_path):
    NEW.drop(columns="site").assign(weight=NEW.weight * 2.2).to_csv(
        tmp_path / "<b>.csv", index=False
    )
    accept = ["other-units:weight"]
    result = fedmdmn.adapt(finished, tmp_path / "<b>.csv", tmp_path / "out", accept=accept)
    assert [each["column"] for each in result["targets"]["<b>"]["shifted"]] == ["weight"]
    page = (tmp_path / "out/report.html").read_text()
    assert "At &lt;b&gt;, expect the AUC" in page and "<b>" not in page


def test_what_cannot_be_adapted_is_refused_and_nothing_is_written(finished, tmp_path):
    with pytest.raises(UserError, match="adapt takes one site, and this has a, b"):
        adapt(finished, clinics("ab"), tmp_path / "out")
    with pytest.raises(UserError, match='no column named "age"'):
        adapt(finished, NEW.drop(columns="age"), tmp_path / "out")
    with pytest.raises(UserError, match="not empty"):
        adapt(finished, NEW, finished)
    assert not (tmp_path / "out").exists()
    adapt(finished, NEW[:30], tmp_path / "out")
    with pytest.raises(UserError, match="adapt has finished here"):
        adapt(finished, NEW, tmp_path / "out")
    with pytest.raises(UserError, match="Name the run that it came from"):
        adapt(tmp_path / "out", NEW, tmp_path / "again")


def test_a_new_site_keeps_its_own_scaling_for_any_later_row(tmp_path):
    keys = keys_for(clinics("abt"), tmp_path / "all.csv")
    run(keys | {"data": keys["data"] | {"scaling": "site"}}, tmp_path / "run")
    new = NEW.assign(age=NEW.age + 100).drop(columns=["died", "site"])
    entry, predicted = adapt(tmp_path / "run", new, tmp_path / "out")
    assert predicted.p_1.mean() == pytest.approx(0.5, abs=0.06)
    assert entry["shifted"][0]["difference"] > 5 and entry["shifted"][0]["effect"] < 0.02
    assert "forecast: true" in entry["forecast"]["auc"]["why"]
    assert np.allclose(fedmdmn.load(tmp_path / "out").predict(new[:3]).p_1, predicted.p_1[:3])


def test_a_networks_offset_follows_a_regressions_labels(tmp_path):
    keys = scenario(write_sites(tmp_path / "sites", task="regression"), method="fedavg")
    run(keys, tmp_path / "run")
    x, y = np.load(tmp_path / "sites/t.npz").values()
    _, predicted = adapt(tmp_path / "run", (x, y + 1), tmp_path / "out")
    assert predicted.prediction.mean() == pytest.approx(y.mean() + 1, abs=0.2)


@pytest.mark.parametrize("kind", ["table", "counts", "image", "signal"])
def test_a_run_of_the_first_release_is_recalibrated_with_any_kind_of_labelled_rows(tmp_path, kind):
    stored = Path(__file__).parents[1] / "release/stored/format1" / kind
    rows = next(stored.glob("t.*"))
    entry, predicted = adapt(stored, rows, tmp_path / "out")
    assert entry["labels_used"] == entry["n"] and entry["recalibration"]["slope"] != 1
    again = fedmdmn.predict(tmp_path / "out", rows)
    assert np.allclose(again.filter(like="p_"), predicted.filter(like="p_"), atol=1e-5)


def test_a_few_labels_with_no_event_do_not_forecast_that_there_are_none(finished, tmp_path):
    rare = clinics("n", rows=400, levels={"n": -2.5}, seed=2)
    rare = rare.assign(age=rare.age - 5, died=rare.died.where(rare.index >= 25, "0"))
    entry, predicted = adapt(finished, with_labels(25, rare), tmp_path / "out")
    truth, forecast = (rare.died == "1").mean(), entry["forecast"]
    ratio = forecast["observed_expected"]
    assert 0.1 < ratio["low"] < truth / predicted.p_1.mean() < ratio["high"]
    assert forecast["prevalence"]["low"] < truth < forecast["prevalence"]["high"]


def test_labels_train_new_weights_only_where_the_site_is_really_otherwise(finished, tmp_path):
    other = NEW.assign(height=NEW.age + 110, age=NEW.height - 110)  # so height raises the risk
    entry, predicted = adapt(finished, with_labels(120, other), tmp_path / "other")
    assert entry["trained"] == "last-layer"
    assert np.corrcoef(predicted.p_1, other.height)[0, 1] > 0.6
    assert adapt(finished, with_labels(120), tmp_path / "same")[0]["trained"] is None
