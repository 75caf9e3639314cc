"""`adapt` and `novelty` on `spoken_digits`, at the speakers that were set aside.

    FEDMDMN_DATA=FOLDER python benchmarks/adapt.py

The runs name `blend`, which is what `auto` chooses on this set. It carries on from
results/adapt.json.
"""

from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import load, save
from fits import DATA, SETS
from sklearn.metrics import roc_auc_score

import fedmdmn

SET = SETS["spoken_digits"]
FILES = {name: np.load(DATA / f"spoken_digits/{name}.npz") for name in SET.tuning + SET.aside}
SPEAKERS = {name: (file["x"], file["y"].astype(str)) for name, file in FILES.items()}


def run(out, data, target):
    keys = {"targets": [target], "method": "blend", "forecast": False}
    fedmdmn.run(keys, out, data=data, engine="local", report=False)


def adapting(folder, speaker):
    """Accuracy at a speaker that the run never saw, on the rows that never have a label."""
    (x, y), rng = SPEAKERS[speaker], np.random.default_rng(0)
    run(folder / "run", {k: v for k, v in SPEAKERS.items() if k != speaker}, SET.tuning[0])
    given = np.zeros(len(y), bool)
    for digit in np.unique(y):
        given[rng.choice(np.flatnonzero(y == digit), 2, replace=False)] = True
    for name, rows in (("no labels", x), ("two a class", (x, np.where(given, y, "")))):
        fedmdmn.adapt(folder / "run", rows, folder / name, report=False)
    names = ("run", "no labels", "two a class")
    found = {name: fedmdmn.load(folder / name).predict(x, speaker).prediction for name in names}
    return {name: round((own == y)[~given].mean(), 4) for name, own in found.items()}


def novelty(folder, speaker, digit):
    """How well it finds a digit that no source has."""
    data = {name: (x[y != digit], y[y != digit]) for name, (x, y) in SPEAKERS.items()}
    x, y = SPEAKERS[speaker]
    run(folder, data | {speaker: (x, None)}, speaker)
    found = pd.read_csv(folder / "predictions.csv").novelty
    return {"speaker": speaker, "auc": round(roc_auc_score(y == digit, found), 4)}


if __name__ == "__main__":
    jobs = {f"adapt/{speaker}": (adapting, speaker) for speaker in SET.aside}
    pairs = zip("0123456789", cycle(SET.aside))
    jobs |= {f"novelty/{digit}": (novelty, speaker, digit) for digit, speaker in pairs}
    for key, (measure, *arguments) in jobs.items():
        if key not in load("adapt"):
            with TemporaryDirectory() as folder:
                save("adapt", key, measure(Path(folder), *arguments))
    print(pd.DataFrame(load("adapt")).T.to_string())
