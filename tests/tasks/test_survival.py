import json

import numpy as np
import pandas as pd
import pytest
import torch
from federations import run, scenario
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import fedmdmn
from fedmdmn.errors import UserError
from fedmdmn.methods import METHODS, method_class
from fedmdmn.tasks import follow_up
from fedmdmn.tasks.task import Labels, task_of

pytestmark = pytest.mark.usefixtures("brief_survey")
TASK = task_of(Labels(task="survival", shares=(0.4, 0.6)))


def followed(rows, seed=0, pace=1.0):
    """Inputs, and labels with many tied times, whose log hazard is `x[:, 0] - x[:, 1] / 2`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    event, end = rng.exponential(np.exp(x[:, 1] / 2 - x[:, 0])), rng.exponential(2, rows)
    return x, np.c_[(10 * np.minimum(event, end)).round() * pace, event <= end]


def table():
    """Sites whose clocks differ, which only a model stratified by site can bear."""
    parts = []
    for seed, (site, pace) in enumerate({"a": 1, "b": 30, "t": 7}.items()):
        x, y = followed(120, seed, pace)
        columns = {"x0": x[:, 0] + seed / 4, "x1": x[:, 1], "x2": x[:, 2], "days": y[:, 0]}
        parts.append(pd.DataFrame(columns | {"died": y[:, 1].astype(int), "site": site}))
    return pd.concat(parts, ignore_index=True)


def keys_for(frame, folder, data=(), **keys):
    frame.to_csv(folder / "all.csv", index=False)
    block = {"kind": "table", "path": str(folder / "all.csv"), "site": "site", "label": "died"}
    return scenario(block | {"task": "survival", "time": "days"} | dict(data), **keys)


def test_the_likelihood_and_its_hessian_equal_statsmodels():
    (x, y), w = followed(150), np.array([0.7, -0.2, 0.1])
    model = PHReg(y[:, 0], x, y[:, 1], ties="efron")
    x, outputs, y = torch.tensor(x), torch.tensor(x @ w)[:, None], torch.tensor(y).float()
    assert float(TASK.misfit(outputs, y, 1.0)) == pytest.approx(-model.loglike(w))
    assert TASK.curvature(x, outputs, y)[0, :, 0].numpy() == pytest.approx(-model.hessian(w))


def test_a_stack_of_sites_keeps_their_risk_sets_apart():
    y = torch.tensor(np.stack([followed(16, seed)[1] for seed in range(3)])).float()
    y[2, :, 1] = 0
    outputs = (200 * torch.randn(3, 16, 1)).requires_grad_()
    losses = TASK.loss(outputs, y)
    torch.testing.assert_close(losses, torch.stack([*map(TASK.loss, outputs, y)]))
    (gradient,) = torch.autograd.grad(losses.sum(), outputs)
    assert gradient.isfinite().all() and gradient[0].any() and not gradient[2].any()


def test_the_c_index_counts_every_pair_whose_order_is_known():
    x, y = followed(200)
    risk, (time, event) = x[:, 0].round(1), y.T
    known = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    right = (np.sign(risk[:, None] - risk) + 1)[known & (event[:, None] == 1)] / 2
    scores = TASK.score(y, risk, None)
    assert scores["c_index"] == pytest.approx(right.mean())
    assert TASK.measure(y, risk) == pytest.approx({"c_index": right.mean()})
    draws = np.random.default_rng(0).integers(200, size=(400, 200))
    again = [TASK.measure(y[rows], risk[rows])["c_index"] for rows in draws]
    ends = scores["intervals"]["c_index"]
    assert ends == pytest.approx(np.quantile(again, [0.025, 0.975]), abs=0.015)
    repeated = TASK.score(y.repeat(5, axis=0), risk.repeat(5), np.arange(1000) // 5)
    assert repeated["intervals"]["c_index"] == pytest.approx(ends, abs=0.002)


def test_with_no_events_the_c_index_is_not_defined():
    scores = TASK.score(np.c_[np.arange(30.0), np.zeros(30)], np.arange(30.0), None)
    assert (scores["c_index"], scores["events"]) == (None, 0)
    assert scores["undefined"] == {"c_index": "no scored row has the event."}


def test_curves_are_kaplan_and_meiers_at_a_few_round_times():
    x, y = followed(900)
    curves = TASK.score(y, x[:, 0], None)["curves"]
    assert [curve["rows"] for curve in curves] == [300] * 3
    assert [point["time"] for point in curves[0]["at"]] == list(range(2, 21, 2))
    for curve, rows in zip(curves, np.split(x[:, 0].argsort(), 3), strict=True):
        fit = SurvfuncRight(*y[rows].T)
        for point in curve["at"]:
            at = np.searchsorted(fit.surv_times, point["time"], "right") - 1
            assert point["survival"] == pytest.approx(fit.surv_prob[at], abs=1e-4)
            assert np.ptp(point["interval"]) == pytest.approx(3.92 * fit.surv_prob_se[at], rel=0.2)
            assert point["at_risk"] == (y[rows, 0] >= point["time"]).sum()
            assert point["at_risk"] >= follow_up.FEWEST_AT_RISK


def test_imagined_labels_follow_the_hazards():
    outputs = torch.randn(3000, 1, dtype=torch.float64, generator=torch.manual_seed(0))
    y = TASK.imagine(outputs, 2.0, np.random.default_rng(0))
    assert y[:, 1].mean() == pytest.approx(0.6)
    misfits = [TASK.misfit(outputs, torch.tensor(y), spread) for spread in (1.6, 2.0, 2.5)]
    assert np.argmin(misfits) == 1


def test_linear_is_pooled_cox_regression_stratified_by_site(tmp_path):
    frame = table()
    keys = {"method": "linear", "options": {"linear": {"ridge": 0}}, "train": {"validation": 0}}
    result = fedmdmn.run(keys_for(frame, tmp_path, **keys), tmp_path / "run", engine="local")
    own, x = frame[frame.site != "t"], ["x0", "x1", "x2"]
    fit = PHReg(own.days, own[x], own.died, strata=own.site.to_numpy(), ties="efron").fit()
    found = pd.read_csv(tmp_path / "run/coefficients.csv")
    assert found["hazard_ratio"].to_numpy() == pytest.approx(np.exp(fit.params), rel=1e-3)
    new = frame.drop(columns=["days", "died"])
    new.to_csv(tmp_path / "new.csv", index=False)
    predicted = fedmdmn.predict(tmp_path / "run", tmp_path / "new.csv")["prediction"]
    assert np.ptp(predicted - new[x] @ fit.params) < 0.01
    page = (tmp_path / "run/report.html").read_text()
    assert f"The C-index is {result['targets']['t']['c_index']:.2f} (95% interval" in page
    assert f"Survival at t, in {len(result['targets']['t']['curves'])} groups" in page


def test_auto_forecasts_the_c_index_and_labels_narrow_it(tmp_path):
    frame = table()
    frame.loc[frame.index[::2].intersection(range(240)), "site"] += "2"
    keys = {"method": "auto", "options": {"auto": {"candidates": ["linear", "fedavg"]}}}
    result = run(keys_for(frame, tmp_path, rounds=1, **keys), tmp_path / "run")
    assert result["chosen"]["method"] == "linear"
    own = result["targets"]["t"]
    wide = own["forecast"]["c_index"]
    assert 0.5 < wide["low"] < own["c_index"] < wide["high"]
    rows = frame[frame.site == "t"]
    adapted = fedmdmn.adapt(tmp_path / "run", rows, tmp_path / "adapted", report=False)
    narrow = adapted["targets"]["t"]["forecast"]["c_index"]
    assert narrow["low"] < own["c_index"] < narrow["high"]
    assert 0.02 < narrow["high"] - narrow["low"] < wide["high"] - wide["low"]
    before, after = (fedmdmn.predict(tmp_path / name, rows) for name in ("run", "adapted"))
    assert after.prediction.corr(before.prediction) == pytest.approx(1)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("auto", "linear")])
def test_a_method_learns_survival_or_says_that_it_cannot(tmp_path, method):
    allow = list(method_class(method).needs)
    keys = keys_for(table(), tmp_path, method=method, rounds=4, allow=allow)
    keys["train"] = {"local_steps": 5, "batch_size": 64, "learning_rate": 0.2}
    if method_class(method).can_do("survival"):
        assert run(keys, tmp_path / "run")["targets"]["t"]["intervals"]["c_index"][0] > 0.5
    else:
        with pytest.raises(UserError, match=f"method: {method} .* Use mdmn or linear for survival"):
            fedmdmn.check(keys)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("days", "-3", '"-3" in column "days" is a negative time'),
        ("days", "", 'the cell in column "days" gives no time'),
        ("days", "2020-01-31", "is not a number"),
        ("died", "2", '"2" in column "died" is neither 0 nor 1'),
    ],
)
def test_a_bad_cell_stops_a_source_and_is_named_at_a_target(tmp_path, column, value, words):
    frame = table().astype({"days": int}).astype(str)
    frame.loc[250, column] = value
    found = fedmdmn.check(keys_for(frame, tmp_path))
    assert found["sites"]["t"]["labelled"] == 119
    assert any("row 252: " in w["message"] and words in w["message"] for w in found["warnings"])
    with pytest.raises(UserError, match=f"row 252: .*{words}"):
        fedmdmn.check(keys_for(frame, tmp_path, targets=["a"]))


@pytest.mark.parametrize(
    ("names", "event"), [(("no", "Yes"), ()), ((1, 2), 2), (("alive", "Dead"), ["dead", "lost"])]
)
def test_the_event_can_be_written_in_other_ways(tmp_path, names, event):
    frame, scores = table(), []
    for folder, data in (("plain", {}), ("other", {"event": event})):
        result = run(keys_for(frame, tmp_path, data, method="linear"), tmp_path / folder)
        scores.append(json.dumps(result["targets"]))
        frame["died"] = frame["died"].map(dict(enumerate(names)))
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"time": None}, "survival needs two columns"),
        ({"time": "weeks"}, r'no column named "weeks" \(data.time\)'),
        ({"task": "regression"}, "time is for survival"),
        ({"event": "dead"}, "no source row has the event"),
    ],
)
def test_a_mistake_in_the_keys_is_refused(tmp_path, data, words):
    with pytest.raises(UserError, match=words):
        fedmdmn.check(keys_for(table(), tmp_path, data))


def test_only_a_table_has_times(tmp_path):
    with pytest.raises(UserError, match="survival needs a table"):
        fedmdmn.check(scenario({"kind": "arrays", "path": str(tmp_path), "task": "survival"}))
