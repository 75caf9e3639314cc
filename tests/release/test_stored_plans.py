"""A column that a release read in another way is still read that way for its stored models."""

import pandas as pd
import pyreadstat

from fedmdmn.data import open_reader
from fedmdmn.data.reader import Inputs
from fedmdmn.data.tables import raw_rows


def numbers(path, **categories):
    """With plans as the releases stored them: numbers, but for the columns named."""
    names = list(
        pd.read_parquet(path) if path.suffix == ".parquet" else pyreadstat.read_dta(path)[0]
    )
    plans = {name: {"name": name, "kind": "number"} for name in names}
    for name, words in categories.items():
        plans[name] |= {"kind": "category", "categories": words}
    stored = {"columns": plans, "needs": names, "sites": ["a"], "id": None}
    inputs = Inputs(modality="vector", shape=(1,), preprocessing=stored)
    [(_, rows)] = open_reader({"kind": "table", "label": "y"}).read_new(path, inputs)
    return raw_rows.numbers(rows, inputs).tolist()


def test_a_stata_month_is_its_number_and_codes_that_share_a_label_are_one(tmp_path):
    frame = pd.DataFrame({"month": [726.0, 727.0], "cause": [19, 29], "stage": [1, 2]})
    labels = {"cause": {19: "other", 29: "other"}, "stage": {1: "early"}}
    formats = {"month": "%tm"}
    pyreadstat.write_dta(
        frame, tmp_path / "n.dta", variable_format=formats, variable_value_labels=labels
    )
    found = numbers(tmp_path / "n.dta", cause=["lung", "other"], stage=["1", "2"])
    assert found == [[726, 1, 1], [727, 1, 2]]


def test_a_duration_keeps_its_stored_unit_and_a_number_with_a_unit_its_category(tmp_path):
    stay = pd.to_timedelta([2], unit="h").astype("timedelta64[s]")
    frame = pd.DataFrame({"stay": stay, "age": "84 y", "seen": 20200105, "smoker": "Y"})
    frame.to_parquet(tmp_path / "n.parquet")
    found = numbers(tmp_path / "n.parquet", age=["83 y", "84 y"], smoker=["n", "no", "y", "yes"])
    assert found == [[7200, 1, 20200105, 2]]
