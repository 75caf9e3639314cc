"""Whole runs on generated patients: what leaves a site, and what a run's folder holds."""

import json

import numpy as np
import pandas as pd
import pytest
from deployment import deploy
from eavesdropping import listen
from federations import run, scenario, write_sites
from first_release import STORED
from scipy.special import expit

import fedmdmn
from fedmdmn.core.plan import Plan
from fedmdmn.scenario import Scenario, files, validate

pytestmark = pytest.mark.usefixtures("brief_survey")
MARKER = "Zq7marker"
SIZES = {"a": 60, "b": 50, "t": 40}


def visits(sizes=SIZES, each=1):
    rng, people = np.random.default_rng(0), sum(sizes.values())
    table = pd.DataFrame(
        {
            "site": np.repeat(list(sizes), list(sizes.values())),
            "patient": [f"p{n}" for n in range(people)],
            "age": rng.normal(60, 10, people).round(),
            "smoker": rng.integers(2, size=people),
            "ward": rng.choice(["east", "west"], people),
            "note": rng.choice(["feels well", "short of breath"], people),
        }
    )
    table["outcome"] = np.where(rng.random(people) < expit((table.age - 60) / 5), "ill", "well")
    return table.loc[table.index.repeat(each)].reset_index(drop=True).astype(object)


def keys_for(table, folder, data=(), **keys):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "all.csv", index=False)
    roles = {"site": "site", "label": "outcome", "group": "patient"}
    data = {"kind": "table", "path": str(folder / "all.csv"), **roles, **dict(data)}
    return {"data": data, "targets": ["t"], "method": "linear"} | keys


def shared(folder):
    """Every file but a target's own predictions, in lower case."""
    files = [f for f in folder.rglob("*") if f.is_file() and f.name != "predictions.csv"]
    return b"".join(file.read_bytes() for file in files).lower()


@pytest.mark.parametrize("seed", range(8))
def test_a_marker_in_one_patients_cells_is_in_no_message_and_no_shared_file(
    tmp_path, monkeypatch, seed
):
    """Its patient has many rows, is at any site, and has it in any of the columns of words."""
    rng, table, heard = np.random.default_rng(seed), visits(each=6), listen(monkeypatch)
    own = table.patient == rng.choice(table.patient[table.site == "abt"[seed % 3]])
    columns = [c for c in ("patient", "ward", "note", "outcome") if rng.random() < 0.7]
    table.loc[own, columns or ["ward"]] = MARKER
    text = {"kind": "text", "text": "note", "features": 16} if seed % 4 == 3 else {}
    keys = keys_for(table, tmp_path, text, forecast=seed == 0, accept=["odd-class:t"])
    run(keys, tmp_path / "run")
    assert not any(MARKER.lower() in f"{h.answer.text}{h.call.note}".lower() for h in heard)
    assert not any(": row " in each.answer.text for each in heard)
    assert MARKER.lower().encode() not in shared(tmp_path / "run")


def test_with_the_gate_off_the_marker_is_in_both(tmp_path, monkeypatch):
    table, heard = visits(each=6), listen(monkeypatch)
    table.loc[table.patient == "p3", "ward"] = MARKER
    run(keys_for(table, tmp_path, privacy={"min_count": 1}), tmp_path / "run")
    assert any(MARKER.lower() in each.answer.text for each in heard)
    assert MARKER.lower().encode() in shared(tmp_path / "run")


def test_it_is_in_no_report_comparison_or_adaptation_but_its_own_site_is_told(tmp_path, caplog):
    table = visits()
    table.loc[[3, 120], ["ward", "outcome"]] = MARKER
    keys, brief = keys_for(table, tmp_path), {"engine": "local", "report": False}
    fedmdmn.run(keys, tmp_path / "out/run", engine="local")
    assert f'row 5: fewer than 5 patients here have the label "{MARKER}"' in caplog.text
    new = table[table.site == "t"].assign(site="new")
    fedmdmn.adapt(tmp_path / "out/run", new, tmp_path / "out/adapted", report=False)
    fedmdmn.compare(keys, tmp_path / "out/compared", methods=["linear"], seeds=1, **brief)
    everything = shared(tmp_path / "out")
    assert MARKER.lower().encode() not in everything and b": row " not in everything


@pytest.mark.parametrize(
    ("data", "column", "values"),
    [
        ({}, "ward", ["north", "", "west"]),
        ({}, "smoker", [2, 7, ""]),
        ({}, "age", [999, -999, 6100, ""]),
        ({}, "outcome", ["il", "wel"]),
        ({"kind": "text", "text": "note", "features": 16}, "note", ["Smith", "Jones called"]),
    ],
)
def test_the_model_is_the_same_whatever_a_lone_value_was(tmp_path, data, column, values):
    models = set()
    for number, value in enumerate(values):
        table = visits()
        table.loc[table.site == "a", "ward"] = "east"
        table.loc[3, column] = value
        run(keys_for(table, tmp_path, data), tmp_path / str(number))
        models.add((tmp_path / str(number) / "model.safetensors").read_bytes())
    assert len(models) == 1


def test_no_flag_tells_of_one_patients_odd_number(tmp_path, monkeypatch, caplog):
    table, heard, said, site = visits(), listen(monkeypatch), [], "t"
    row = table.index[table.site == site][3]
    for value in ("", 999, 6100, 0, 61.5):
        table.loc[row, "age"] = value
        heard.clear()
        result = run(keys_for(table, tmp_path, forecast=False), tmp_path / f"run{value}")
        summary = next(h.reply for h in heard if h.site == site and "summary" in h.reply)["summary"]
        flags = {k: v for k, v in summary["sums"]["columns"]["age"].items() if type(v) is bool}
        said.append((flags, summary["notices"], result["warnings"]))
    assert said == said[:1] * 5
    assert f'"age" (all.csv: row {row + 2}: 6100)' in caplog.text
    own = [(tmp_path / f"run{value}/predictions.csv").read_text() for value in ("", 999, 6100)]
    assert own == own[:1] * 3


def test_small_sites_sit_out_and_a_small_target_gets_its_predictions(tmp_path, monkeypatch):
    table, heard = visits({"a": 60, "b": 50, "small": 9, "t": 4}, each=3), listen(monkeypatch)
    keys = keys_for(table, tmp_path, method="mdmn", rounds=1)
    result = fedmdmn.run(keys, tmp_path / "run", engine="local")
    assert result["sites"] == ["a", "b"] and result["targets"]["t"]["auc"] is None
    assert {w["site"] for w in result["warnings"] if w["kind"] == "sits-out"} >= {"small", "t"}
    first, last = (each.reply for each in heard if each.site == "t")
    assert first["sits_out"] and not first["summary"]["sums"] and not last
    again = fedmdmn.predict(tmp_path / "run", table[table.site == "t"]).p_ill
    assert np.allclose(pd.read_csv(tmp_path / "run/predictions.csv").p_ill, again, atol=1e-5)


def test_a_small_targets_row_in_another_unit_gets_no_prediction(tmp_path, caplog):
    table = visits({"a": 60, "b": 50, "t": 3})
    table.loc[table.index[table.site == "t"][0], "age"] *= 365
    run(keys_for(table, tmp_path), tmp_path / "run")
    assert pd.read_csv(tmp_path / "run/predictions.csv").p_ill.isna().tolist() == [
        True,
        False,
        False,
    ]
    assert 'in column "age" is far outside' in caplog.text


def test_a_source_whose_few_events_are_blanked_does_not_teach_that_there_are_none(tmp_path):
    table = visits(SIZES | {"c": 200})
    table.loc[table.site == "c", "outcome"] = ["ill"] * 3 + ["well"] * 197
    assert run(keys_for(table, tmp_path), tmp_path / "run")["sites"] == ["a", "b", "t"]


def test_a_new_run_of_a_scenario_that_a_release_stored_has_the_gate():
    stored = files.read(STORED / "half-finished-fada/scenario.yaml")
    assert "privacy" not in stored and validate(Scenario, stored).privacy.min_count == 5


def test_a_targets_own_predictions_use_what_was_blanked_but_its_few_events_are_not_told(tmp_path):
    table = visits()
    table.loc[table.site == "t", ["ward", "outcome"]] = "east", "well"
    table.loc[[120, 121], ["ward", "outcome"]] = "west", "ill"
    result = run(keys_for(table, tmp_path), tmp_path / "run")
    entry = result["targets"]["t"]
    assert result["privacy"] == {"min_count": 5, "epsilon": None, "delta": 1e-5, "masks": False}
    assert entry["auc"] is entry["accuracy"] is entry["events"] is None
    assert not np.any(entry["confusion"]) and not any(entry["trivial"].values())
    again = fedmdmn.predict(tmp_path / "run", table[table.site == "t"]).p_ill
    assert np.allclose(pd.read_csv(tmp_path / "run/predictions.csv").p_ill, again, atol=1e-5)


def test_no_site_is_sent_anothers_scaling_or_intercept_and_each_logs_every_reply(
    tmp_path, monkeypatch
):
    heard = listen(monkeypatch)
    run(keys_for(visits(), tmp_path, {"scaling": "site"}), tmp_path / "run")
    for each in heard:
        assert not any(name.startswith("sources.") for name in each.inbox)
        if each.exchange == "prepare":
            plan = Plan.model_validate_json(each.call.note["arguments"]["plan"])
            assert list(plan.inputs.preprocessing["columns"]["age"]["sites"]) == [each.site]
    logged = map(json.loads, (tmp_path / "run/sent.jsonl").read_text().splitlines())
    sent = [(each.site, each.exchange) for each in heard if each.exchange != "forget"]
    assert sorted((line["site"], line["exchange"]) for line in logged) == sorted(sent)


def test_check_shows_what_a_run_would_send(tmp_path, monkeypatch):
    keys = keys_for(visits(), tmp_path)
    shown, heard = fedmdmn.check(keys, sends=True)["sends"]["a"], listen(monkeypatch)
    run(keys, tmp_path / "run")
    sent = [each for each in heard if each.site == "a" and each.exchange != "forget"]
    assert {line["exchange"] for line in shown} == {each.exchange for each in sent}
    assert shown[0]["reply"] == sent[0].reply


def test_a_real_sites_own_settings_hold_whatever_the_scenario_says(tmp_path):
    table = visits(each=6)
    table.loc[table.patient == "p3", "ward"] = MARKER
    nodes = []
    for site, rows in table.groupby("site"):
        rows.drop(columns="site").to_csv(file := tmp_path / f"{site}.csv", index=False)
        nodes.append({"site": site, "data": str(file), "out": str(tmp_path / site)})
    nodes[0]["group"] = "patient"
    data = {"kind": "table", "label": "outcome", "drop": ["patient"]}
    keys = {"data": data, "sites": list(SIZES), "targets": ["t"], "method": "linear"}
    deploy(tmp_path, keys | {"privacy": {"min_count": 1}}, nodes)
    assert MARKER.lower().encode() not in shared(tmp_path / "run")
    first = json.loads((tmp_path / "a/sent.jsonl").read_text().splitlines()[0])
    assert first["reply"]["least"] == 5 and first["time"]


@pytest.mark.parametrize(
    ("keys", "why"),
    [({"method": "kd3a"}, "site-models"), ({"train": {"batch_size": 2}}, "fewer than 5 rows")],
)
def test_a_real_site_refuses_to_show_its_model_or_to_step_on_a_few_rows(tmp_path, keys, why):
    keys = scenario(write_sites(tmp_path / "sites"), sites=list("abt"), **keys)
    nodes = [
        {"site": s, "data": str(tmp_path / f"sites/{s}.npz"), "out": str(tmp_path)} for s in "abt"
    ]
    with pytest.raises(fedmdmn.UserError, match=why):
        deploy(tmp_path, keys, nodes)
