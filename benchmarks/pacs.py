"""PACS with frozen DINOv2 beside the small cnn, and what the cache of features saves.

    python benchmarks/pacs.py time|dinov2|cnn [--seeds N]

`time` runs the command twice on an empty cache, and counts CPU seconds. The others make each site
the target in turn. Logistic regression on the same frozen features is the baseline.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time

import numpy as np
from common import RUNS, save
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fedmdmn
from fedmdmn.data import open_reader
from fedmdmn.data.sets.pacs import SITES
from fedmdmn.models.network import Network
from fedmdmn.scenario import ModelSettings

HOME, DINOV2 = (RUNS / "pacs").resolve(), "facebook/dinov2-small"


def out():
    return HOME / f"run-{time.time_ns()}"


def twice():
    shutil.rmtree(HOME / "cache", ignore_errors=True)
    spent = [0.0]
    for _ in range(2):
        command = ["run", "pacs", "--engine", "local", "--out", str(out())]
        subprocess.run([sys.executable, "-m", "fedmdmn", *command], check=True)
        spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    seconds = np.diff(spent).round(1).tolist()
    save("pacs", "CPU seconds", seconds)
    print("CPU seconds of the first and second runs:", *seconds)


def scores_of(pretrained, seeds):
    def accuracy(target, seed):
        overrides = {
            "targets": [target],
            "method": "mdmn",
            "seed": seed,
            "model.pretrained": pretrained,
        }
        result = fedmdmn.run("pacs", out(), overrides=overrides, engine="local", report=False)
        return round(result["targets"][target]["accuracy"], 4)

    return {target: [accuracy(target, seed) for seed in range(seeds)] for target in SITES}


def baseline():
    reader = open_reader({"kind": "pacs"})
    reader.pretrained = DINOV2
    rows = {site: reader.read(site) for site in SITES}
    inputs, _ = reader.agree({s: reader.summarise(s, r) for s, r in rows.items()}, SITES)
    network = Network(inputs, 7, ModelSettings(encoder="pretrained", pretrained=DINOV2, width=1), 0)
    x = {s: network.through_stem(reader.transform(s, r, inputs)).array for s, r in rows.items()}
    for target in SITES:
        sources = [site for site in SITES if site != target]
        scaler = StandardScaler().fit(pooled := np.vstack([x[site] for site in sources]))
        model = LogisticRegression(max_iter=1000)
        model.fit(scaler.transform(pooled), np.hstack([rows[site].labels for site in sources]))
        yield target, [round(model.score(scaler.transform(x[target]), rows[target].labels), 4)]


def show(name, scores):
    save("pacs", name, scores)
    table = 100 * np.array(list(scores.values()))
    each = ", ".join(f"{s} {row.mean():.1f}" for s, row in zip(scores, table, strict=True))
    print(f"{name}: {table.mean():.1f} ± {table.mean(axis=0).std():.1f} ({each})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("time", "dinov2", "cnn"))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    os.environ["FEDMDMN_CACHE"] = str(HOME / "cache")
    if args.part == "time":
        twice()
    else:
        show(args.part, scores_of(DINOV2 if args.part == "dinov2" else None, args.seeds))
    if args.part == "dinov2":
        show("logistic regression on dinov2", dict(baseline()))
