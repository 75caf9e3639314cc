"""Rows that are passed from Python give what the same rows give in files."""

import logging
import random

import numpy as np
import pandas as pd
import pytest
import torch
from federations import outputs, run, write_sites
from frames import QUICK, patients

import fedmdmn
from fedmdmn import UserError

pytestmark = pytest.mark.usefixtures("brief_survey")
BLOCK = {"site": "site", "label": "ill"}
X, Y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2


def arrays_in(folder):
    files = {file.stem: np.load(file) for file in folder.glob("*.npz")}
    return {site: (file["x"], file.get("y")) for site, file in files.items()}


def test_a_frame_gives_what_its_file_gives_however_it_is_passed(tmp_path):
    frame, kept = patients(), patients()
    frame.to_csv(tmp_path / "p.csv", index=False)
    block = BLOCK | {"kind": "table", "path": str(tmp_path / "p.csv")}
    filed = run(QUICK | {"data": block}, tmp_path / "file")
    sites = dict(tuple(frame.groupby("site")))
    forms = {
        "in place of the file": (block, frame),
        "usual names": (None, frame.rename(columns={"ill": "Label"})),
        "site in the index": ({"label": "ill"}, frame.set_index("site", append=True)),
        "a frame a site": (BLOCK, sites),
        "pairs": (None, {s: (f.drop(columns="site"), f["ill"]) for s, f in sites.items()}),
    }
    for name, (own, data) in forms.items():
        result = run(QUICK | ({"data": own} if own else {}), tmp_path / name, data=data)
        assert (result["targets"], result["classes"]) == (filed["targets"], ["False", "True"])
        for file in ("model.safetensors", "metrics.jsonl"):
            assert outputs(tmp_path / name)[file] == outputs(tmp_path / "file")[file], name
    ids = pd.read_csv(tmp_path / "pairs/predictions.csv")["id"]
    assert list(ids) == list(sites["t"].index)
    pd.testing.assert_frame_equal(frame, kept)


@pytest.mark.parametrize(("modality", "task"), [("vector", "regression"), ("signal", None)])
def test_arrays_and_tensors_give_what_their_files_give(tmp_path, modality, task):
    block = write_sites(tmp_path / "s", modality=modality, task=task or "classification")
    run(QUICK | {"data": block}, tmp_path / "file")
    data = arrays_in(tmp_path / "s")
    data["a"] = (
        torch.tensor(data["a"][0], requires_grad=True),
        pd.Series(data["a"][1], dtype=object),
    )
    data["t"] = data["t"][0].tolist(), None
    run(QUICK | ({"data": {"task": task}} if task else {}), tmp_path / "given", data=data)
    assert outputs(tmp_path / "given") == outputs(tmp_path / "file")


def test_the_callers_state_neither_matters_nor_changes(tmp_path):
    def state():
        root = logging.getLogger()
        generators = random.getstate(), np.random.get_state()[1].tolist()
        modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        return *generators, torch.get_rng_state().tolist(), *modes, root.level, [*root.handlers]

    data, threads = {"a": (X, Y), "b": (X + 1, Y), "t": (X, None)}, torch.get_num_threads()
    run(QUICK, tmp_path / "plain", data=data)
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float64)
        with torch.no_grad():
            before = state()
            model = fedmdmn.load(run(QUICK, tmp_path / "odd", data=data)["folder"])
            model.predict(X), model.module()
            assert state() == before
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    assert outputs(tmp_path / "odd") == outputs(tmp_path / "plain")
    assert X.flags.writeable


def test_compare_and_study_take_rows_and_notice_when_they_change(tmp_path):
    keys = {"seeds": 1, "engine": "local", "report": False}
    data = {"a": (X, Y), "b": (X + 1, Y), "t": (X, Y)}
    alone = run(QUICK, tmp_path / "run", data=data)["targets"]["t"]["accuracy"]
    for y, expected in ((Y, alone), (1 - Y, 1 - alone)):
        rows = data | {"t": (X, y)}
        found = fedmdmn.compare(QUICK, tmp_path / "c", data=rows, score="accuracy", **keys)
        assert found["methods"]["fedavg"]["mean"] == pytest.approx(expected)
    assert alone != 0.5 and len(list(tmp_path.glob("c/runs/fedavg-*"))) == 2
    assert fedmdmn.study(QUICK, tmp_path / "s", data=data, **keys)["targets"]["t"]
    with pytest.raises(UserError, match=r"the data.* changed"):
        run(QUICK, tmp_path / "run", data=data | {"a": (X[::-1], Y)}, resume=True)
    with pytest.raises(UserError, match="passed as data="):
        fedmdmn.check(tmp_path / "run/scenario.yaml")


FRAME = pd.DataFrame(X, columns=["u", "v", "w"])


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        (X, (X[:, :2], Y), r"each row has shape \(2,\)"),
        (X, (X, Y[:5]), "x has 20 rows but y"),
        (X, (X[:, 0], Y), r"shape \(20,\)"),
        (X, (X[:0], Y[:0]), "no rows"),
        (X, ([[1, 2], [3]], [0, 1]), "differ in length"),
        (X, (X, Y, Y), "3 things"),
        (X, (X, None), "has no labels"),
        (X, (X, Y + 0.5), "regression"),
        (X, (np.ma.masked_less(X, -2), Y), "holds nan"),
        (X, (FRAME, Y), "same form"),
        (X, "b.csv", "real numbers"),
        (FRAME, (FRAME, Y[:5]), "x has 20 rows but y"),
        (FRAME, (FRAME[::-1], pd.Series(Y)), "same index in another order"),
        (FRAME, (FRAME[["u", "v"]], Y), 'no column named "w"'),
        (FRAME, (FRAME.assign(label=X[:, 0]), Y), "differs from y"),
        (FRAME, (FRAME.assign(u=[*X[1:, 0], "abc"]), Y), 'row 19: "abc"'),
    ],
)
def test_a_mistake_in_the_rows_names_the_site(usual, odd, message):
    with pytest.raises(UserError, match=f'site "bern".*{message}'):
        fedmdmn.check(QUICK, data={"a": (usual, Y), "bern": odd, "t": (usual, None)})


@pytest.mark.slow
def test_ray_gives_what_the_local_engine_gives(tmp_path):
    keys, frame = QUICK | {"data": BLOCK, "engine": {"workers": 2}}, patients()
    root = logging.getLogger()
    before = root.level, [*root.handlers], logging.getLogRecordFactory()
    for name, data in (("one", frame), ("each", dict(tuple(frame.groupby("site"))))):
        local = run(keys, tmp_path / name / "local", data=data)
        run(keys, tmp_path / name / "ray", "ray", data=data)
        assert outputs(tmp_path / name / "ray") == outputs(tmp_path / name / "local")
    found = fedmdmn.compare(keys, tmp_path / "c", data=frame, seeds=1, score="auc", report=False)
    assert found["methods"]["fedavg"]["mean"] == pytest.approx(local["targets"]["t"]["auc"])
    assert (root.level, root.handlers, logging.getLogRecordFactory()) == before
