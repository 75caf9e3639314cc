"""One new row gets the risk that it would have had in the run, however it is written."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from federations import run
from typer.testing import CliRunner

import fedmdmn
from fedmdmn.cli.commands import app

QUICK = {"targets": ["t"], "method": "linear", "forecast": False}
DATA = {"kind": "table", "site": "site", "label": "ill"}


def patients(rows=240):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "site": np.resize(["a", "b", "t"], rows),
            "seen": pd.Timestamp("2021") + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "cost": random.uniform(500, 2500, rows).round(1),
            "age": random.integers(1, 20, rows),
            "smoker": random.choice(["Yes", "No"], rows),
            "ward": random.choice(["007", "012"], rows),
            "town": random.choice(["Gen\u00e8ve", "Z\u00fcrich"], rows),
            "stage": random.choice([1.0, 2.0, 3.0, np.nan], rows),
        }
    )
    first = ["t", pd.Timestamp("2021-04-03"), 1234, 2, "Yes", "007", "Z\u00fcrich", 2]
    frame.iloc[0] = first
    risk = frame.seen.dt.day_of_year / 200 + frame.cost / 1000 + frame.age / 10 + (frame.stage == 2)
    risk += sum(frame.iloc[:, i] == first[i] for i in (4, 5, 6))
    return frame.assign(ill=(risk + random.logistic(size=rows) > risk.mean()).astype(int))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From a German export: semicolons, decimal commas, the day first, and cp1252."""
    folder, frame = tmp_path_factory.mktemp("rows"), patients()
    frame.assign(
        seen=frame.seen.dt.strftime("%d/%m/%Y"),
        cost=[f"{cost:,.1f}".translate(str.maketrans(",.", ".,")) for cost in frame.cost],
        age=[f"{age} y" for age in frame.age],
    ).to_csv(folder / "p.csv", sep=";", index=False, encoding="cp1252")
    keys = {"path": str(folder / "p.csv"), "encoding": "cp1252", "categories": ["ward", "stage"]}
    run(QUICK | {"data": DATA | keys}, folder / "run")
    return folder / "run"


def risks(folder):
    return pd.read_csv(folder / "predictions.csv").p_1.to_numpy()


def one_row(path, separator=";", encoding="cp1252", **cells):
    row = patients()[:1].drop(columns="ill").assign(**{"cost": 1234, "stage": 2} | cells)
    row.to_csv(path, sep=separator, index=False, encoding=encoding)
    return path


@pytest.mark.parametrize(
    "cells",
    [
        {"seen": "03/04/2021"},
        {"seen": "03apr2021"},
        {"seen": 20210403},
        {"cost": "1.234"},
        {"cost": "1.234", "separator": ","},
        {"age": "24 months"},
        {"smoker": "Y"},
        {"smoker": 1},
        {"smoker": True},
        {"ward": 7},
    ],
)
def test_one_row_is_read_as_the_run_read_its_own(trained, tmp_path, cells):
    found = fedmdmn.predict(trained, one_row(tmp_path / "n.csv", **cells))
    assert found.p_1[0] == pytest.approx(risks(trained)[0], abs=1e-6)


def test_a_file_that_shows_its_own_order_of_day_and_month_keeps_it(trained, tmp_path):
    rows = patients()[:1].loc[[0, 0]].assign(seen=["04/03/2021", "04/25/2021"])
    assert fedmdmn.predict(trained, rows).p_1.iloc[0] == pytest.approx(risks(trained)[0], abs=1e-6)


def test_a_flag_overrides_the_runs_encoding(trained, tmp_path):
    path = one_row(tmp_path / "n.csv", encoding="utf-16")
    done = CliRunner().invoke(app, ["predict", str(trained), str(path), "--encoding", "utf-16"])
    assert float(done.stdout.split(",")[-1]) == pytest.approx(risks(trained)[0], abs=1e-6)


def test_predict_takes_the_rows_that_numbers_gives(trained):
    model, rows = fedmdmn.load(trained), patients().query("site == 't'")
    for kind in (np.float64, np.float32):
        found = model.predict(model.numbers(rows).astype(kind))
        assert found.p_1.to_numpy() == pytest.approx(risks(trained), abs=1e-5)


def test_the_onnx_recipe_works_as_it_is_printed(trained, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
    (recipe,) = (b for b in re.findall("```python\n(.*?)```", page, re.S) if "onnxruntime" in b)
    monkeypatch.chdir(tmp_path)
    fedmdmn.export(trained, "model.onnx")
    frame = patients().query("site == 't'")
    for rows in (frame, frame.assign(ward=frame.ward.astype(float), smoker=frame.smoker == "Yes")):
        exec(recipe, found := {"frame": rows})
        assert found["probabilities"][:, 1] == pytest.approx(risks(trained), abs=1e-4)


def test_new_rows_may_have_codes_for_the_runs_value_labels_or_other_labels(tmp_path):
    frame = patients()[["site", "smoker", "age", "ill"]]
    coded = frame.assign(smoker=frame.smoker.map({"No": 1, "Yes": 2}))
    labels = {"smoker": {1: "No", 2: "Yes"}}
    pyreadstat.write_sav(coded, tmp_path / "p.sav", variable_value_labels=labels)
    run(QUICK | {"data": DATA | {"path": str(tmp_path / "p.sav")}}, out := tmp_path / "run")
    labels = {"smoker": {1: "nein", 2: "ja"}}
    pyreadstat.write_dta(coded, tmp_path / "n.dta", variable_value_labels=labels)
    for rows in (frame, coded, coded[coded.smoker == 1], tmp_path / "n.dta"):
        found = fedmdmn.predict(out, rows).query("site == 't'").p_1
        expected = pd.Series(risks(out), frame.index[frame.site == "t"])[found.index]
        assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


def test_each_site_keeps_its_own_order_of_day_and_month(tmp_path):
    (tmp_path / "sites").mkdir()
    for site, part in patients()[["site", "seen", "ill"]].groupby("site"):
        seen = part.seen.dt.strftime("%d/%m/%Y" if site == "a" else "%m/%d/%Y")
        part.assign(seen=seen).iloc[:, 1:].to_csv(tmp_path / "sites" / f"{site}.csv", index=False)
    data = {"kind": "table", "label": "ill", "path": str(tmp_path / "sites")}
    run(QUICK | {"data": data}, out := tmp_path / "run")
    (tmp_path / "t.csv").write_text("seen\n04/03/2021\n")
    assert fedmdmn.predict(out, tmp_path / "t.csv").p_1[0] == pytest.approx(risks(out)[0])
    with pytest.raises(fedmdmn.UserError, match="could have the day or the month first"):
        fedmdmn.predict(out, (tmp_path / "t.csv").rename(tmp_path / "elsewhere.csv"))


def test_the_label_has_one_code_book_too(tmp_path):
    frame = patients(320)[["age", "cost", "ill"]].assign(site=np.resize([*"abct"], 320))
    (tmp_path / "sites").mkdir()
    books = {"a": {1: "Well", 2: "Ill"}, "b": {1: "gesund", 2: "krank"}, "t": {1: "sain"}, "c": {}}
    for site, part in frame.groupby("site"):
        part, path = part.assign(ill=part.ill + 1).iloc[:, :3], tmp_path / "sites" / f"{site}.dta"
        pyreadstat.write_dta(part, path, variable_value_labels={"ill": books[site]})
    data = {"kind": "table", "label": "ill", "path": str(tmp_path / "sites")}
    coded = run(QUICK | {"data": data, "positive": 2}, tmp_path / "coded")["targets"]["t"]
    frame["ill"] = frame.ill.map({0: "Well", 1: "Ill"})
    keys = {"data": DATA, "positive": "Ill"}
    worded = run(QUICK | keys, tmp_path / "worded", data=frame)["targets"]["t"]
    assert fedmdmn.load(tmp_path / "coded").classes == ["Ill", "Well"]
    keys = {"methods": ["linear"], "seeds": 1, "engine": "local", "report": False}
    compared = fedmdmn.compare(QUICK | {"data": data}, tmp_path / "compared", **keys)
    assert compared["score"] == "auc"  # which leads only where there are two classes
    for score in ("n", "auc", "observed_expected"):
        assert coded[score] == pytest.approx(worded[score], abs=0.01)


def test_a_site_in_another_unit_stops_until_it_is_converted_and_is_converted_once(tmp_path):
    (tmp_path / "sites").mkdir()
    for site, part in patients()[["site", "cost", "ill"]].groupby("site"):
        cost = [f"{n / 100} mmol/L" if site == "t" else f"{n} mg/dL" for n in part.cost]
        part.assign(cost=cost).iloc[:, 1:].to_csv(tmp_path / "sites" / f"{site}.csv", index=False)
    data = {"kind": "table", "label": "ill", "path": str(tmp_path / "sites")}
    with pytest.raises(fedmdmn.UserError, match='"cost" is in mmol/l at t, but in mg/dl at a'):
        fedmdmn.check(QUICK | {"data": data})
    run(QUICK | {"data": data | {"convert": {"t": {"cost": 100}}}}, out := tmp_path / "run")
    model, rows = fedmdmn.load(out), tmp_path / "sites" / "t.csv"
    assert model.numbers(rows)[0] == pytest.approx(1234)
    for given in (rows, model.numbers(rows)):
        assert model.predict(given).p_1.to_numpy() == pytest.approx(risks(out), abs=1e-6)


def test_a_footnote_or_a_bad_cell_costs_its_own_row_alone(trained, tmp_path):
    path = one_row(tmp_path / "n.csv")
    header, row = path.read_text("cp1252").splitlines()
    path.write_text("\n".join([header, row.replace("1234", "?!"), "* see notes", row]), "cp1252")
    with pytest.warns(UserWarning, match="2 of 3 rows have no prediction"):
        found = fedmdmn.predict(trained, path)
    assert [reason[:19] for reason in found.reason] == [
        'n.csv: row 2: "?!" ',
        "n.csv: row 3: 1 cel",
        "",
    ]
    assert found.p_1[2] == pytest.approx(risks(trained)[0], abs=1e-6)


def test_thousands_are_remembered_and_a_comma_that_the_run_never_saw_is_refused(tmp_path):
    frame = patients()[["site", "cost", "ill"]]
    for name, cost in (("grouped", frame.cost.map("{:,}".format)), ("plain", frame.cost)):
        run(QUICK | {"data": DATA}, tmp_path / name, data=frame.assign(cost=cost))
    row = pd.DataFrame({"cost": ["1,234"]})
    assert fedmdmn.load(tmp_path / "grouped").numbers(row) == [[1234]]
    with pytest.raises(fedmdmn.UserError, match="could be a decimal or thousands"):
        fedmdmn.predict(tmp_path / "plain", row)
