import numpy as np
import pandas as pd
import pytest
import torch
from clinics import clinics, keys_for
from eavesdropping import listen
from scipy.special import expit

import fedmdmn
from fedmdmn.core.site import Source
from fedmdmn.privacy.counts import Patients
from fedmdmn.privacy.splits import safely_summed

pytestmark = pytest.mark.usefixtures("brief_survey")
BRIEF = {"auto": {"candidates": ["linear"], "rescale": False}}


def coefficients(table, folder, **keys):
    folder.mkdir(exist_ok=True)
    keys = keys_for(table, folder / "rows.csv", forecast=False, **keys)
    result = fedmdmn.run(keys, folder / "run", engine="local", report=False)
    found = pd.read_csv(folder / "run" / "coefficients.csv").drop_duplicates("column")
    return found.set_index("column").coefficient, result


@pytest.mark.parametrize("most", [700, 1])  # with Hessians, and without
def test_gaps_that_depend_on_another_column_do_not_bias_the_coefficients(
    tmp_path, monkeypatch, most
):
    """With the mean in each gap, age's coefficient is about 0.45 and not 0."""
    monkeypatch.setattr("fedmdmn.methods.linear.MOST_COEFFICIENTS", most)
    rng, rows = np.random.default_rng(0), 12000
    age, noise = rng.normal(size=(2, rows))
    marker, smoker = 0.8 * age + 0.6 * noise, rng.random(rows) < expit(1.5 * age)
    table = pd.DataFrame({"site": rng.choice([*"abt"], rows), "age": age})
    table["died"] = (rng.random(rows) < expit(marker + 0.7 * smoker - 0.5)).astype(int)
    table["marker"] = np.where(rng.random(rows) < expit(age - 0.3), np.nan, marker)
    table["smoker"] = np.where(rng.random(rows) < 0.3, "", np.where(smoker, "smokes", "never"))
    found, _ = coefficients(table, tmp_path)
    assert found[["age", "marker", "smoker"]].tolist() == pytest.approx([0, 1, 0.7], abs=0.13)
    model, new = fedmdmn.load(tmp_path / "run"), table[table.site == "t"]
    risk = model.predict(new).p_1.to_numpy()
    assert risk == pytest.approx(pd.read_csv(tmp_path / "run" / "predictions.csv").p_1, abs=1e-5)
    assert risk == pytest.approx(
        model.module()(torch.tensor(model.numbers(new)))[:, 1].detach(), abs=1e-5
    )


def test_with_hardly_a_complete_row_gaps_are_still_predicted(tmp_path):
    rng, rows = np.random.default_rng(0), 6000
    age = rng.normal(size=rows)
    labs = 0.8 * age + 0.6 * rng.normal(size=(8, rows))
    table = pd.DataFrame({"site": rng.choice([*"abt"], rows), "age": age})
    table["died"] = (rng.random(rows) < expit(labs[0])).astype(int)
    for number, lab in enumerate(labs):
        table[f"lab{number}"] = np.where(rng.random(rows) < 0.6, np.nan, lab)
    found, result = coefficients(table, tmp_path)
    assert found[["age", "lab0"]].tolist() == pytest.approx([0, 1], abs=0.2)
    assert "few-complete-rows" in [each["kind"] for each in result["warnings"]]


def test_a_value_that_equals_the_mean_is_no_gap(tmp_path):
    table = clinics("abt", rows=120)
    table["stage"] = np.tile([1, 2, 3, np.nan], 90)
    table["age"] += 10 * table.stage.fillna(2)
    coefficients(table, tmp_path)
    new = table[:1].assign(age=110).iloc[[0, 0, 0, 0]].assign(stage=[1, 2, 3, np.nan])
    odds = fedmdmn.predict(tmp_path / "run", new).pipe(lambda p: np.log(p.p_1 / p.p_0)).to_numpy()
    assert odds[1] == pytest.approx(odds[[0, 2]].mean(), abs=0.01) != odds[3]


@pytest.mark.parametrize(("method", "most"), [("auto", 700), ("linear", 1)])
def test_linear_fits_every_row_so_that_the_seed_changes_nothing(
    tmp_path, monkeypatch, method, most
):
    monkeypatch.setattr("fedmdmn.methods.linear.MOST_COEFFICIENTS", most)
    monkeypatch.setattr("fedmdmn.training.quasi_newton.RIDGES", (1e-3, 1e-3))
    (one, result), (other, _) = (
        coefficients(clinics("abt"), tmp_path / str(s), seed=s, method=method, options=BRIEF)
        for s in (0, 1)
    )
    assert one.tolist() == pytest.approx(other.tolist(), abs=2e-3 * (most == 1))
    assert result["sources"]["a"]["scored"] == 150


def test_under_auto_all_exact_sums_are_of_the_same_rows_and_no_batch_has_a_validation_row(
    tmp_path, monkeypatch
):
    heard, draw, seen = listen(monkeypatch), Source.draw, []

    def watched(site, size=None):
        rows = draw(site, size)
        seen.append(len(site.validation) > 0 and not np.isin(rows, site.validation).any())
        return rows

    monkeypatch.setattr(Source, "draw", watched)
    monkeypatch.setattr("fedmdmn.training.class_sums.ROWS", 2)  # so a class is large enough to thin
    coefficients(clinics("abt", rows=300), tmp_path, method="auto")
    own = [each.reply for each in heard if each.site == "a"]
    by_class = {float(reply["sizes"].sum()) for reply in own if "sizes" in reply}
    curved = {4 * float(reply["hessian"][0, -1, 0, -1]) for reply in own[:-1] if "hessian" in reply}
    assert by_class == {300} == {max(curved)} and seen and all(seen)


def test_a_site_sums_the_same_complete_rows_whichever_columns_a_fit_has(tmp_path, monkeypatch):
    """One patient lacks only the height, which the fit for "c" leaves out."""
    table, heard = clinics("abc"), listen(monkeypatch)
    table.loc[:29, ["weight", "height"]] = table.loc[30, "height"] = np.nan
    table.loc[table.site == "c", "height"] = np.nan
    keys = keys_for(table, tmp_path / "rows.csv", targets=[])
    fedmdmn.validate(keys, tmp_path / "run", engine="local", report=False)
    sent = [h.reply["products"] for h in heard if h.site == "a" and "products" in h.reply]
    assert {len(each) for each in sent} == {3, 4} and len(
        {each[-1, -1].item() for each in sent}
    ) == 1


def test_neither_the_complete_rows_nor_the_rest_have_a_value_of_a_few():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = np.column_stack([rng.normal(size=300), rng.random((300, 3)) < [0.04, 0.1, 0.5]])
        complete = rng.random(300) < rng.uniform(0.5, 0.99)
        kept = safely_summed(
            complete, np.hstack([x == 0, x == 1]).T, Patients(None, 5), Patients(None, 30)
        )
        assert 100 < kept.sum() <= 270 and not (kept & ~complete).any()
        for side in (kept, ~kept):
            counts = x[side, 1:].sum(axis=0) * (x[:, 1:].sum(axis=0) >= 5)
            assert not ((counts > 0) & (counts < 5)).any()
