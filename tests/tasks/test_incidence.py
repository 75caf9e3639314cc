import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels.duration.survfunc import CumIncidenceRight

import fedmdmn
from fedmdmn import UserError
from fedmdmn.privacy.counts import Patients
from fedmdmn.tasks.incidence import exposure, outcomes_by

pytestmark = pytest.mark.usefixtures("brief_survey")
HORIZON, QUICK = 730, {"engine": "local", "report": False}


def cohort(sites, rows, seed=0, level=1.0):
    """The event follows a marker and comes late. Death follows age and comes early."""
    rng, rows = np.random.default_rng(seed), rows * len(sites)
    marker, age = rng.normal(size=(2, rows))
    own, other = 0.4 * level * np.exp(0.8 * marker), 0.35 * np.exp(0.9 * age)
    times = [
        rng.uniform(0.2, 3, rows),
        (rng.exponential(1 / own)) ** (1 / 1.5),
        rng.exponential(1 / other) ** (1 / 0.7),
    ]
    grid = (np.arange(400) + 0.5) / 400
    free = np.exp(-own[:, None] * grid**1.5 - other[:, None] * grid**0.7)
    table = pd.DataFrame({"site": np.resize([*sites], rows), "marker": marker, "age": age})
    table["days"], table["status"] = (HORIZON * np.min(times, 0)).round(1), np.argmin(times, 0)
    return table, (free * 1.5 * own[:, None] * grid**0.5).mean(axis=1)


def aalen_johansen(rows):
    curve = CumIncidenceRight(rows.days.to_numpy(), rows.status.to_numpy())
    last = np.searchsorted(curve.times, HORIZON, "right") - 1
    return curve.cinc[0][last], curve.cinc_se[0][last]


def scenario(**data):
    block = {"site": "site", "task": "survival", "time": "days", "label": "status", "event": [1]}
    block |= {"competing": [2], "horizon": HORIZON} | data
    return {"data": block, "targets": ["t"], "method": "linear", "forecast": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table, truth = cohort("abt", 5000)
    keys = scenario() | {"preset": "few-exchanges"}
    result = fedmdmn.validate(keys, tmp_path_factory.mktemp("run"), data=table, engine="local")
    return result, table[table.site == "t"], truth[table.site == "t"]


def test_the_risks_are_the_true_ones_and_match_aalen_johansen_at_every_age(run):
    result, rows, truth = run
    risk = pd.read_csv(f"{result['folder']}/predictions.csv").risk.to_numpy()
    assert np.abs(risk - truth).mean() < 0.01
    for some in (rows.age > 0.7, rows.age < -0.7, rows.marker > 0.7, rows.marker < -0.7):
        assert risk[some].mean() == pytest.approx(aalen_johansen(rows[some])[0], abs=0.03)
    ratio = aalen_johansen(rows)[0] / risk.mean()
    assert result["sites"]["t"]["observed_expected"] == pytest.approx(ratio, rel=1e-4)
    assert result["decision_curve"] and result["outcome"] == "status = 1 by 730 days"
    ratios = pd.read_csv(f"{result['folder']}/coefficients.csv").coefficient
    assert ratios.tolist() == pytest.approx([0, 0.8, 0.9, 0], abs=0.06)


def test_predict_and_onnx_give_the_runs_risks(run, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    folder, rows = run[0]["folder"], run[1][:50]
    risk = pd.read_csv(f"{folder}/predictions.csv").risk[:50].to_numpy()
    assert fedmdmn.predict(folder, rows).risk.to_numpy() == pytest.approx(risk, abs=1e-5)
    session = runtime.InferenceSession(fedmdmn.export(folder, tmp_path / "model.onnx"))
    raw = fedmdmn.load(folder).numbers(rows).astype(np.float32)
    assert session.run(["risk"], {"rows": raw})[0] == pytest.approx(risk, abs=1e-5)


def test_labels_bring_the_risks_to_a_new_sites_level(run, tmp_path):
    rows, truth = cohort("n", 1500, seed=1, level=0.4)
    fedmdmn.adapt(run[0]["folder"], rows, tmp_path, report=False)
    assert fedmdmn.predict(run[0]["folder"], rows).risk.mean() > 1.8 * truth.mean()
    for found in (pd.read_csv(tmp_path / "predictions.csv"), fedmdmn.predict(tmp_path, rows)):
        assert found.risk.mean() == pytest.approx(truth.mean(), abs=0.02)


def test_a_network_gives_risks_with_their_calibration(tmp_path):
    table, truth = cohort("abt", 1000)
    keys = scenario() | {"method": "fedavg", "rounds": 8}
    entry = fedmdmn.run(keys, tmp_path, data=table, **QUICK)["targets"]["t"]
    assert (
        np.abs(pd.read_csv(tmp_path / "predictions.csv").risk - truth[table.site == "t"]).mean()
        < 0.05
    )
    assert entry["observed_expected"] == pytest.approx(1, abs=0.2) and len(entry["calibration"]) > 2


def test_pseudo_observations_give_the_aalen_johansen_estimate_and_its_error():
    rows = cohort("a", 400)[0].assign(days=lambda t: t.days.round(-1))
    found = outcomes_by(np.stack([rows.days, rows.status.replace(2, -1)], axis=1), HORIZON)
    value, error = aalen_johansen(rows)
    assert found.mean() == pytest.approx(value) and found.std() / 20 == pytest.approx(
        error, rel=0.03
    )


def test_the_counts_by_step_are_of_enough_patients():
    for seed in range(10):
        rows = cohort("a", 150, seed)[0]
        y = np.stack([rows.days, rows.status.replace(2, -1)], axis=1)
        events, time = exposure(y, torch.zeros(150, 2), HORIZON, Patients(None, 5))
        block = np.unique(time[0], return_inverse=True)[1]
        for own, cause in zip(events, (1, -1), strict=True):
            counts = np.append(np.bincount(block, own), (y[:, 1] == cause).sum() - own.sum()).round(
                6
            )
            assert counts.sum() > 10 and not ((counts > 0) & (counts < 5)).any()


@pytest.mark.parametrize(
    ("data", "cause"), [({"horizon": 9000}, "Lower it"), ({"competing": [3]}, "data.competing")]
)
def test_a_horizon_past_follow_up_and_a_code_that_no_row_has_are_refused(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause):
        fedmdmn.run(scenario(**data), tmp_path, data=cohort("abt", 100)[0], **QUICK)
