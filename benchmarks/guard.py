"""Do the distances and the guard find what is there, and nothing that is not?

python benchmarks/guard.py PART [CASE...]      PART: accusations, planted, identical or graph

`accusations` and `identical` carry on from their saved results. Delete those to begin again.
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from common import load, save
from fits import SETS
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from fedmdmn.data import open_reader
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.diagnostics.guard import Guard
from fedmdmn.engines.simulation import simulate
from fedmdmn.reports.figures.graph import clusters
from fedmdmn.runs.resolve import resolve
from fedmdmn.scenario import Harm
from fedmdmn.server.federation import Federation

SCENARIOS = {"gusto": SETS["gusto"].scenario | {"targets": ["1"]}}
RUNS = {"heart": 24, "hospitals": 10, "emg": 18, "eeg": 36, "rotated": 2}
HELD_OUT = {"stroke": 24, "gusto": 16, "amazon": 4, "digits": 4}
"""These were not opened until the rule was settled."""


def on(scenario, work):
    resolved = resolve(SCENARIOS.get(scenario, scenario) if isinstance(scenario, str) else scenario)

    def federated(channel):
        return work(Federation(channel, resolved.scenario), resolved.sites)

    return simulate("local", resolved.scenario, resolved.sites, None, federated)


def untrained(federation, **keys):
    fit = federation.begin(federation.enrol("mdmn-plus", **keys))
    with fit.held():
        return fit


def named(fit):
    """By kind of warning, the sites that the guard names. None is a conflict with no majority."""
    Guard(fit.plan, fit.method.network).trust(fit.server)
    kinds = ("label-conflict", "different-site")
    return [[n.site for n in fit.server.notices if n.kind == kind] for kind in kinds]


def by_seed(name, case, seeds, once):
    rows = load(name).get(case, [])
    for seed in range(len(rows), seeds):
        rows.append(once(seed))
        save(name, case, rows)
        print(case, seed, rows[-1], flush=True)


def accusations(case):
    """Each run has another seed and target: once as it is, and once with two classes swapped."""

    def work(federation, sites):
        def once(seed):
            rng, target = np.random.default_rng(seed), sites[seed % len(sites)]
            clean = untrained(federation, seed=seed, targets=[target])
            accused, different = named(clean)
            bad = str(rng.choice(clean.plan.sources))
            pair = rng.choice(clean.plan.labels.classes, 2, replace=False).tolist()
            harm = (Harm(site=bad, kind="swap-classes", classes=pair),)
            found, odd = named(untrained(federation, seed=seed, targets=[target], harm=harm))
            row = {"sources": len(sites) - 1, "accused": accused, "different": different}
            return row | {"swapped": bad, "then accused": found, "then different": odd}

        by_seed("guard-accusations", case, (RUNS | HELD_OUT)[case], once)

    on(case, work)


def planted(case):
    """What a miscoded source costs `fedavg`, and how much of that the guard wins back."""

    def work(federation, sites):
        rows, name = [], "auc" if case == "heart" else "accuracy"
        draws = [np.random.default_rng(seed).permutation(sites)[:5].tolist() for seed in range(3)]
        for seed, (target, *bad) in enumerate(permutations(sites, 2) if case == "heart" else draws):
            harm = tuple(Harm(site=site, kind="shift-classes") for site in bad)
            rest, row = [site for site in sites if site not in bad], {"corrupted": bad}
            for method in ("fedavg", "mdmn-plus"):
                for key, keys in (
                    (f"{method} without", {"sources": rest}),
                    (method, {"harm": harm}),
                ):
                    fitted = federation.fit(method, seed=seed, targets=[target], **keys)
                    row[key] = round(fitted.score([target])[target][name], 5)
            notices = fitted.server.notices
            rows.append(row | {"accused": [n.site for n in notices if n.kind == "label-conflict"]})
        return rows

    save("guard-planted", case, on(case, work))


def identical(case):
    """One data set cut at random into six sites."""
    dataset = Path("runs/benchmarks/identical.npz")
    dataset.parent.mkdir(parents=True, exist_ok=True)
    if case == "table":
        rng = np.random.default_rng(0)
        x = rng.normal(size=(900, 20))
        np.savez(dataset, x=x, y=(x[:, :3].sum(axis=1) + rng.logistic(size=900) > 0).astype(int))
    else:
        digits = load_digits()
        np.savez(dataset, x=(15 * digits.images[..., None]).astype(np.uint8), y=digits.target)
    data = {"kind": "split", "dataset": str(dataset), "sites": dict.fromkeys("abcdef")}

    def once(fit):
        distances = Distances.at(fit.server)
        weight, apart = float(distances.weights().max()), bool(distances.beyond_chance().any())
        accused, different = named(fit)
        return {"weight": round(weight, 3), "told apart": apart, "named": accused + different}

    def work(federation, sites):
        by_seed("identical", case, 20, lambda seed: once(untrained(federation, seed=seed)))

    on({"data": data, "targets": ["a"]}, work)


def graph(case):
    """`hospitals` has four planted clusters, drawn anew for each seed, and `rotated` an order."""

    def weights(scenario, seed):
        def work(federation, sites):
            matrix = Distances.at(untrained(federation, seed=seed).server).weights().tolist()
            return {
                s: dict(zip(sites, row, strict=True)) for s, row in zip(sites, matrix, strict=True)
            }

        return on(scenario, work)

    def hospitals(seed):
        data = {"kind": "hospitals", "seed": seed}
        truth = open_reader(data).clusters()
        groups = clusters(weights({"data": data, "targets": ["h01"]}, seed))
        found = {site: i for i, group in enumerate(groups) for site in group}
        return {"rand": adjusted_rand_score(list(truth.values()), [found[s] for s in truth])}

    def rotated(seed):
        sites = list(w := weights("rotated", seed))
        strongest = {s: max(w[s], key=lambda o: w[s][o] + w[o][s]) for s in sites}
        steps = [abs(sites.index(s) - sites.index(o)) for s, o in strongest.items()]
        order = spearmanr(range(5), list(w["deg75"].values())[:5]).statistic
        return {"spearman": order, "neighbours": steps.count(1)}

    measure = hospitals if case == "hospitals" else rotated
    save("graph", case, rows := [measure(seed) for seed in range(5)])
    print(case, rows)


PARTS = {
    "accusations": (accusations, [*RUNS, *HELD_OUT]),
    "planted": (planted, ["heart", "emg"]),
    "identical": (identical, ["table", "optdigits"]),
    "graph": (graph, ["hospitals", "rotated"]),
}

if __name__ == "__main__":
    part, cases = PARTS[sys.argv[1]]
    for case in sys.argv[2:] or cases:
        part(case)
