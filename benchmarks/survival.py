"""Survival with each site as the target in turn, against a pooled Cox model stratified by site.

    pip install torchsurv
    python benchmarks/survival.py breast_survival|stroke [--methods linear,fedavg] [--seeds 3]

The reference shares no code with fedmdmn: pandas prepares the pooled sources' rows, statsmodels
fits them all, and torchsurv gives the C-index. `ours` is fedmdmn's C-index and interval for those
same risks, and `resampled` is SciPy's bootstrap of it. The data must be under $FEDMDMN_DATA.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import load, save
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from torchsurv.metrics.cindex import ConcordanceIndex

from fedmdmn.data.sets import stroke
from fedmdmn.engines.simulation import simulate
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.federation import Federation
from fedmdmn.tasks.task import Labels, task_of

DATA = Path(os.environ["FEDMDMN_DATA"])
BREAST = DATA / "breast_survival" / "breast.csv"
BLOCKS = {
    "stroke": {"kind": "stroke"},
    "breast_survival": {"kind": "table", "path": str(BREAST), "site": "site"}
    | {"label": "event", "time": "time"},
}


def table(name):
    if name == "breast_survival":
        return pd.read_csv(BREAST)
    frame = pd.read_csv(DATA / "stroke" / stroke.FILE.name, encoding="latin-1", low_memory=False)
    frame = frame.dropna(subset="TD")
    frame = frame[frame.groupby("COUNTRY").AGE.transform("size") >= 100]
    return frame[list(stroke.BASELINE)].assign(site=frame.COUNTRY, time=frame.TD, event=frame.DIED)


def judged(risk, y):
    task, (time, event) = task_of(Labels(task="survival")), torch.tensor(y).T
    ours = task.score(y, risk, None)
    resampled = stats.bootstrap(
        [np.arange(len(y))],
        lambda rows: task.measure(y[rows], risk[rows])["c_index"],
        n_resamples=400,
        method="percentile",
        rng=0,
    )
    return {
        "rows": len(y),
        "reference": round(float(ConcordanceIndex()(torch.tensor(risk), event > 0, time)), 4),
        "ours": np.round([ours["c_index"], *ours["intervals"]["c_index"]], 4).tolist(),
        "resampled": np.round(resampled.confidence_interval, 4).tolist(),
    }


def pooled_cox(frame):
    x = pd.get_dummies(frame.drop(columns=["site", "time", "event"]), drop_first=True, dtype=float)
    x, found, start = ((x - x.mean()) / x.std()).to_numpy(), {}, None
    sites, y = frame.site.to_numpy(), frame[["time", "event"]].to_numpy(float)
    for target in sorted(set(sites)):
        own = sites == target
        model = PHReg(y[~own, 0], x[~own], y[~own, 1], strata=sites[~own], ties="efron")
        start = model.fit(start_params=start).params
        found[target] = judged(x[own] @ start, y[own])
    return found


def federated(name, targets, methods, seeds):
    resolved = resolve({"data": BLOCKS[name] | {"task": "survival"}, "targets": targets[:1]})

    def c_index(federation, method, target, seed):
        fitted = federation.fit(method, targets=[target], seed=seed)
        return round(fitted.score([target])[target]["c_index"], 4)

    def work(channel):
        federation = Federation(channel, resolved.scenario)
        for method in methods:
            for seed in range(seeds):
                scores = {target: c_index(federation, method, target, seed) for target in targets}
                save("survival", f"{name}, {method}, seed {seed}", scores)
                print(f"{method}, seed {seed}: {np.mean(list(scores.values())):.4f}", flush=True)

    simulate("local", resolved.scenario, resolved.sites, None, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=BLOCKS)
    parser.add_argument("--methods", default="linear")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    key = f"{arguments.name}, pooled Cox"
    if key not in load("survival"):
        save("survival", key, pooled_cox(table(arguments.name)))
    pooled = load("survival")[key]
    print(f"pooled Cox: {np.mean([each['reference'] for each in pooled.values()]):.4f}")
    federated(arguments.name, list(pooled), arguments.methods.split(","), arguments.seeds)
