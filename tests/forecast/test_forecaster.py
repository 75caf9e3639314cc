import json

import numpy as np
import pytest
from clinics import clinics, keys_for, unlabelled
from deployment import deploy, nodes_of
from federations import Crash, crash_after, outputs, run, scenario, write_sites

import fedmdmn
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.fit import Fit

pytestmark = pytest.mark.usefixtures("brief_survey")


@pytest.fixture
def fits(monkeypatch):
    """The plan of each fit that is made."""
    plans, train = [], Fit.train

    def watched(fit, *arguments):
        plans.append(fit.plan)
        train(fit, *arguments)

    monkeypatch.setattr(Fit, "train", watched)
    return plans


def test_a_target_with_no_labels_gets_a_forecast_that_holds_its_true_scores(tmp_path, fits):
    table = clinics()
    truth = run(keys_for(table, tmp_path / "a.csv"), tmp_path / "labelled")
    assert "forecast" not in truth["targets"]["t"] and "rehearsals" not in truth
    fits.clear()
    result = fedmdmn.run(
        keys_for(unlabelled(table), tmp_path / "b.csv"), tmp_path / "run", engine="local"
    )
    forecast = result["targets"]["t"]["forecast"]
    true = truth["targets"]["t"] | {"prevalence": (table[table.site == "t"].died == "1").mean()}
    assert set(forecast) > {"auc", "accuracy", "brier", "prevalence", "calibration_slope"}
    for name in ("auc", "accuracy", "prevalence"):
        low, high = forecast[name]["low"], forecast[name]["high"]
        assert low < true[name] < high < low + 0.25
    assert sorted(rehearsal["site"] for rehearsal in result["rehearsals"]) == list("abcdef")
    assert ["t" in plan.sites for plan in fits] == [True, False, False, False]
    assert result["targets"]["t"]["shifted"] == []
    page = (tmp_path / "run/report.html").read_text()
    assert page.index("At t, expect the AUC") < page.index("<h2>") and "rehearsals-auc" in page


def test_choice_model_and_forecast_ignore_the_targets_labels(tmp_path):
    table, found = clinics("abct", rows=50), []
    shuffled = table.died.where(table.site != "t", np.random.default_rng(0).permutation(table.died))
    for name, own in enumerate((table, unlabelled(table), table.assign(died=shuffled))):
        options = {"auto": {"candidates": ["linear", "fedavg"], "rescale": False}}
        keys = keys_for(own, tmp_path / f"{name}.csv", method="auto", options=options)
        result = run(keys, tmp_path / str(name))
        kept = [result["chosen"], result["rehearsals"], result["targets"]["t"]["forecast"]]
        found.append((kept, outputs(tmp_path / str(name))))
    assert found[0] == found[1] == found[2]
    assert {rehearsal["lopsided"] for rehearsal in result["rehearsals"]} == {False, True}


@pytest.mark.parametrize(("sites", "count"), [("at", 0), ("abt", 2)])
def test_with_too_few_sources_there_is_no_range_and_a_reason(tmp_path, sites, count):
    keys = keys_for(clinics(sites), tmp_path / "a.csv", forecast=True)
    auc = run(keys, tmp_path / "run")["targets"]["t"]["forecast"]["auc"]
    assert 0.7 < auc["estimate"] < 0.9 and auc["low"] is auc["high"] is None
    assert f"needs 3 rehearsals, and there are {count}" in auc["why"]


@pytest.mark.parametrize(
    ("method", "others"), [("mdmn-plus", []), ("shot", []), ("fact", ["fedavg"])]
)
def test_a_self_trained_model_is_judged_by_an_unadapted_one_trained_once(
    tmp_path, fits, method, others
):
    keys = keys_for(clinics("at"), tmp_path / "a.csv", method=method, forecast=True)
    result = run(keys, tmp_path / "run")
    assert [plan.scenario.method for plan in fits] == [method, *others]
    assert (tmp_path / "run/anchor.safetensors").is_file()
    assert result["targets"]["t"]["forecast"]["accuracy"]["estimate"]


def test_self_training_and_its_rival_pose_one_at_a_time(tmp_path, fits):
    options = {"auto": {"candidates": ["linear", "mdmn-plus"], "rescale": False}}
    options |= {"mdmn-plus": {"guard": False}}
    keys = keys_for(clinics(rows=30), tmp_path / "a.csv", method="auto", options=options)
    quick = {"rounds": 1, "train": {"local_steps": 1}, "preset": "few-exchanges", "forecast": False}
    run(keys | quick, tmp_path / "run")

    def posing(method):
        return {plan.targets for plan in fits if plan.scenario.method == method} - {("t",)}

    assert posing("mdmn-plus") == posing("linear") == {(site,) for site in "abcdef"}


def test_a_source_that_the_others_cannot_do_without_is_passed_over(tmp_path):
    table = clinics("abct", rows=60)
    table.loc[table.site.isin(["b", "c"]), "died"] = "0"
    result = run(keys_for(table, tmp_path / "a.csv", forecast=True), tmp_path / "run")
    assert [rehearsal["site"] for rehearsal in result["rehearsals"]] == ["b", "c"]
    assert "needs two classes" in result["targets"]["t"]["forecast"]["accuracy"]["why"]


def test_resuming_makes_only_the_rehearsals_that_are_left(tmp_path, fits):
    keys = keys_for(unlabelled(clinics("abct", rows=50)), tmp_path / "a.csv")
    whole = run(keys, tmp_path / "whole")

    def crash(made, planned):
        if made == 2:
            raise Crash

    with pytest.raises(Crash):
        run_into(tmp_path / "run", resolve(keys), "local", False, on_rehearsal=crash)
    with pytest.raises(fedmdmn.UserError, match="seed changed"):
        run(keys | {"seed": 1}, tmp_path / "run", resume=True)
    fits.clear()
    resumed = run(keys, tmp_path / "run", resume=True)
    assert len(fits) == 2
    assert (resumed["targets"], resumed["rehearsals"]) == (whole["targets"], whole["rehearsals"])


def test_every_fit_under_way_carries_on_from_its_own_checkpoint(tmp_path, monkeypatch):
    data = write_sites(tmp_path / "sites", dict.fromkeys("abct", 40), target="absent")
    keys, steps, step = scenario(data, method="mdmn", rounds=6), [], Fit.step
    whole = run(keys, tmp_path / "whole")
    crash_after(4, keys, tmp_path / "run")
    monkeypatch.setattr(Fit, "step", lambda fit: steps.append(fit.done) or step(fit))
    resumed = run(keys, tmp_path / "run", resume=True)
    assert len(steps) >= 6 and min(steps) >= 2  # the real fit and three rehearsals
    assert (resumed["targets"], resumed["rehearsals"]) == (whole["targets"], whole["rehearsals"])
    assert outputs(tmp_path / "run") == outputs(tmp_path / "whole")
    assert not (tmp_path / "run/.rehearsals").exists()


def test_a_deployment_chooses_and_forecasts_as_a_simulation_does(tmp_path):
    data = write_sites(tmp_path / "sites", task="regression", target="absent")
    keys = scenario(data, method="auto", options={"auto": {"candidates": ["linear"]}})
    simulated = run(keys, tmp_path / "simulated")
    deploy(tmp_path, keys | {"sites": ["a", "b", "t"]}, nodes_of(tmp_path, "abt", []))
    deployed = json.loads((tmp_path / "run/result.json").read_text())
    assert set(simulated["targets"]["t"]["forecast"]) == {"mae", "rmse"}
    assert all(deployed[key] == simulated[key] for key in ("targets", "chosen", "rehearsals"))


def test_auto_scales_by_site_when_that_is_clearly_better_and_predict_does_too(tmp_path):
    table = clinics("abcdt", rows=100)
    table["age"] += table.site.map(dict(zip("abcdt", (0, 60, 180, 120, 260), strict=True)))
    keys = keys_for(
        table, tmp_path / "a.csv", method="auto", accept=["other-units:age", "out-of-range:age"]
    )
    result = run(keys | {"options": {"auto": {"candidates": ["linear"]}}}, tmp_path / "run")
    assert result["method"] == "auto"
    assert result["chosen"].items() >= {"method": "linear", "scaling": "site"}.items()
    assert "linear did clearly worse" in result["chosen"]["why"]
    again = fedmdmn.predict(tmp_path / "run", tmp_path / "a.csv").query("site == 't'")
    accuracy = (again.prediction.to_numpy() == table.died[table.site == "t"]).mean()
    assert accuracy == pytest.approx(result["targets"]["t"]["accuracy"]) and accuracy > 0.68


def test_shifted_columns_are_in_order_of_effect_not_of_difference(tmp_path):
    table = clinics("abt", rows=300)
    target = table.site == "t"
    table.loc[target, "height"] /= 2.54
    table.loc[target, "weight"] *= 2.2
    table.loc[target & (table.index % 3 > 0), "age"] = np.nan
    keys = keys_for(table, tmp_path / "a.csv", accept=["other-units:height", "other-units:weight"])
    shifted = run(keys, tmp_path / "run")["targets"]["t"]["shifted"]
    weight, age, height = shifted[0], *sorted(shifted[1:], key=lambda each: each["column"])
    assert weight["column"] == "weight" and weight["effect"] > 0.3
    assert height["difference"] < -3 and age["missing"] == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize(
    ("task", "score", "within"), [("classification", "auc", 0.04), ("regression", "mae", 0.1)]
)
def test_a_linear_model_is_not_trusted_for_fitting_the_rows_that_it_was_given(
    tmp_path, task, score, within
):
    rng, data = np.random.default_rng(0), {}
    slopes = rng.normal(size=50) / 7
    for site, rows in {"a": 300, "t": 2000}.items():
        z = (x := rng.normal(size=(rows, 50))) @ slopes + rng.logistic(size=rows)
        data[site] = x, z if task == "regression" else (z > 0).astype(int)
    keys = {"data": {"task": task}, "targets": ["t"], "method": "linear", "forecast": True}
    target = run(keys, tmp_path, data=data)["targets"]["t"]
    assert target["forecast"][score]["estimate"] == pytest.approx(target[score], rel=within)
