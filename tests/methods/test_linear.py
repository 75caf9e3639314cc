import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from federations import run, write_sites
from scipy.special import expit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression

from fedmdmn.methods import linear
from fedmdmn.models import store
from fedmdmn.models.borrowing import borrowed, profile
from fedmdmn.training.newton import Free

pytestmark = pytest.mark.usefixtures("brief_survey")
POOLED = {"linear": {"ridge": 0, "site_intercepts": False}}


def patients(rows=150, levels=(0, 0, 0, 0), ages=(55, 60, 65, 60)):
    rng, parts = np.random.default_rng(0), []
    for site, level, age in zip("tabcdefgh", levels, ages, strict=False):
        part = pd.DataFrame(
            {
                "site": site,
                "age": rng.normal(age, 10, rows).round(1),
                "ward": rng.choice(["east", "north", "west"], rows),
            }
        )
        odds = level + 0.08 * (part.age - age) + 0.9 * (part.ward == "west")
        part["died"] = (rng.random(rows) < expit(odds)).astype(int)
        part["stay"] = (7 + 3 * odds + rng.normal(size=rows)).round(2)
        part["kind"] = np.digitize(odds + rng.logistic(size=rows), [-0.5, 1])
        parts.append(part)
    return pd.concat(parts)


def fit(folder, table, label, task="classification", options=POOLED):
    folder.mkdir(exist_ok=True)
    table[["site", "age", "ward", label]].to_csv(folder / "all.csv", index=False)
    data = {"kind": "table", "path": str(folder / "all.csv"), "site": "site", "label": label}
    keys = {"data": data | {"task": task}, "targets": ["t"], "method": "linear"}
    keys["privacy"] = {"min_count": 1}
    result = run(keys | {"options": options, "train": {"validation": 0}}, folder / "run")
    files = ("coefficients.csv", "predictions.csv")
    return result, *(pd.read_csv(folder / "run" / name) for name in files)


@pytest.mark.parametrize(
    ("label", "task", "reference"),
    [("died", "classification", smf.logit), ("stay", "regression", smf.ols)],
)
def test_coefficients_and_intervals_are_those_of_the_pooled_fit(tmp_path, label, task, reference):
    table = patients()
    _, ours, _ = fit(tmp_path, table, label, task)
    against = ours.against.dropna().iloc[0]
    formula = f"{label} ~ age + C(ward, Treatment('{against}'))"
    theirs = reference(formula, table[table.site != "t"]).fit(disp=0)
    names = {"(intercept)": "Intercept", "age": "age"}
    assert len(ours) == 4
    for row in ours.itertuples():
        name = names.get(row.column, f"C(ward, Treatment('{against}'))[T.{row.category}]")
        expected = [theirs.params[name], *theirs.conf_int().loc[name]]
        assert [row.coefficient, row.low, row.high] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_many_classes_get_the_pooled_multinomial_probabilities(tmp_path):
    table = patients()
    _, ours, predicted = fit(tmp_path, table, "kind")
    theirs = smf.mnlogit("kind ~ age + ward", table[table.site != "t"]).fit(disp=0)
    expected = theirs.predict(table[table.site == "t"])
    assert np.allclose(predicted[["p_0", "p_1", "p_2"]], expected, atol=1e-4)
    age, intervals = ours[ours.column == "age"], theirs.conf_int().xs("age", level=1)
    assert np.allclose(age[["low", "high"]], intervals, atol=1e-4)
    assert np.allclose(age.odds_ratio, np.exp(theirs.params.loc["age"]), atol=1e-4)


@pytest.mark.parametrize("wide", [False, True])
def test_a_given_ridge_is_scikit_learns_by_either_route(tmp_path, monkeypatch, wide):
    if wide:
        monkeypatch.setattr(linear, "MOST_COEFFICIENTS", 0)
    data = write_sites(tmp_path / "sites")
    options = {"linear": {"ridge": 5, "site_intercepts": False}}
    keys = {"data": data, "targets": ["t"], "method": "linear", "options": options}
    result = run(keys | {"train": {"validation": 0}}, tmp_path / "run")
    assert ("summed Hessians" in result["sent"]["a"]) != wide
    a, b, t = (np.load(tmp_path / f"sites/{site}.npz") for site in "abt")
    x, y = (np.concatenate([a[name], b[name]]) for name in "xy")
    theirs = LogisticRegression(C=1 / 5, tol=1e-10).fit((x - x.mean(0)) / x.std(0), y)
    expected = theirs.predict_proba((t["x"] - x.mean(0)) / x.std(0))[:, 1]
    assert np.allclose(pd.read_csv(tmp_path / "run/predictions.csv").p_1, expected, atol=2e-3)


def test_both_routes_give_the_same_site_intercepts_at_one_spread(tmp_path, monkeypatch):
    table, options = patients(60, levels=(0, -1, 0.5, 2)), {"linear": {"ridge": 2}}
    monkeypatch.setattr(linear, "Free", lambda *_: Free(ridge=False, offsets=False, noise=False))
    _, exact, _ = fit(tmp_path / "hessians", table, "died", options=options)
    monkeypatch.setattr(linear, "MOST_COEFFICIENTS", 0)
    result, wide, _ = fit(tmp_path / "gradients", table, "died", options=options)
    assert result["linear"]["intercept_spread"] == 0.5
    assert np.allclose(wide.coefficient, exact.coefficient, atol=0.02)


def test_a_target_borrows_the_intercept_of_sources_like_it(tmp_path):
    # Sites with older patients have fewer deaths, though age raises the risk within each site.
    table = patients(250, levels=[-1.5, *[-1.5, 1] * 4], ages=[75, *[75, 45] * 4])
    truth = table[table.site == "t"].died.mean()
    _, own, predicted = fit(tmp_path / "own", table, "died", options={})
    _, pooled, _ = fit(tmp_path / "pooled", table, "died")
    assert predicted.p_1.mean() == pytest.approx(truth, abs=0.07)
    age = own[own.column == "age"].iloc[0]
    assert age.low < 0.08 < age.high
    assert pooled[pooled.column == "age"].high.item() < 0


def test_nothing_is_borrowed_where_like_sources_have_unlike_intercepts():
    profiles = torch.tensor([[0.0], [0.01], [1], [1.01], [2], [2.01], [3], [3.01]]).double()
    variances, own = torch.full((8, 1), 0.01).double(), profiles[:1]
    alike, unlike = (
        borrowed(profiles, torch.tensor(offsets).double()[:, None], variances, 1.0, own).item()
        for offsets in ([1, 1, 0.4, 0.4, -0.4, -0.4, -1, -1], [1, -1] * 4)
    )
    assert alike > 0.7 and abs(unlike) < 0.1


def test_classes_that_a_column_separates_are_warned_of_without_a_ridge(tmp_path):
    table = patients(40).assign(died=lambda t: (t.age > 60).astype(int))
    result, _, _ = fit(tmp_path, table, "died")
    assert "not-settled" in [warning["kind"] for warning in result["warnings"]]


def test_a_column_that_never_varies_at_the_sources_has_no_coefficient(tmp_path):
    table = patients()
    table["age"] = table.age.where(table.site == "t", 60.5)
    _, ours, _ = fit(tmp_path, table, "died", options={})
    blank = ours[ours.coefficient.isna()]
    assert list(blank.column) == ["age"] and blank.low.isna().all()


def test_site_intercepts_are_those_of_a_mixed_model(tmp_path):
    table = patients(12, levels=[0, -0.5, 0.2, 0.6, -0.1, 0.3, 0], ages=[60] * 7)
    result, ours, _ = fit(tmp_path, table, "stay", "regression", {"linear": {"ridge": 0}})
    sources = table[table.site != "t"]
    theirs = smf.mixedlm("stay ~ age + ward", sources, groups="site").fit()
    effects = pd.DataFrame(theirs.random_effects).iloc[0]
    offsets = ours[ours.column == "(site)"].set_index("category").coefficient
    assert np.allclose(offsets[effects.index], effects, atol=5e-3)

    # What a new site borrows from: each source's mean residual, with its sampling variance.
    model, _, card = store.read(tmp_path / "run/model.safetensors")
    unit, kept = card.labels.scale, model.shared
    residuals = (sources.stay - theirs.predict(sources)).groupby(sources.site).mean()
    assert np.allclose(unit * kept["sources.offsets"][:, 0], residuals, atol=5e-3)
    assert np.allclose(unit**2 * kept["sources.variances"], theirs.scale / 12, rtol=0.01)
    spread = unit * result["linear"]["intercept_spread"]
    assert spread**2 == pytest.approx(theirs.cov_re.iloc[0, 0], rel=0.01)


def test_borrowing_averages_gaussian_processes_by_their_evidence():
    profiles, own = np.array([[0.0], [1], [3], [4], [7]]), np.array([[0.5], [6]])
    offsets = np.array([[1, 0.2], [0.8, 0], [-0.1, -1], [-0.5, -0.7], [-1, 1]])
    variances, typical = np.linspace(0.05, 0.3, 5), 9  # the median squared distance
    fits = [
        GaussianProcessRegressor(
            0.64 * (explained + 1e-12) * RBF((reach * typical / 2) ** 0.5),
            alpha=0.64 * (1 - explained) + variances,
            optimizer=None,
        ).fit(profiles, offsets)
        for explained in (0, 0.3, 0.6, 0.9)
        for reach in (0.5, 1, 2)
    ]
    weights = softmax([each.log_marginal_likelihood_value_ for each in fits])
    expected = np.average([each.predict(own) for each in fits], axis=0, weights=weights)
    given = map(torch.tensor, (profiles, offsets, np.c_[variances, variances]))
    assert np.allclose(borrowed(*given, 0.8, torch.tensor(own)), expected, atol=1e-6)


def test_a_long_profile_keeps_its_length():
    assert profile(torch.ones(10_000)).norm() == pytest.approx(100, rel=0.15)
