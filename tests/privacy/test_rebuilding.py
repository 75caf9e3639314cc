"""A curious coordinator tries to rebuild planted patients from all that it received.

Groups of one to five are planted twice: as the only holders of a category at a large site, and as
a site of their own. A site of ten is the smallest source that takes part. All are generated.
"""

import numpy as np
import pandas as pd
import pytest
import rebuilding
from clinics import keys_for
from eavesdropping import listen
from federations import run
from rebuilding import COLUMNS
from scipy.special import expit

from fedmdmn.methods import METHODS, method_class
from fedmdmn.training.likelihood import GRAIN

pytestmark = pytest.mark.usefixtures("brief_survey")
SIZES = range(1, 6)
OFF = {"min_count": 1}


def patients():
    rng, parts = np.random.default_rng(0), []
    sizes = {"big": 80, "other": 80, "t": 30} | {f"alone{size}": size for size in (*SIZES, 10)}
    for site, rows in sizes.items():
        part = pd.DataFrame(rng.normal(size=(rows, len(COLUMNS))), columns=COLUMNS)
        ill = rng.random(rows) < expit(part.x0 + part.x1 - part.x2)
        parts.append(
            part.assign(site=site, ward="usual", ill=ill if rows > 10 else np.arange(rows) < 5)
        )
    parts[0].loc[:14, "ward"] = [f"rare{size}" for size in SIZES for _ in range(size)]
    parts[1].loc[:29, "ward"] = [f"rare{size}" for size in SIZES] * 6  # so the model has each
    return pd.concat(parts, ignore_index=True)


def rebuilt(tmp_path, monkeypatch, method, privacy, **keys):
    """The planted groups of which some patient is rebuilt to within 0.01 in every column."""
    table, heard = patients(), listen(monkeypatch)
    table.to_csv(tmp_path / "all.csv", index=False)
    data = {"kind": "table", "path": str(tmp_path / "all.csv"), "site": "site", "label": "ill"}
    keys |= {"method": method, "rounds": 2, "privacy": privacy, "train": {"validation": 0}}
    run({"data": data, "targets": ["t"], **keys}, tmp_path / "run")
    fits, found = rebuilding.Fits(heard), set()
    for name in ("alone10", *(f"{kind}{size}" for kind in ("rare", "alone") for size in SIZES)):
        site = "big" if name.startswith("rare") else name
        group = table[(table.site == site) & ((table.ward == name) | (site == name))]
        own, rows = [each for each in heard if each.site == site], group[COLUMNS].to_numpy()
        guesses = [*rebuilding.from_means(own), *rebuilding.from_two_hessians(own, fits)]
        guesses += rebuilding.from_a_category(own, fits, name)
        close = any(np.abs(rows - guess).max(axis=1).min() < 0.01 for guess in guesses)
        if close or any(rebuilding.by_a_unit(own, fits, row) for row in rows):
            found.add(name)
    return found


@pytest.mark.parametrize("method", [name for name in METHODS if not method_class(name).needs])
def test_no_patient_is_rebuilt_under_defaults(tmp_path, monkeypatch, method):
    assert not rebuilt(tmp_path, monkeypatch, method, {}, forecast=method == "linear")


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("linear", "fedavg")))
        for name in METHODS
        if not method_class(name).needs
    ],
)
def test_patients_are_rebuilt_with_the_gate_off(tmp_path, monkeypatch, method):
    found = rebuilt(tmp_path, monkeypatch, method, OFF)
    assert "alone1" in found
    if method in ("linear", "fedavg"):
        assert found >= {f"alone{size}" for size in (*SIZES, 10)}
    if method == "linear":
        assert found >= {f"rare{size}" for size in (1, 2, 3, 4)}


@pytest.mark.parametrize(
    ("method", "part", "off", "group"),
    [
        ("fedavg", "fedmdmn.core.lone_units.exposed", lambda network: None, "alone10"),
        ("linear", "fedmdmn.training.likelihood.FEWEST_A_TERM", 0, "alone10"),
    ],
)
def test_blanking_alone_would_not_do(tmp_path, monkeypatch, method, part, off, group):
    monkeypatch.setattr(part, off)
    assert group in rebuilt(tmp_path, monkeypatch, method, {}, forecast=False)


def test_gradients_are_rounded_where_a_few_patients_share_a_category(tmp_path, monkeypatch):
    table, heard = patients(), listen(monkeypatch)
    table.to_csv(tmp_path / "all.csv", index=False)
    data = {"kind": "table", "path": str(tmp_path / "all.csv"), "site": "site", "label": "ill"}
    run({"data": data, "targets": ["t"], "method": "linear", "forecast": False}, tmp_path / "run")
    sent = [each.reply for each in heard if each.site == "big" and "own_gradient" in each.reply]
    assert len(sent) > 2 and not any((reply["gradient"] % GRAIN).any() for reply in sent)


def with_odd_values():
    """At "big", each of the first four patients has something that no other there has."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(5, 1, (500, len(COLUMNS))), columns=COLUMNS)
    table["died"] = rng.random(500) < expit(table.x8 - table.x9)
    table["site"], table["ward"] = np.repeat(["big", "b", "c", "d", "t"], 100), "usual"
    table.loc[0, "x0"], table.loc[100:105, "x0"] = 11, 300 + np.arange(6)  # so x0 is clipped
    table.loc[[1, *range(110, 120)], "x1"] = -1  # a code, as only "b" can tell
    table.loc[10:39, ["x2", "x3"]] = table.loc[2, "x3"] = np.nan
    table.loc[[3, *range(50, 55), *range(200, 230)], "ward"] = "rare"
    table.loc[3, ["x2", "x3"]] = np.nan  # so it is the only one of its ward with gaps
    return table


@pytest.mark.parametrize(
    ("off", "expected"),
    [
        ({}, set()),
        (
            {
                "fedmdmn.data.reader.Rows.singled_out": lambda *_: False,
                "fedmdmn.data.tables.table.common_gaps": lambda *_: {},
                "fedmdmn.data.tables.table.safely_summed": lambda complete, *_: complete,
            },
            {0, 1, 2, 3},
        ),
    ],
)
def test_no_two_sums_of_products_differ_by_one_patient(tmp_path, monkeypatch, off, expected):
    for part, nothing in off.items():
        monkeypatch.setattr(part, nothing)
    table, heard = with_odd_values(), listen(monkeypatch)
    keys = keys_for(table, tmp_path / "all.csv", forecast=True, accept=["mixed-values:x0"])
    run(keys, tmp_path / "run")
    own = [each for each in heard if each.site == "big"]
    guesses = np.array([*rebuilding.from_a_difference(own, rebuilding.Fits(heard))])
    errors = np.abs(table[COLUMNS].to_numpy()[:100, None] - guesses)[..., 4:].max(axis=2)
    assert set(np.flatnonzero(errors.min(axis=1) < 0.01)) == expected
