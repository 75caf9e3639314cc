import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from patsy import dmatrix
from scipy.special import expit

import fedmdmn
from fedmdmn.diagnostics.sample_size import rows_needed

KNOTS = [45, 55, 65, 75]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, rows, folder = np.random.default_rng(0), 1800, tmp_path_factory.mktemp("run")
    table = pd.DataFrame(
        {"site": np.resize([*"abt"], rows), "age": rng.normal(60, 10, rows).round()}
    )
    table["sex"] = rng.choice(["F", "M"], rows)
    odds = ((table.age - 60) / 12) ** 2 + 0.6 * (table.sex == "M") - 1.5
    table["died"] = (rng.random(rows) < expit(odds)) * 1
    data = {"site": "site", "label": "died", "splines": {"age": KNOTS}}
    keys = {"data": data, "targets": ["t"], "method": "linear", "preset": "few-exchanges"}
    keys |= {"options": {"linear": {"ridge": 0, "site_intercepts": False}}, "forecast": False}
    fedmdmn.run(keys, folder, data=table, engine="local")
    return folder, table


def test_a_spline_is_that_of_statsmodels_in_predict_and_in_the_module(run):
    folder, table = run
    x = np.asarray(
        dmatrix("cr(age, knots=[55, 65], lower_bound=45, upper_bound=75) + sex - 1", table)
    )
    source = (table.site != "t").to_numpy()
    risk = sm.GLM(table.died[source], x[source], sm.families.Binomial()).fit().predict(x)
    assert fedmdmn.predict(folder, table).p_1.to_numpy() == pytest.approx(risk, abs=2e-3)
    model = fedmdmn.load(folder)
    found = model.module()(torch.tensor(model.numbers(table)))[:, 1].detach()
    assert found == pytest.approx(risk, abs=2e-3)
    curve = pd.read_csv(folder / "splines.csv").odds_ratio
    assert min(curve[0], curve[40]) > 5 and (folder / "figures" / "spline-1.svg").exists()


def test_a_risk_can_be_worked_out_by_hand_from_the_sheet(run):
    sheet = (
        pd.read_csv(run[0] / "tables" / "equation.csv").set_index(["column", "term"]).coefficient
    )
    cubes = sum(sheet["age", f"max(x - {k}, 0)³"] * max(70 - k, 0) ** 3 for k in KNOTS)
    total = sheet["(intercept)", "1"] + 70 * sheet["age", "x"] + cubes + sheet["sex", "1 if m"]
    found = fedmdmn.predict(run[0], pd.DataFrame({"age": [70], "sex": "M", "Patient ID": "007"}))
    assert found.p_1[0] == pytest.approx(expit(total), abs=1e-4) and found.id[0] == "007"


def test_table_one_is_that_of_the_rows(run):
    found, table = pd.read_csv(run[0] / "tables" / "table-1.csv", index_col=0), run[1]
    assert found["all sites"]["age: mean (SD)"] == f"{table.age.mean():.3g} ({table.age.std():.3g})"
    own, died = table[table.site == "b"], table.died[table.site != "t"]
    assert found["all sites"]["with the event"] == f"{died.sum():,} ({died.mean():.0%})"
    assert found.b["with the event"] == f"{own.died.sum()} ({own.died.mean():.0%})"
    assert found.b["sex: m"].startswith(f"{(own.sex == 'M').sum()} ")


def test_the_sample_size_is_that_of_rileys_example():
    assert rows_needed(24, 0.174, timed=False, explained=0.288) == 662
    assert rows_needed(30, 0.065 * 2.07, timed=True, explained=0.051) == 5143
    assert rows_needed(1, 0.5, timed=False) == 385 > rows_needed(1, 0.5, timed=True)
