import json

import numpy as np
import pandas as pd
import pytest
from patients import Loaded, assert_same, patients

from fedmdmn.data import open_reader
from fedmdmn.data.reader import MAX_FEATURES, MAX_SITES
from fedmdmn.data.tables import sheet_reader
from fedmdmn.errors import UserError


def folder(tmp_path, change=lambda site, part: part):
    (tmp_path / "sites").mkdir()
    for site, part in patients().groupby("hospital"):
        part = change(site, part.drop(columns="hospital"))
        part.to_csv(tmp_path / "sites" / f"{site}.csv", index=False)
    return tmp_path / "sites"


def test_site_sums_give_the_pooled_scaling_imputation_and_categories(load):
    frame = patients()
    numbers = frame[["age", "dose"]]
    pooled = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    pooled = pooled.join(pd.get_dummies(frame.smoker)).to_numpy(float)
    got = load(frame)
    for site, x in got.x.items():
        np.testing.assert_allclose(x, pooled[frame.hospital == site], atol=1e-6)
    assert got.summaries["bern"].missing == {"dose": 1}
    assert got.notices == set()


def test_site_scaling_standardises_each_site_by_itself(load):
    for x in load(patients(), scaling="site").x.values():
        np.testing.assert_allclose([x[:, 0].mean(), x[:, 0].std()], [0, 1], atol=1e-6)


SAVED = {
    "semicolons and decimal commas": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "byte-order mark": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda f: "Patients, by hospital\n,,,,\n" + f.to_csv(index=False),
    "empty rows": lambda f: f.to_csv(index=False).replace("\n", "\n\n , ,\n"),
    "empty columns": lambda f: f.to_csv(index=False).replace("\n", ",,\n"),
    "question marks": lambda f: f.to_csv(index=False, na_rep="?"),
    "NA": lambda f: f.to_csv(index=False, na_rep="NA"),
    "site spellings": lambda f: f.to_csv(index=False).replace("zurich", "Zurich ", 5),
    "category spellings": lambda f: f.to_csv(index=False).replace("yes", " YES", 9),
    "header spellings": lambda f: f.rename(columns=lambda c: f" {c.upper()} ").to_csv(index=False),
    "column order": lambda f: f.iloc[:, ::-1].to_csv(index=False),
    "header repeated": lambda f: f[:40].to_csv(index=False) + f[40:].to_csv(index=False),
    "Stata's dots": lambda f: f.to_csv(index=False, na_rep=".a"),
    "SPSS's null": lambda f: f.to_csv(index=False, na_rep="#NULL!"),
    "Excel's errors": lambda f: f.to_csv(index=False, na_rep="#DIV/0!"),
    "SQL's null": lambda f: f.to_csv(index=False, na_rep="\\N"),
    "REDCap's codes": lambda f: f.to_csv(index=False, na_rep="NASK"),
    "row index": lambda f: f.to_csv(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, way):
    assert_same(load(SAVED[way](patients())), load(patients()))


def test_parquet_and_xlsx_read_as_csv_does(load, tmp_path):
    patients().astype({"smoker": "category"}).to_parquet(tmp_path / "p.parquet")
    patients().to_excel(tmp_path / "p.xlsx", index=False, startrow=2, startcol=1)
    for name in ("p.parquet", "p.xlsx"):
        assert_same(Loaded(tmp_path / name), load(patients()))


def test_a_workbook_of_several_sheets_needs_one_named(load, tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as book:
        patients(9).to_excel(book, sheet_name="pilot", index=False)
        patients().to_excel(book, sheet_name="Main", index=False)
    with pytest.raises(UserError, match=r"several sheets \(pilot, Main\)"):
        Loaded(tmp_path / "p.xlsx")
    assert_same(Loaded(tmp_path / "p.xlsx", sheet="main"), load(patients()))


def test_a_sheet_of_notes_is_passed_over(load, tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as book:
        pd.DataFrame({"column": ["hospital", "outcome"]}).to_excel(book, sheet_name="Read me")
        patients().to_excel(book, sheet_name="Main", index=False)
    assert_same(Loaded(tmp_path / "p.xlsx"), load(patients()))


def test_a_site_of_one_row_is_read_and_queried(load):
    got = load(patients().to_csv(index=False) + "berm,40,1,no,ill")
    assert got.x["berm"].shape == (1, 4)
    assert got.notices == {("small-site", "berm")}


def test_a_file_a_site_reads_as_one_file_whatever_its_column_order(load, tmp_path):
    path = folder(tmp_path, lambda site, part: part.iloc[:, ::-1] if site == "bern" else part)
    assert_same(Loaded(path), load(patients()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.drop(columns="age"), 'bern.csv: no column named "age", unlike basel'),
        (lambda part: part.drop(columns="outcome"), 'bern.csv: no column named "outcome"'),
        (lambda part: part.assign(age="old"), 'bern.csv: row 2: column "age" holds a category'),
        (lambda part: part[:0], "bern.csv: there is a header but no rows"),
    ],
)
def test_a_site_that_does_not_fit_is_named(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Loaded(folder(tmp_path, lambda site, part: change(part) if site == "bern" else part))


def test_none_is_a_category_among_words_and_missing_among_numbers(tmp_path):
    def change(site, part):
        return part.assign(dose="none", smoker="none") if site == "bern" else part

    x = Loaded(folder(tmp_path, change)).x["bern"]
    assert (x[:, 1:] == [0, 0, 1, 0]).all()


def test_a_target_file_needs_no_label_column(tmp_path):
    path = folder(tmp_path, lambda site, part: part.iloc[:, :-1] if site == "zurich" else part)
    assert Loaded(path).rows["zurich"].labels is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bern,old,1,no,ill", 'row 6: "old" in column "age" is not a number'),
        ("bern,40,-inf,no,ill", 'row 6: "-inf" in column "dose" is infinite'),
        ("bern,40,1e999,no,ill", 'row 6: "1e999" in column "dose" is infinite'),
        ("bern,40,1,5,no,ill", "row 6: 6 cells, but the header has 5"),
        ("Total: 90", "row 6: 1 cells, but the header has 5"),
        (",40,1,no,ill", 'row 6: column "hospital" is empty'),
        ('bern,40,1,no,"ill', "row 6: a quotation mark is not closed"),
        ('bern,4,1,"n\no",ill\nbern,x,1,no,ill', r'row 7 \(line 8\): "x"'),
    ],
)
def test_a_bad_row_is_named_as_an_editor_numbers_it(load, line, message):
    lines = ["Title", "", *patients().to_csv(index=False).splitlines()]
    with pytest.raises(UserError, match=f"p.csv: {message}"):
        load("\n".join([*lines[:5], line, *lines[5:]]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": "outcom"}, r'no column named "outcom" \(data.label\). Did you mean "outcome"'),
        ({"site": None}, "data.site: name the column"),
        ({"id": "mrn"}, r'no column named "mrn" \(data.id\)'),
        ({"drop": "smokr"}, 'data.drop: no column named "smokr"'),
        ({"drop": ["age", "dose", "smoker"]}, "no column is left"),
        ({"id": "Outcome"}, "both the label and the id"),
        ({"encoding": "klingon"}, "data.encoding: no encoding"),
        ({"task": "regression"}, 'row [24]: "(ill|well)" in column "outcome" is not a number'),
    ],
)
def test_a_wrong_key_is_named(load, keys, message):
    with pytest.raises(UserError, match=message):
        load(patients(), **keys)


def test_duplicate_headers_are_refused(load):
    with pytest.raises(UserError, match='row 1: columns 2 and 3 are both named "Age"'):
        load(patients().rename(columns={"dose": "Age"}))


def test_numbers_among_a_commoner_word_do_not_become_categories(load):
    with pytest.raises(UserError, match='"unknown" in column "dose" is not a number'):
        load(patients().assign(dose=["unknown"] * 60 + list(range(30))))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = tmp_path / "p.csv"
    patients().replace("bern", "genève").to_csv(path, index=False, encoding=encoding)
    with pytest.raises(UserError, match=r"set data\.encoding"):
        Loaded(path)
    assert "genève" in Loaded(path, encoding=encoding).rows


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet", "p.xls"])
def test_a_broken_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("hospital,outcome")
    with pytest.raises(UserError, match=f"{name}: not a"):
        Loaded(tmp_path / name)


def values(tmp_path, cells, separator="|", **keys):
    path = tmp_path / "v.csv"
    path.write_text("\n".join(["s|y|v", *(f"a|b|{c}" for c in cells)]).replace("|", separator))
    reader = open_reader({"kind": "table", "path": path, "site": "s", "label": "y", **keys})
    return reader.read("a").x.columns["v"].values.tolist()


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "2.5"], {}, [1234, 2.5]),
        (["1.234", "1.234,5"], {}, [1234, 1234.5]),
        (["1.234", "7"], {}, [1.234, 7]),
        (["1,234", "7"], {"decimal": "."}, [1234, 7]),
        (["1,234", "7"], {"decimal": ","}, [1.234, 7]),
        (["1 234,5", "1'000", "\u22123", "+4", "1E3"], {}, [1234.5, 1000, -3, 4, 1000]),
        (["$1,200.50", "-$3", "12 %"], {}, [1200.5, -3, 12]),
        (["1970-01-03", "1970/1/3", "1970-01-03T12:00:00Z"], {}, [2, 2, 2.5]),
        (["01/02/1970", "13/01/1970"], {}, [31, 12]),
        (["01/02/1970", "01/13/1970", "1/1/1970 6:00 PM"], {}, [1, 12, 0.75]),
        (["01.02.1970", "3 Jan 1970", "January 4, 1970"], {}, [31, 2, 3]),
    ],
)
def test_numbers_and_dates_are_read_as_written(tmp_path, cells, keys, expected):
    assert values(tmp_path, cells, **keys) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["7", "1,234"], "|", 'row 3: "1,234" in column "v" could be a decimal or thousands'),
        (["7", "1.234"], ";", 'row 3: "1.234" in column "v" could be a decimal or thousands'),
        (["01/02/2024"], ",", "could have the day or the month first"),
        (["13/02/54"], ",", "has no century"),
        (["2024-01-01", "2024-02-30"], ",", 'row 3: "2024-02-30" in column "v" is not a date'),
    ],
)
def test_an_ambiguous_value_is_refused(tmp_path, cells, separator, message):
    with pytest.raises(UserError, match=message):
        values(tmp_path, cells, separator)


def test_one_and_one_point_zero_are_one_class(load):
    got = load(patients().assign(outcome=np.resize(["1", "1.0", "0.0", "?", "10"], 90)))
    assert set(got.rows["bern"].labels) == {"1", "0", "10", ""}


def test_listed_numbers_become_categories(load):
    got = load(patients().assign(age=np.resize(["1", "1.0", "2", "3+"], 90)), categories="AGE")
    assert got.inputs.preprocessing["columns"]["age"]["categories"] == ["1", "2", "3+"]


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("PatientID", [f"{i:05}" for i in range(90)]),
        ("n", [str(i) for i in range(90)]),
        ("n", [str(i // 3) for i in range(90)]),
        ("ref", [f"X-{i}" for i in range(90)]),
    ],
)
def test_an_identifier_names_the_rows_and_is_no_input(load, name, ids):
    got = load(patients().assign(**{name: ids}))
    assert got.notices == {("identifier", name)}
    assert got.rows["bern"].ids.tolist() == ids[::3]
    assert_same(got, load(patients()))


def test_a_summary_holds_no_rare_value_and_does_not_grow_with_the_rows(load):
    sizes = []
    for rows in (900, 9000):
        frame = patients(rows).assign(
            note=[f"secret note {i}" for i in range(rows)],
            patient_id=[f"secret{i // 30}" for i in range(rows)],
        )
        frame.loc[0, "smoker"] = "secret"
        got = load(frame)
        sent = json.dumps(got.summaries["bern"].sums)
        assert "secret" not in sent
        assert {column for _, column in got.notices} == {"note", "patient_id"}
        sizes.append(len(sent))
    assert sizes[1] < 1.1 * sizes[0]


def test_a_column_that_gives_the_label_away_at_the_sources_is_reported(load):
    frame = patients(300)
    ill, noise = frame.outcome == "ill", np.random.default_rng(1).random(300)
    frame = frame.assign(
        recoded=ill.map({True: "t", False: "f"}),
        threshold=ill + noise,
        filled=np.where(ill, noise, np.nan),
        useful=ill + 2 * noise,
        at_target=np.where(frame.hospital == "zurich", ill, noise),
    )
    assert load(frame).notices == {("label-leak", c) for c in ("recoded", "threshold", "filled")}
    frame = patients(300).assign(outcome=noise, rescaled=3 * noise)
    assert load(frame, task="regression").notices == {("label-leak", "rescaled")}


def test_a_site_with_its_own_coding_is_reported(load):
    frame = patients()
    frame.loc[frame.hospital == "zurich", "smoker"] = ["ja", "nein"] * 15
    for sites in (frame, frame[frame.hospital != "bern"]):
        assert load(sites).notices == {("categories", "smoker")}


def test_a_target_that_spells_one_category_its_own_way_is_reported(load):
    frame = patients()
    frame.loc[(frame.hospital == "zurich") & (frame.smoker == "no"), "smoker"] = "nein"
    assert load(frame).notices == {("categories", "smoker")}


def test_another_unit_or_a_code_for_missing_at_one_site_is_reported(load):
    frame = patients()
    at_bern = frame.hospital == "bern"
    for kind, dose in (
        ("other-units", frame.dose.mask(at_bern, frame.dose * 1000)),
        ("missing-code", frame.dose.mask(frame.index == 0, -999)),
    ):
        assert load(frame.assign(dose=dose)).notices == {(kind, "dose")}
    assert load(frame.assign(dose=np.where(at_bern, frame.age, 0.1))).notices == set()


def test_new_rows_get_the_stored_preprocessing(load, tmp_path):
    frame = patients().assign(ref=[f"X{i}" for i in range(90)])
    got = load(frame)
    (tmp_path / "p.csv").unlink()
    new = frame.loc[[0, 3], ["ref", "smoker", "dose", "age"]].assign(extra="x")
    new.loc[3, "smoker"] = "cigars"
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    reader = open_reader(got.reader.spec.model_dump())
    [(site, rows)] = reader.read_new(tmp_path / "new.csv", got.inputs)
    expected = got.x["bern"][:2].copy()
    expected[1, 2:] = 0
    assert (site, rows.ids.tolist(), rows.labels) == (None, ["X0", "X3"], None)
    np.testing.assert_array_equal(reader.transform(site, rows, got.inputs).array, expected)

    new.drop(columns="age").to_csv(tmp_path / "new.csv")
    with pytest.raises(UserError, match='no column named "age", which the run was trained on'):
        reader.read_new(tmp_path / "new.csv", got.inputs)


def test_new_rows_keep_their_sites_and_row_numbers(load, tmp_path):
    got = load(patients())
    patients(6)[:3].assign(hospital=["BERN", "lugano", ""]).to_csv(tmp_path / "n.csv", index=False)
    parts = got.reader.read_new(tmp_path / "n.csv", got.inputs)
    assert {s: r.ids.tolist() for s, r in parts} == {"bern": [2], "lugano": [3], None: [4]}


def test_scale_column_changes_only_the_masked_rows_of_a_copy(load):
    got = load(patients())
    rows, mask = got.rows["bern"], np.arange(30) < 2
    before = rows.x.columns["age"].values.copy()
    for column in ("AGE", None):
        scaled = got.reader.scale_column(rows, column, 10, mask).x.columns["age"].values
        np.testing.assert_array_equal(scaled / before, [10, 10] + [1] * 28)
    for column in ("smoker", "height"):
        with pytest.raises(UserError, match=f'no column of numbers named "{column}"'):
            got.reader.scale_column(rows, column, 10, mask)


def test_one_file_is_parsed_once_for_all_its_sites(load, monkeypatch):
    calls, read = [], sheet_reader.read_sheet
    monkeypatch.setattr(
        sheet_reader, "read_sheet", lambda *a, **k: calls.append(a[1].keeps("age")) or read(*a, **k)
    )
    load(patients())
    assert calls == [False, True]


def test_any_mix_of_odd_cells_gives_finite_inputs_or_a_message(load):
    odd = ["", "?", "-", "1", "1,234", "1.5", "1e40", "nan(1)", "0x1F", "\u0663", "x", "$", "5%"]
    odd += ["0000-00-00", "9999-12-31", "31/02/2020", "3 May 2020 25:00", "2020-01-01 1:00 pm"]
    random, read = np.random.default_rng(0), 0
    for _ in range(80):
        frame = patients(6)
        column = random.choice(["dose", "outcome"], p=[0.8, 0.2])
        frame[column] = random.choice(random.choice(odd, 2), 6)
        try:
            got = load(frame)
        except UserError as error:
            assert str(error).startswith("p.csv: row")
        else:
            assert all(np.isfinite(x).all() for x in got.x.values())
            read += 1
    assert 20 < read < 80


def test_limits_are_enforced(load):
    with pytest.raises(UserError, match="1,001 sites; the limit"):
        load(patients(MAX_SITES + 1).assign(hospital=range(MAX_SITES + 1)))
    with pytest.raises(UserError, match="columns; the limit"):
        load("hospital,outcome" + ",x" * MAX_FEATURES)


def test_only_the_listed_columns_are_read(load):
    frame = patients()
    got = load(frame.assign(junk=["x", *range(89)]), columns=["AGE", "smoker"])
    assert_same(got, load(frame.drop(columns="dose")))
    with pytest.raises(UserError, match=r'data\.columns: no column named "smokr"'):
        load(frame, columns=["age", "smokr"])


@pytest.mark.parametrize("missing", [[-999, "UNK"], {"Dose": -999, "smoker": ["unk"]}])
def test_a_declared_code_is_no_value(load, tmp_path, missing):
    clean = patients()
    clean.loc[:20, "smoker"] = None
    coded = clean.fillna({"dose": -999, "smoker": "Unk"})
    coded.to_parquet(tmp_path / "p.parquet")
    assert_same(Loaded(tmp_path / "p.parquet", missing=missing), load(clean))
    assert_same(load(coded.to_csv(index=False, sep=";", decimal=","), missing=missing), load(clean))


def test_inputs_are_explained_in_the_columns_own_units(load):
    got = load(patients(), scaling="site")
    age, _, *smoker = got.reader.explain(got.inputs, "bern")
    assert [(i.column, i.category) for i in smoker] == [("smoker", "no"), ("smoker", "yes")]
    np.testing.assert_allclose(
        got.x["bern"][:, 0] * age.scale + age.mean, patients().age[::3], 1e-5
    )


def test_selected_rows_keep_their_inputs_labels_and_places(load):
    got, index = load(patients()), np.array([4, 1, 1])
    rows = got.reader.select(got.rows["bern"], index)
    assert (got.reader.transform("bern", rows, got.inputs).array == got.x["bern"][index]).all()
    assert rows.labels.tolist() == got.rows["bern"].labels[index].tolist()
    assert (rows.ids.tolist(), rows.where(0)) == ([14, 5, 5], "p.csv: row 14")
