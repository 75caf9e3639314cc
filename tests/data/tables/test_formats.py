from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from patients import Loaded, assert_same, patients

from fedmdmn.data.tables.files import read_sheet
from fedmdmn.data.tables.frames import sheet_of_frame
from fedmdmn.data.tables.header import Wanted
from fedmdmn.data.tables.parser import Parser
from fedmdmn.errors import UserError


def parsed(sheet):
    """Each column's numbers or words, with None for no value."""
    columns = {key: Parser(sheet, None).column(key) for key in sheet.cells}
    return {
        key: [
            (column.words[value] if column.kind == "category" else value) if present else None
            for value, present in zip(column.values.tolist(), column.present(), strict=True)
        ]
        for key, column in columns.items()
    }


def workbook(tmp_path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "b.xlsx")
    return parsed(read_sheet(tmp_path / "b.xlsx", Wanted(["site"])))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, "#N/A", "#DIV/0!"], [1.234, None, None]),
        ([1.234, "2,5", " 7 "], [1.234, 2.5, 7]),
        ([True, 0, False], [1, 0, 0]),
        ([date(1970, 1, 3), datetime(1970, 1, 2, 12), "1970-01-05"], [2, 1.5, 4]),
        ([time(6, 30), time(12), None], [6.5, 12, None]),
        ([CellRichText("a", TextBlock(InlineFont(b=True), "b")), "AB", "ab"], ["ab"] * 3),
    ],
)
def test_a_workbook_cell_is_read_as_the_value_that_it_shows(tmp_path, cells, expected):
    assert workbook(tmp_path, [["site", "v"], *(["a", cell] for cell in cells)])["v"] == expected


def test_a_merged_cell_counts_for_each_of_its_rows_and_a_merged_title_for_none(tmp_path):
    rows = [["Patients"], ["site", "v", "w"], ["a", 1, None], [None, 2, 3], ["b", None, 4]]
    got = workbook(tmp_path, rows, ["A1:C1", "A3:A4", "B3:C3", "B4:B5"])
    assert got == {"site": ["a", "a", "b"], "v": [1, 2, 2], "w": [1, 3, 4]}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("=B2*2", 'row 4: column "v" holds a formula whose result was not saved'),
        (date(2024, 5, 1), 'row 4: "2024-05-01" in column "v" is not a number'),
        ("12%", "is text among numbers, where 12% is 0.12"),
    ],
)
def test_a_workbook_cell_that_would_be_misread_is_refused(tmp_path, cell, message):
    with pytest.raises(UserError, match=message):
        workbook(tmp_path, [["site", "v"], ["a", 0.5], ["a", 0.25], ["a", cell]])


@pytest.mark.parametrize("suffix", ["dta", "sav", "zsav", "xpt"])
def test_a_statistical_file_reads_as_its_csv(load, tmp_path, suffix):
    frame, path = patients(), tmp_path / f"p.{suffix}"
    coded = frame.assign(smoker=frame.smoker.map({"no": 1, "yes": 2}))
    labels = {"smoker": {1: "no", 2: "yes"}, "age": {20: "youngest"}}
    if suffix == "dta":
        coded["dose"] = coded.dose.astype(object).fillna("a")
        missing = {"dose": ["a"]}
        pyreadstat.write_dta(coded, path, variable_value_labels=labels, missing_user_values=missing)
    elif suffix == "xpt":
        pyreadstat.write_xport(frame, path)
    else:
        pyreadstat.write_sav(
            coded.fillna({"dose": 98}),
            path,
            compress=suffix == "zsav",
            variable_value_labels=labels,
            missing_ranges={"dose": [{"lo": 97, "hi": 99}]},
        )
    assert_same(Loaded(path), load(frame))


def test_a_code_is_found_behind_its_value_label(tmp_path):
    frame = patients().assign(smoker=np.resize([1, 2, 2, 9], 90))
    labels = {"smoker": {1: "no", 2: "yes", 9: "refused"}}
    pyreadstat.write_dta(frame, tmp_path / "p.dta", variable_value_labels=labels)
    for code in (9, "Refused"):
        plans = Loaded(tmp_path / "p.dta", missing={"smoker": code}).inputs.preprocessing["columns"]
        assert plans["smoker"]["categories"] == ["no", "yes"]


@pytest.mark.parametrize("name", ["p.dta", "p.sav", "p.sas7bdat", "p.xpt", "p.ods"])
def test_a_broken_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("hospital,outcome")
    with pytest.raises(UserError, match=f"{name}: not a readable"):
        Loaded(tmp_path / name)


def test_a_folder_may_mix_formats_and_a_file_that_is_not_read_is_named(load, tmp_path):
    (sites := tmp_path / "sites").mkdir()
    parts = {site: part.drop(columns="hospital") for site, part in patients().groupby("hospital")}
    parts["basel"].to_csv(sites / "basel.csv", index=False)
    parts["bern"].to_stata(sites / "bern.dta", write_index=False)
    parts["zurich"].to_excel(sites / "zurich.xlsx", index=False)
    for name in ("geneva.rds", "README.txt", "basel.rds"):
        (sites / name).touch()
    reader = Loaded(sites)
    assert_same(reader, load(patients()))
    assert reader.notices == {("unread-file", "geneva.rds")}


def test_columns_that_are_not_needed_may_share_a_name(load):
    text = patients().assign(a="x", b="y").to_csv(index=False).replace("a,b\n", "Done?,Done?\n", 1)
    for keys in ({"drop": "Done?"}, {"columns": ["age", "dose", "smoker"]}):
        assert_same(load(text, **keys), load(patients()))


def test_a_data_frame_reads_as_the_csv_that_it_writes(tmp_path):
    frame = pd.DataFrame(
        {
            "site": pd.Categorical(["a", "b", None]),
            "count": pd.array([1, None, 3], "Int64"),
            "mixed": [1.5, "NA", " 2 "],
            "flag": [True, False, None],
            "seen": pd.to_datetime(["1970-01-03", None, "1970-01-05"]),
            7: [0.1, np.nan, 1e-9],
        }
    ).set_index("site")
    frame.to_csv(tmp_path / "f.csv")
    got = parsed(sheet_of_frame("data", frame, Wanted()))
    assert got == parsed(read_sheet(tmp_path / "f.csv", Wanted()))
    assert (got["site"], got["mixed"]) == (["a", "b", None], [1.5, None, 2])
