"""What secure sums cost in time, and what differential privacy costs in AUC, on `stroke`.

    python benchmarks/privacy.py [masks-linear | masks-auto | curve]

AUC is computed here from the predictions, since a private run's own scores have noise.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, save
from sklearn.metrics import roc_auc_score

import fedmdmn
from fedmdmn.data import open_reader
from fedmdmn.data.fetch import fetch
from fedmdmn.data.sets.stroke import FILE
from fedmdmn.scenario import files

EPSILONS = (0.5, 1, 3, 8)
TARGETS = ["POLA"]
SMALL, SMALL_ROWS = ("UK", "NETH", "SWIT", "ARGE"), 250


def ran(scenario, **overrides):
    """The predictions, and the processor's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder, "run"), time.process_time()
        fedmdmn.run(
            scenario, out, overrides=overrides, engine="local", report=False, progress=False
        )
        return pd.read_csv(out / "predictions.csv"), time.process_time() - began


def masks(method, repeats):
    """The least of some runs that take turns, after one that pays for the imports."""
    ran("stroke", forecast=False)
    runs = [
        ran("stroke", method=method, **{"privacy.masks": masked})
        for _ in range(repeats)
        for masked in (False, True)
    ]
    plain, masked = (min(seconds for _, seconds in runs[first::2]) for first in (0, 1))
    found = {"plain": round(plain, 2), "masked": round(masked, 2)}
    found["most_change_in_risk"] = float((runs[0][0].p_poor - runs[1][0].p_poor).abs().max())
    report(f"masks {method}", found)


def small_sites(folder):
    """A copy of the trial's file, with the first patients of four countries and the target."""
    rows = pd.read_csv(fetch(FILE, None), dtype=str, encoding="latin-1")
    rows = rows[rows.OCCODE.isin(list("1234"))]
    kept = rows[rows.COUNTRY.isin(SMALL)].groupby("COUNTRY").head(SMALL_ROWS)
    pd.concat([kept, rows[rows.COUNTRY.isin(TARGETS)]]).to_csv(
        Path(folder, FILE.name), index=False, encoding="latin-1"
    )
    return {"data.path": folder}


def curve():
    scenario = files.read(files.locate("stroke-private")) | {"method": "linear", "forecast": False}
    poor = open_reader({"kind": "stroke"}).read(TARGETS[0]).labels == "poor"
    with tempfile.TemporaryDirectory() as folder:
        for name, keys, repeats in (("four small", small_sites(folder), 10), ("all", {}, 5)):
            for epsilon in (None, *EPSILONS):
                private = scenario | {"privacy": {"epsilon": epsilon}}
                risks = [ran(private, **keys)[0].p_poor for _ in range(repeats if epsilon else 1)]
                aucs = [round(roc_auc_score(poor, each), 4) for each in risks]
                summary = {"mean": round(np.mean(aucs), 4), "sd": round(np.std(aucs), 4)}
                report(f"{name}, epsilon {epsilon}", summary | {"auc": aucs})


def report(key, found):
    save("privacy", key, found)
    print(key, found, flush=True)


def table():
    found = load("privacy")

    def line(words, name):
        private = (100 * np.array(found[f"{name}, epsilon {e}"]["auc"]) for e in EPSILONS)
        cells = (f"{aucs.mean():.1f} ± {aucs.std(ddof=1):.1f}" for aucs in private)
        return [words, *cells, f"{100 * found[f'{name}, epsilon None']['mean']:.1f}"]

    rows = [line("23 countries", "all"), line(f"Four sites of {SMALL_ROWS} patients", "four small")]
    return ["Sources", *(f"Epsilon {epsilon}" for epsilon in EPSILONS), "No noise"], rows


PARTS = {
    "masks-linear": partial(masks, "linear", 3),
    "masks-auto": partial(masks, "auto", 1),
    "curve": curve,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
