"""What the second release (commit 2eec0aa, format 2) is held to, and how its fixtures were made.

Running this file with that commit installed writes them again. Never do so with a later one: add
a folder for the next format instead.
"""

import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import fedmdmn

STORED = Path(__file__).parents[1] / "release" / "stored" / "format2"
SMALL = {"model": {"width": 4}, "train": {"local_steps": 2, "batch_size": 8}}
BRIEF = SMALL | {"rounds": 4}
ILL = {"label": "ill", "drop": ["days", "score"]}
SURVIVAL = {"label": "ill", "task": "survival", "time": "days", "drop": ["score"]}
REGRESSION = {"label": "score", "task": "regression", "drop": ["ill", "days"]}
FINISHED = {
    "linear": {"method": "linear", "forecast": True},
    "auto": BRIEF | {"method": "auto"},
    "mdmn": BRIEF | {"method": "mdmn"},
    "mdmn-plus": BRIEF | {"method": "mdmn-plus", "forecast": True},
    "survival": {"method": "linear", "forecast": True, "data": SURVIVAL},
    "regression": BRIEF | {"method": "fedavg", "data": REGRESSION},
}
HALF_FINISHED = {
    "mdmn": (FINISHED["mdmn"], "round", 3),
    "linear": (FINISHED["linear"], "round", 1),
    "defaults": (SMALL, "round", 25),
    "auto-in-rounds": (FINISHED["auto"], "round", 1),
    "auto-in-rehearsals": (FINISHED["auto"], "rehearsal", 4),
}
"""By name: the scenario's keys, and after which round or rehearsal the run died."""
BATCHES = {
    "comparison": ("compare", {"methods": ["fedavg", "linear"], "seeds": 2}),
    "study": ("study", {"method": "fedavg", "seeds": 2, "transfer": True, "nearest": True}),
}


def scenario(keys):
    return {"data": ILL, "targets": ["t"], "device": "cpu"} | keys


def patients(*sites):
    """The rows that the runs were given. The site "new" took no part in them."""
    frame = pd.read_csv(STORED / "patients.csv")
    return frame[frame.site.isin(sites or ["a", "b", "c", "t"])]


def newcomer(keys):
    """The new site's rows, of which the first 25 have labels."""
    data, frame = scenario(keys)["data"], patients("new").astype({"ill": float})
    frame.loc[frame.index[25:], [data["label"], *[data.get("time")] * ("time" in data)]] = np.nan
    return frame


def _generated():
    rng = np.random.default_rng(0)
    site = np.repeat(["a", "b", "c", "t", "new"], [70, 60, 60, 40, 40])
    rows = len(site)
    age = rng.integers(30, 90, rows) + 8 * (site == "t")
    weight = rng.normal(80, 10, rows).round() + 5 * (site == "b")
    ward = rng.choice(["north", "south"], rows)
    risk = (age - 60) / 12 + (ward == "north") + (weight - 80) / 20
    frame = pd.DataFrame({"site": site, "age": age, "weight": weight, "ward": ward})
    frame["ill"] = (risk + rng.logistic(size=rows) > 0.5).astype(int)
    frame["days"] = np.ceil(rng.exponential(300 * np.exp(-risk / 2))).astype(int)
    frame["score"] = (10 * risk + rng.normal(0, 5, rows)).round(1)
    frame.loc[::9, "weight"] = np.nan
    frame.loc[[3, 11, 80], "ward"] = "east"  # a rare category
    return frame


def _die(keys, out, unit, count):
    from fedmdmn.api import _working_on
    from fedmdmn.runs.folder import run_into
    from fedmdmn.runs.resolve import resolve

    def watch(done, total):
        if done == count:
            raise SystemExit

    with suppress(SystemExit), _working_on(patients()):
        resolved = resolve(scenario(keys), {"engine.checkpoint_seconds": 0})
        run_into(out, resolved, "local", False, **{f"on_{unit}": watch})
    assert not (out / "result.json").exists()


def remake(scratch):
    shutil.rmtree(STORED, ignore_errors=True)
    (expected := STORED / "expected").mkdir(parents=True)
    _generated().to_csv(STORED / "patients.csv", index=False)
    given = {"data": patients(), "engine": "local", "report": False}
    for name, keys in FINISHED.items():
        run = fedmdmn.run(scenario(keys), STORED / name, **given)["folder"]
        fedmdmn.adapt(run, newcomer(keys), scratch / name, report=False)
        shutil.copy(scratch / name / "predictions.csv", expected / f"adapted-{name}.csv")
    with chdir(STORED):  # so that its result names no folder of this machine
        fedmdmn.adapt("linear", newcomer({}), "adaptation", report=False)
    for name, (keys, unit, count) in HALF_FINISHED.items():
        _die(keys, STORED / f"half-finished-{name}", unit, count)
        fedmdmn.run(scenario(keys), whole := scratch / f"whole-{name}", **given)
        shutil.copy(whole / "predictions.csv", expected / f"resumed-{name}.csv")
    for kind, (verb, keys) in BATCHES.items():
        getattr(fedmdmn, verb)(scenario(BRIEF), STORED / kind, **keys, **given)
    for file in STORED.glob("*/runs/*/checkpoint.safetensors"):
        file.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        remake(Path(scratch).resolve())
