"""Look for a planted patient in what the coordinator receives, and bound epsilon from below.

    python benchmarks/privacy_audit.py

Each trial is one generated source in a whole private run; half of them hold the canary, who has
five rows and the most extreme value of every column. A site's other patients have no label, so
nothing hides the canary but the noise. The attack adds up every number that the site sent, along
the direction in which a run without noise showed the canary to move them.
"""

import tempfile
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import save
from opendp.mod import Measurement
from scipy.stats import beta

import fedmdmn
from fedmdmn.engines.local import LocalTransport
from fedmdmn.privacy import noise

DELTA, SITES, DOUBT = 1e-5, 50, 0.05
CODEBOOK = {"age": {"min": 0, "max": 110}, "ward": ["east", "attic"], "died": ["no", "yes"]}


def table():
    """A large source, which steadies the model, a target, and the sites of the trials."""
    rng, sizes = np.random.default_rng(0), {"large": 5000, "target": 10}
    sizes |= {f"{kind}{i}": 3 for kind in ("in", "out") for i in range(SITES // 2)}
    site = np.repeat(list(sizes), list(sizes.values()))
    died = np.where(site == "large", rng.choice(["no", "yes"], len(site), p=[0.9, 0.1]), "")
    rows = {"site": site, "patient": np.arange(len(site)), "ward": "east", "died": died}
    usual = pd.DataFrame(rows | {"age": rng.normal(50, 10, len(site)).round()})
    canary = {"patient": -1, "ward": "attic", "died": "yes", "age": 110}
    planted = [canary | {"site": name} for name in sizes if name.startswith("in")] * 5
    return pd.concat([usual, pd.DataFrame(planted)])


def received(file, epsilon):
    """Of one run, by trial site: all its numbers, each over the spread of its noise."""
    sent, deliver = defaultdict(list), LocalTransport.deliver

    def spying(self, calls, timeout):
        replies = deliver(self, calls, timeout)
        for call, answers in zip(calls, replies, strict=True):
            for site, answer in answers.items():
                if answer.tensors:
                    unit = call.shared["length"] / call.shared["share"].sqrt()
                    sent[site] += (answer.tensors["sum"] / unit).tolist()
        return replies

    data = {"kind": "table", "path": str(file), "site": "site", "label": "died", "group": "patient"}
    scenario = {"data": data | {"codebook": CODEBOOK}, "targets": ["target"], "rounds": 2}
    scenario |= {"privacy": {"epsilon": epsilon, "delta": DELTA}}
    with tempfile.TemporaryDirectory() as folder, patch.object(LocalTransport, "deliver", spying):
        fedmdmn.run(scenario, Path(folder, "run"), engine="local", report=False, progress=False)
    return [np.array([sent[f"{kind}{i}"] for i in range(SITES // 2)]) for kind in ("in", "out")]


def without_noise():
    """The run still states its epsilon, but the sampler draws zeros."""
    return patch.object(Measurement, "__call__", lambda self, exact: exact)


def least_epsilon(inside, outside, threshold):
    """With Clopper and Pearson's limits on the two rates (Jagielski et al. 2020)."""
    hits, alarms, trials = (inside > threshold).sum(), (outside > threshold).sum(), len(inside)
    surely_hit = beta.ppf(DOUBT / 2, hits, trials - hits + 1) if hits else 0
    most_alarms = beta.ppf(1 - DOUBT / 2, alarms + 1, trials - alarms) if alarms < trials else 1
    return float(np.log(max((surely_hit - DELTA) / most_alarms, 1)))


def audit(file, epsilon, runs, noised=True):
    """The threshold is fixed beforehand. `apart` is the two groups' distance, in their spreads."""
    with without_noise():
        inside, outside = received(file, epsilon)
    pull = (inside - outside).mean(axis=0)
    size = np.linalg.norm(pull)
    with nullcontext() if noised else without_noise():
        trials = [received(file, epsilon) for _ in range(runs)]
    inside, outside = (np.concatenate(each) @ pull / size for each in zip(*trials, strict=True))
    spread = noise.deviation(noise.rho_of(epsilon, DELTA))
    found = {"trials": 2 * len(inside), "stated": epsilon}
    found["at_least"] = least_epsilon(inside, outside, 1.5 * spread if noised else size / 2)
    if noised:
        apart = (inside.mean() - outside.mean()) / np.sqrt((inside.var() + outside.var()) / 2)
        found |= {"apart": apart, "error": np.sqrt(2 / len(inside)), "allowed": 1 / spread}
    return {key: round(float(value), 3) for key, value in found.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table().to_csv(file := Path(folder, "patients.csv"), index=False)
        for name, *keys in (("no noise", 1, 4, False), ("epsilon 3", 3, 20), ("epsilon 1", 1, 20)):
            save("privacy-audit", name, found := audit(file, *keys))
            print(name, found, flush=True)
