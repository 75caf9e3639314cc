import json

import numpy as np
import pytest
from patients import Loaded, assert_same, patients

from fedmdmn.data.features import Sparse
from fedmdmn.errors import UserError


def at_zurich(frame, column, change):
    own = frame.hospital == "zurich"
    return frame.assign(**{column: frame[column].mask(own, change(frame[column]))})


@pytest.mark.parametrize("code", [-999, -9, -1, 999, 9999, 999.9, -32768])
def test_an_undeclared_code_at_every_site_is_named_with_its_column(load, code):
    frame = patients(300)
    frame["sbp"] = np.random.default_rng(1).normal(140, 20, 300).round()
    frame.loc[frame.index % 5 == 0, "sbp"] = code
    got = load(frame)
    assert got.notices == {("missing-code", "sbp")}
    assert f"({code} at basel" in got.messages["missing-code"]


def test_a_code_close_to_the_true_values_is_named_and_a_true_negative_is_not(load):
    frame, random = patients(600), np.random.default_rng(1)
    gaps = frame.index % 5 == 0
    frame = frame.assign(
        flag=np.where(gaps, -1, random.integers(2, size=600)),
        pulse=np.where(gaps, 99, random.integers(50, 150, 600)),
        change=random.integers(-3, 4, 600),
    )
    assert load(frame).notices == {("missing-code", "flag"), ("missing-code", "pulse")}


@pytest.mark.parametrize("row", [0, 1])  # a source, and the target
def test_one_wild_cell_leaves_the_scale_and_is_not_sent(load, row):
    frame = patients(300).astype({"age": float})
    frame.loc[row, "age"] = np.nan
    clean = load(frame)
    frame.loc[row, "age"] = 123456.5
    got = load(frame)
    assert f"at {frame.hospital[row]}" in got.messages["wild-values"]
    site = frame.hospital[row]
    assert got.x[site][0, 0] == 4
    np.testing.assert_allclose(got.x[site][1:], clean.x[site][1:], atol=1e-6)
    sent = got.summaries[site].sums["columns"]["age"]["moments"]
    assert sent["mean"] == pytest.approx(
        clean.summaries[site].sums["columns"]["age"]["moments"]["mean"]
    )
    assert "123456" not in json.dumps(got.summaries[site].sums)


def test_a_long_tail_does_not_flatten_the_usual_values(load):
    crp = np.random.default_rng(0).lognormal(0, 2.5, 900)
    x = load(patients(900).assign(age=crp)).x["bern"][:, 0]
    plain = np.subtract(*np.quantile(crp, [0.75, 0.25])) / crp.std()
    assert np.subtract(*np.quantile(x, [0.75, 0.25])) > 4 * plain


def test_a_plan_of_the_first_release_is_not_clipped(load):
    got = load(patients().assign(age=[1e4, *range(20, 80), *range(20, 49)]))
    del got.inputs.preprocessing["columns"]["age"]["clip"]
    assert got.reader.transform("bern", got.rows["bern"], got.inputs).array[0, 0] > 100


@pytest.mark.parametrize(
    ("mean", "spread", "change"),
    [
        (1, 0.3, lambda mg: mg * 88.4),
        (240, 50, lambda mg: mg / 38.7),
        (75, 14, lambda kg: kg * 2.2),
        (37, 0.7, lambda celsius: celsius * 1.8 + 32),
    ],
)
def test_another_unit_at_the_target_is_named_even_beside_one_source(load, mean, spread, change):
    frame = patients(300).assign(lab=np.random.default_rng(1).normal(mean, spread, 300))
    for sites in (frame, frame[frame.hospital != "bern"]):
        got = load(at_zurich(sites, "lab", change))
        assert got.notices == {("other-units", "lab")}
        assert "at zurich (typically" in got.messages["other-units"]
    assert load(at_zurich(frame, "lab", lambda lab: lab + spread)).notices == set()


def test_a_site_that_numbers_its_categories_its_own_way_is_named(load):
    frame = patients(300)
    frame["sex"] = (frame.age % 2).astype(int)
    got = load(at_zurich(frame, "sex", lambda sex: sex + 1))
    assert got.notices == {("categories", "sex")}
    assert "1, 2 at zurich" in got.messages["categories"]


def test_what_is_recorded_after_a_rare_outcome_is_a_leak_and_a_strong_sign_is_not(load):
    random = np.random.default_rng(2)
    ill, u = random.random(3000) < 0.06, random.random(3000)
    frame = patients(3000).assign(
        outcome=np.where(ill, "dead", "alive"),
        cause=np.where(ill & (u < 0.4), random.choice(["heart", "lung"], 3000), ""),
        autopsy=np.where(ill & (u > 0.7), "yes", "no"),
        follow_up=np.where(ill, np.nan, u),
        shock=random.random(3000) < np.where(ill, 0.3, 0.01),
    )
    frame["copied"] = np.where(frame.hospital == "bern", ill, u < 0.06)
    leaks = {column for kind, column in load(frame).notices if kind == "label-leak"}
    assert leaks == {"cause", "autopsy", "follow_up", "copied"}


def test_a_wide_file_gets_a_few_warnings_with_the_weightiest_first(load):
    frame, random = patients(300), np.random.default_rng(3)
    rare = {f"lab{i}": np.where(np.arange(300) < 6, random.random(300), np.nan) for i in range(60)}
    notes = {f"note{i}": [f"seen by {n} {i}" for n in range(300)] for i in range(20)}
    got = load(frame.assign(**rare, **notes, mrn=range(300), unused="", result=frame.outcome))
    assert list(got.messages) == [
        *("label-leak", "identifier", "free-text", "empty-column", "sparse-column")
    ]
    assert len(got.notices) == 5


def test_every_column_with_a_word_among_its_numbers_is_named_at_once(load):
    frame = patients().astype({"age": object, "dose": object})
    frame.loc[7, ["age", "dose"]] = "refused"
    with pytest.raises(UserError, match=r'row 9: "refused" in column "age".*too: dose\.'):
        load(frame)


def test_thousands_of_categories_are_held_sparse(load):
    codes = np.random.default_rng(0).permutation(9000) % 600
    got = load(patients(9000).assign(icd=[f"C{n}" for n in codes]), categories="icd")
    features = got.features["bern"]
    assert isinstance(features, Sparse)
    assert features.matrix.nnz <= 4 * 3000
    named = got.reader.explain(got.inputs, "bern")
    row = features.take(np.array([5]))[0].numpy()
    set_in_row = [i.category for i, x in zip(named, row, strict=True) if i.column == "icd" and x]
    assert set_in_row == [f"c{codes[15]}"]


def test_codes_that_differ_by_a_last_zero_are_different_sites_and_classes(load):
    frame = patients().assign(
        hospital=np.resize(["1.1", "1.10", "zurich"], 90), outcome=["250.1", "250.10"] * 45
    )
    got = load(frame)
    assert list(got.rows) == ["1.1", "1.10", "zurich"]
    assert set(got.rows["1.1"].labels) == {"250.1", "250.10"}


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("contact", [str(4_100_000_000 + 7919 * n**2) for n in range(90)], "identifier"),
        ("ward", [f"{n % 30:03}" for n in range(90)], "numeric-codes"),
        ("zip", [str(8000 + 7 * (n % 29)) for n in range(90)], "numeric-codes"),
        ("dx", [*["250.01", "401.9"] * 40, *["V45.81"] * 10], "lettered-codes"),
        ("reason", [*["4", "11"] * 43, *["11A"] * 4], "lettered-codes"),
    ],
)
def test_codes_that_look_like_numbers_are_not_silently_quantities(load, name, cells, kind):
    assert (kind, name) in load(patients().assign(**{name: cells})).notices


def test_yes_and_no_at_one_site_are_one_and_zero_at_another(tmp_path):
    for name, spelt in {"coded": (0, 1), "mixed": (False, True)}.items():
        (tmp_path / name).mkdir()
        for site, part in patients().groupby("hospital"):
            no, yes = spelt if site == "bern" else (0, 1)
            part = part.assign(smoker=part.smoker.map({"no": no, "yes": yes}))
            part.drop(columns="hospital").to_csv(tmp_path / name / f"{site}.csv", index=False)
    assert_same(Loaded(tmp_path / "mixed"), Loaded(tmp_path / "coded"))


def test_a_column_that_the_target_lacks_is_left_out(load):
    got = load(at_zurich(patients(), "dose", lambda dose: np.nan))
    assert "zurich" in got.messages["missing-at-target"]
    assert "dose" not in got.inputs.preprocessing["columns"]
