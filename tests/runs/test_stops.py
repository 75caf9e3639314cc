"""Dirty data is mended or stops the command; honest data does neither."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from clinics import clinics
from typer.testing import CliRunner

import fedmdmn
from fedmdmn import UserError
from fedmdmn.checks import MENDS, STOPPING, STOPS, WARNINGS
from fedmdmn.cli.commands import app

pytestmark = pytest.mark.usefixtures("brief_survey")
TABLE = clinics("abct", rows=200).assign(died=lambda f: np.where(f.died == "1", "dead", "alive"))
AT = {site: TABLE.site == site for site in "abct"}
DEAD, U = TABLE.died == "dead", np.random.default_rng(1).random(len(TABLE))
AMOUNTS = TABLE.assign(died=TABLE.age / 5 + np.random.default_rng(2).normal(size=len(TABLE)))


def keys(data=None, **more):
    block = {"kind": "table", "site": "site", "label": "died"} | (data or {})
    return {"data": block, "targets": ["t"], "method": "linear", "forecast": False} | more


def check(frame, data=None, **more):
    return fedmdmn.check(keys(data, **more), data=frame)


def run(frame, out, data=None, **more):
    return fedmdmn.run(keys(data, **more), out, data=frame, engine="local", report=False)


def stop(attempt, *given, **more):
    """The message, and the entries that it offers."""
    with pytest.raises(UserError) as caught:
        attempt(*given, **more)
    return str(caught.value), re.findall(r"(?:accept: \[|--accept )([\w:-]+)", str(caught.value))


def kinds(found):
    return {warning["kind"] for warning in found["warnings"]}


def spoilt(column, rows, values, frame=TABLE):
    return frame.assign(**{column: frame[column].mask(rows, values)})


SEX = TABLE.assign(sex=(U < 0.5).astype(int), smokes=np.where(U % 0.1 < 0.05, "never", "often"))
VISITS = TABLE.assign(patient_id=np.arange(len(TABLE)) // 10)
REGRESSION = {"task": "regression"}
DIRT = {
    "label-leak:cause": (TABLE.assign(cause=np.where(DEAD & ~AT["t"], "heart", "")), {}),
    "label-leak:copy": (TABLE.assign(copy=(DEAD ^ (U < 0.02)).astype(int)), {}),
    "label-leak:twice": (AMOUNTS.assign(twice=2 * AMOUNTS.died), REGRESSION),
    "other-units:weight": (spoilt("weight", AT["t"], TABLE.weight * 2.2046), {}),
    "other-units:age": (spoilt("age", AT["b"], TABLE.age * 12), {}),
    "other-units:died": (spoilt("died", AT["b"], AMOUNTS.died * 24, AMOUNTS), REGRESSION),
    "out-of-range:day": (TABLE.assign(day=1000 * (U - 0.5 + 3 * AT["t"])), {}),
    "missing-code:weight": (spoilt("weight", AT["b"] & (U < 0.3), 0), {}),
    "missing-code:age": (spoilt("age", U < 0.15, 99, TABLE.assign(age=TABLE.age.round())), {}),
    "missing-code:height": (spoilt("height", U < 0.15, 0), {}),
    "out-of-range:height": (spoilt("height", AT["b"], TABLE.height + 1000), {}),
    "mixed-values:weight": (spoilt("weight", AT["t"] & (U < 0.4), TABLE.weight / 38.67), {}),
    "mixed-values:died": (
        spoilt("died", AT["b"] & (U < 0.07), AMOUNTS.died * 100, AMOUNTS),
        REGRESSION,
    ),
    "label-leak:icu": (TABLE.assign(icu=(DEAD & ~AT["t"] & (U < 0.5)) * TABLE.weight), {}),
    "other-units:days": (
        TABLE.assign(died=DEAD.astype(int), days=np.where(AT["b"], 24, 1) * (1 + 700 * U).round()),
        {"task": "survival", "time": "days", "horizon": 365},
    ),
    "code-class:died": (TABLE.assign(died=np.where(U < 0.05, 9, DEAD)), {}),
    "categories:sex": (spoilt("sex", AT["t"], SEX.sex + 1, SEX), {}),
    "categories:smokes": (spoilt("smokes", AT["t"], SEX.smokes.str[:3], SEX), {}),
    "one-label:b": (spoilt("died", AT["b"], "alive"), {}),
    "one-label:c": (spoilt("died", AT["c"], 0, AMOUNTS), REGRESSION),
    "target-labels:t": (spoilt("died", AT["t"] & DEAD, "deceased"), {}),
    "swapped-labels:a": (spoilt("died", AT["a"], np.where(DEAD, "alive", "dead")), {}),
    "odd-class:b": (spoilt("died", AT["b"] & DEAD & (U < 0.1), "daed"), {}),
    "odd-class:c": (spoilt("died", AT["c"] & DEAD, "deceased"), {}),
    "repeated-id:patient_id": (VISITS, {}),
    "shared-group:patient": (
        TABLE.assign(patient=np.arange(len(TABLE)) - 300 * (AT["t"] & (U < 0.4))),
        {"group": "patient"},
    ),
    "numeric-classes:died": (TABLE.assign(died=50 + np.arange(len(TABLE)) % 25), {}),
}


def test_a_source_with_too_few_events_to_tell_of_sits_out():
    found = check(spoilt("died", AT["a"] & (TABLE.index > 5), "alive"))
    assert ("a", "sits-out") in [(each["site"], each["kind"]) for each in found["warnings"]]


@pytest.mark.parametrize(("size", "share", "way"), [(150, 0.02, "high"), (60, 0.02, "low")])
def test_sources_that_sit_out_for_a_rare_outcome_stop_the_run(size, share, way):
    """Those left have five events or more, or else none. Balanced classes leave no such bias."""
    table, chance = clinics([*map(str, range(40)), "t"], size), np.random.default_rng(1).random
    table["died"] = np.where(chance(len(table)) < share, "dead", "alive")
    if way == "low":
        table.loc[:5, "died"] = "dead"
    message, entries = stop(check, table)
    assert entries == ["rare-outcome:died"] and f"too {way}" in message
    probable = float(re.findall(r"probably ([\d.]+)%", message)[0]) / 100
    assert probable == pytest.approx((table.died == "dead").mean(), rel=0.3)
    assert "sits-out" in kinds(check(clinics([*map(str, range(40)), "t"], 14)))


def test_a_source_whose_events_are_too_few_adds_no_time_at_risk():
    table = TABLE.assign(days=1 + 99 * U, died=(DEAD & ~(AT["a"] & (TABLE.index > 5))).astype(int))
    found = check(table, {"task": "survival", "time": "days", "horizon": 50})
    assert found["sites"]["a"]["sits_out"]


@pytest.mark.parametrize("entry", DIRT)
def test_dirt_stops_with_the_one_entry_that_lifts_the_stop(entry):
    assert stop(check, *DIRT[entry])[1] == [entry]
    assert check(*DIRT[entry], accept=[entry])["sites"]["a"]["rows"] == 200


@pytest.mark.parametrize(
    "frame",
    [
        TABLE,
        spoilt("age", AT["t"], TABLE.age + 20),
        TABLE.assign(crp=np.exp(np.random.default_rng(3).normal(1.0 * AT["t"], 1.2))),
        TABLE.assign(ward=TABLE.site + np.where(U < 0.5, "1", "2"), beds=900 * AT["t"] + 20),
        TABLE.assign(dose=np.where(U < 0.4, 0, TABLE.weight), change=(3 * U).astype(int) - 1),
        TABLE.assign(marker=DEAD * 6 + np.random.default_rng(4).normal(size=len(TABLE))),
        TABLE.assign(died=np.where((U < 0.04) & ~AT["c"], "dead", "alive"))[~AT["c"] | (U < 0.3)],
        TABLE.assign(died=np.select([U < 0.04, U < 0.5], ["stage II", "stage I"], "stage III")),
    ],
    ids=["clean", "older", "skewed", "own wards", "zeros", "a sharp test", "rare", "stages"],
)
def test_honest_differences_neither_stop_nor_lose_a_value(frame):
    found = check(frame)
    assert not any(site["missing"] for site in found["sites"].values())


def test_all_stops_come_at_once_from_every_command_and_nothing_is_trained(tmp_path):
    frame = DIRT["other-units:weight"][0].assign(cause=DIRT["label-leak:cause"][0].cause)
    frame = spoilt("died", AT["b"], "alive", frame)
    message, entries = stop(check, frame)
    assert entries == ["label-leak:cause", "other-units:weight", "one-label:b"]
    assert stop(run, frame, tmp_path / "run")[0] == message
    for verb in (fedmdmn.compare, fedmdmn.study):
        assert stop(verb, keys(), tmp_path / "many", data=frame, engine="local")[0] == message
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_run_stops_for_a_targets_labels_in_another_unit(tmp_path):
    frame = spoilt("died", AT["t"], AMOUNTS.died * 24, AMOUNTS)
    assert stop(run, frame, tmp_path / "run", REGRESSION)[1] == ["target-labels:t"]
    mend = {"convert": {"t": {"died": 1 / 24}}}
    assert run(frame, tmp_path / "run", REGRESSION | mend)["targets"]["t"]["mae"] < 1


def test_a_quantity_that_the_gate_thins_out_is_not_taken_for_classes():
    days = np.random.default_rng(7).geometric(0.04, len(TABLE))
    assert stop(check, TABLE.assign(died=days))[1][0] == "numeric-classes:died"


def test_rehearsals_do_without_a_column_that_the_target_lacks_and_are_not_stopped(tmp_path):
    marker = np.where(AT["t"], np.nan, 2 * DEAD + np.random.default_rng(8).normal(size=len(TABLE)))
    frame = spoilt("weight", AT["b"], TABLE.weight * 10).assign(marker=marker)
    more = {"forecast": True, "accept": ["other-units:weight"]}
    found = run(frame, tmp_path / "a", **more)["rehearsals"]
    assert len(found) >= 3
    assert found == run(frame, tmp_path / "b", {"drop": ["marker"]}, **more)["rehearsals"]


def test_the_mend_that_a_stop_prints_gives_the_clean_model(tmp_path):
    frame = spoilt("weight", AT["t"], TABLE.weight / 38.67)
    mend = yaml.safe_load(re.search(r"add   (convert: .*)   to", stop(check, frame)[0])[1])
    assert mend == {"convert": {"t": {"weight": 38.67}}}
    run(frame, tmp_path / "mended", mend), run(TABLE, tmp_path / "clean")
    clean = pd.read_csv(tmp_path / "clean/predictions.csv").p_dead
    assert np.allclose(pd.read_csv(tmp_path / "mended/predictions.csv").p_dead, clean, atol=1e-5)
    assert np.allclose(
        fedmdmn.predict(tmp_path / "mended", frame[AT["t"]]).p_dead, clean, atol=1e-5
    )


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"accept": ["units:age"]}, 'no check named "units"'),
        ({"accept": ["label-leak"]}, "names no column or site"),
        ({"data": {"convert": {"z": {"age": 2}}}}, 'data.convert: no site named "z"'),
        ({"data": {"convert": {"t": {"aeg": 2}}}}, 'data.convert: no column named "aeg"'),
        ({"data": {"convert": {"t": {"died": 2}}}}, "holds no quantity"),
    ],
)
def test_a_mistyped_entry_is_refused(more, message):
    assert message in stop(check, TABLE, **more)[0]


def test_a_code_for_no_value_is_read_as_missing_by_the_run_and_by_its_model(tmp_path, caplog):
    gaps = AT["t"] & (U < 0.2)
    frame = spoilt("age", gaps, 999)
    assert kinds(run(frame, tmp_path / "run")) == {"missing-code"}
    assert (
        'Before training (missing-code): A code for no value is read as missing in "age"'
        in caplog.text
    )
    model, own = fedmdmn.load(tmp_path / "run"), pd.read_csv(tmp_path / "run/predictions.csv")
    emptied = model.predict(spoilt("age", gaps, np.nan)[AT["t"]]).p_dead
    assert gaps.any() and np.allclose(own.p_dead, emptied, atol=1e-5)
    raw = torch.tensor(frame.loc[AT["t"], model.columns].values)
    assert np.allclose(model.module()(raw)[:, 1].detach(), emptied, atol=1e-5)
    assert "missing-code" not in kinds(check(frame, accept=["missing-code:age"]))


def test_labels_that_are_none_do_not_train():
    unknown = spoilt("died", U < 0.05, "Unknown")
    assert check(unknown)["classes"] == ["alive", "dead"]
    assert len(check(unknown, accept=["unknown-label:died"])["classes"]) == 3
    assert (
        check(TABLE.assign(died=np.where(DEAD, "missing", "found")))["sites"]["a"]["labelled"]
        == 200
    )
    plain = {"privacy": {"min_count": 1}}
    wild = spoilt("died", TABLE.index == 0, 1450.0, AMOUNTS)
    assert check(wild, REGRESSION, **plain)["sites"]["a"]["labelled"] == 199
    costs = AMOUNTS.assign(died=np.exp(np.random.default_rng(5).normal(7, 1.5, len(TABLE))))
    assert "wild-label" not in kinds(check(costs, REGRESSION, **plain))


def test_a_column_that_the_target_cannot_use_is_left_out():
    later = pd.Timestamp("2020-01-01") + pd.to_timedelta((365 * (U + 3 * AT["t"])).round(), "D")
    found = check(spoilt("height", AT["t"], np.nan).assign(admitted=later, year=later.dt.year))
    assert found["shape"] == [2]
    assert kinds(found) == {"later-dates", "missing-at-target"}


def test_a_patients_visits_stay_together_without_being_asked(tmp_path):
    visits = TABLE.assign(patient_id=[f"P{n}" for n in TABLE.index]).loc[TABLE.index.repeat(2)]
    found, asked = run(visits, tmp_path / "a"), run(visits, tmp_path / "b", {"group": "patient_id"})
    assert found["targets"]["t"]["intervals"] == asked["targets"]["t"]["intervals"]


@pytest.mark.parametrize("kind", ["table", "arrays"])
def test_linear_uses_a_long_tail_on_its_own_scale(tmp_path, kind):
    z = np.random.default_rng(6).normal(size=len(TABLE))
    frame = TABLE[["site", "age"]].assign(crp=np.exp(3 * z), died=z + (TABLE.age - 60) / 10 > 0)
    pairs = {s: (own[["age", "crp"]].values, own.died.values) for s, own in frame.groupby("site")}
    scenario = keys() | ({"data": {}} if kind == "arrays" else {})
    settings = {"data": pairs if kind == "arrays" else frame, "engine": "local", "report": False}
    bent = fedmdmn.run(scenario, tmp_path / "a", **settings)["targets"]["t"]
    accept = {"accept": ["long-tail:crp", "long-tail:x1"]}
    plain = fedmdmn.run(scenario | accept, tmp_path / "b", **settings)["targets"]["t"]
    assert bent["accuracy"] > 0.95 > plain["accuracy"] + 0.05
    risks = fedmdmn.load(tmp_path / "a").module()(torch.tensor(pairs["t"][0]))[:, 1].detach()
    assert np.allclose(risks, pd.read_csv(tmp_path / "a/predictions.csv").iloc[:, 4], atol=1e-4)


def test_batch_norm_stops_at_sites_of_one_class():
    parted = TABLE.assign(site=TABLE.site.where(AT["t"], TABLE.died))
    normed = {"method": "fedavg", "model": {"batch_norm": True}}
    assert stop(check, parted, **normed)[1] == ["batch-norm:died"]
    assert not kinds(check(TABLE, **normed))


def test_planted_harm_is_no_stop():
    harm = [{"site": "b", "kind": "unit-mix-up", "column": "age"}]
    assert check(TABLE, harm=harm)["shape"] == [3]
    assert stop(check, DIRT["other-units:weight"][0], harm=harm)[1] == ["other-units:weight"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run(SEX, folder := tmp_path_factory.mktemp("stops") / "run")
    return folder


NEW = SEX[AT["t"]].drop(columns="site").reset_index(drop=True)


@pytest.mark.parametrize(
    ("entry", "change"),
    [
        ("other-units:weight", {"weight": NEW.weight * 2.2}),
        ("out-of-range:height", {"height": NEW.height - 250}),
        ("empty-column:age", {"age": np.nan}),
        ("categories:sex", {"sex": NEW.sex + 1}),
        ("categories:smokes", {"smokes": NEW.smokes.str[:3]}),
    ],
)
def test_a_column_of_new_rows_stops_predict_and_adapt(finished, tmp_path, entry, change):
    rows = NEW.assign(**change)
    assert stop(fedmdmn.predict, finished, rows)[1] == [entry]
    assert stop(fedmdmn.adapt, finished, rows, tmp_path / "out")[1] == [entry]
    assert fedmdmn.predict(finished, rows, accept=[entry]).p_dead.notna().all()


def test_a_bad_row_is_blank_with_its_reason_and_the_rest_go_on(finished, tmp_path):
    rows = NEW.astype({"age": object})
    rows.loc[:3, "age"] = 640, -5, "refused", None
    rows.loc[4] = None
    rows.loc[4, "died"] = "dead"
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    done = CliRunner().invoke(
        app, ["predict", str(finished), str(file), "--out", f"{tmp_path}/p.csv"]
    )
    assert done.exit_code == 0 and "4 of 200 rows have no prediction" in done.stderr
    fedmdmn.adapt(finished, file, tmp_path / "out", report=False)
    for name in ("out/predictions.csv", "p.csv"):
        found = pd.read_csv(tmp_path / name, keep_default_na=False, na_values=[""])
        assert np.flatnonzero(found.p_dead.isna()).tolist() == [0, 1, 2, 4]
        assert found.reason.notna().equals(found.prediction.isna())
        assert 'row 2: 640 in column "age"' in found.reason[0]
    assert np.allclose(found.p_dead[5:], fedmdmn.predict(finished, NEW).p_dead[5:])
    done = CliRunner().invoke(
        app, ["predict", str(finished), str(file), "--accept", "out-of-range:age"]
    )
    assert "2 of 200 rows" in done.stderr


def test_a_zero_is_impossible_only_if_the_run_had_none(finished, tmp_path):
    run(spoilt("height", SEX.index < 5, 0, SEX), tmp_path / "run", accept=["missing-code:height"])
    row = NEW[:1].assign(height=0)
    assert fedmdmn.predict(tmp_path / "run", row).p_dead.notna().all()
    with pytest.warns(UserWarning, match="1 of 1 rows have no prediction"):
        assert fedmdmn.predict(finished, row).p_dead.isna().all()


def test_any_few_honest_rows_are_predicted(finished):
    model, oldest = fedmdmn.load(finished), NEW.nlargest(8, "age")
    for rows in (oldest, NEW[:1].assign(age=np.nan), NEW[NEW.sex == 1]):
        assert model.predict(rows).p_dead.notna().all()


@pytest.mark.parametrize(
    "labels",
    [
        NEW.died.where(NEW.died == "dead"),
        NEW.died.map({"dead": "alive", "alive": "dead"}),
        NEW.died.replace("dead", "deceased"),
    ],
    ids=["only events", "swapped", "another word"],
)
def test_adapt_stops_for_labels_that_are_no_fair_sample(finished, tmp_path, labels):
    rows = NEW.assign(died=labels)
    assert stop(fedmdmn.adapt, finished, rows, tmp_path / "out")[1] == ["odd-labels:new"]
    assert not (tmp_path / "out").exists()
    fedmdmn.adapt(finished, rows, tmp_path / "out", accept=["odd-labels:new"], report=False)


def test_adapt_passes_over_a_wild_label_and_stops_for_another_unit(tmp_path):
    run(AMOUNTS, tmp_path / "run", REGRESSION)
    rows = AMOUNTS[AT["t"]][:30]
    for name, first in (("wild", 9999), ("clean", np.nan)):
        given = spoilt("died", rows.index == rows.index[0], first, rows)
        fedmdmn.adapt(tmp_path / "run", given, tmp_path / name, report=False)
    wild, clean = ((tmp_path / name / "predictions.csv").read_text() for name in ("wild", "clean"))
    assert wild == clean
    hours = rows.assign(died=24 * rows.died)
    assert stop(fedmdmn.adapt, tmp_path / "run", hours, tmp_path / "out")[1] == ["other-units:died"]


def test_the_docs_list_every_check():
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    sections = dict(part.split("\n", 1) for part in re.split(r"\n#+ ", page)[1:])
    for title, table in (("Stops", {*STOPS, *STOPPING}), ("Mends", MENDS), ("Warnings", WARNINGS)):
        listed = re.findall(r"`([a-z-]+)`", "".join(re.findall(r"(?m)^\|[^|]*", sections[title])))
        assert [kind for kind in table if listed.count(kind) != 1] == []
