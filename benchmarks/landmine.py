"""Whether the graph and a study find `landmine`'s two kinds of field. Nothing was tuned for this.

    python benchmarks/landmine.py [graph] [study]

Fields 1 to 15 are said to be leafy, and 16 to 29 bare. That is not checked against the source.
"""

import sys

import numpy as np
from common import RUNS, load, save
from fits import SETS, federation, resolved
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import fedmdmn
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.reports.figures.graph import Graph

FIELDS = [f"f{number:02}" for number in range(1, 30)]
BARE = np.arange(1, 30) > 15
SAME = BARE[:, None] == BARE
SEEDS, TARGETS = 5, ["f01", "f16"]
"""The study's targets are the first field of each kind."""


def agreement(groups):
    """The adjusted Rand index of some groups of field numbers: 1 is the truth, and 0 is chance."""
    found = {field: number for number, group in enumerate(groups) for field in group}
    return adjusted_rand_score(BARE, [found[field] for field in range(len(FIELDS))])


def graph():
    """The survey that every run begins with. It reads no label."""

    def measured(sites, seed):
        with (fit := sites.begin(sites.enrol("fedavg", seed=seed))).held():
            rows = zip(FIELDS, Distances.at(fit.server).weights().tolist(), strict=True)
        found = Graph({field: dict(zip(FIELDS, row, strict=True)) for field, row in rows})
        return {
            "groups": [[FIELDS[i] for i in group] for group in found.groups],
            "rand": agreement(found.groups),
            "communities": [[FIELDS[i] for i in group] for group in found.communities],
            "communities_rand": agreement(found.communities),
            "weight_inside": float(found.matrix[SAME].sum() / found.matrix.sum()),
            "nearest_alike": int((BARE[found.matrix.argmax(axis=1)] == BARE).sum()),
        }

    with federation(resolved("landmine")) as sites:
        save("landmine", "graph", [measured(sites, seed) for seed in range(SEEDS)])


def study():
    """With `linear`, which the default chooses here. Its fits hardly vary, so two seeds will do."""
    keys = SETS["landmine"].scenario | {"targets": TARGETS[:1], "method": "linear"}
    found = fedmdmn.study(
        keys, RUNS / "landmine-study", seeds=2, targets=TARGETS, transfer=True, engine="local"
    )
    alone = found["transfer"]
    auc = np.array([[(alone[s].get(t) or {}).get("mean", np.nan) for t in FIELDS] for s in FIELDS])
    # A source's profile is how far it beats the usual source at each field.
    profiles = np.nan_to_num(auc - np.nanmean(auc, axis=0))
    halves = AgglomerativeClustering(2).fit_predict(profiles)
    effects = {
        target: {field: [own["effect"]["mean"], own["verdict"]] for field, own in sources.items()}
        for target in TARGETS
        for sources in [found["targets"][target]["sources"]]
    }
    summary = {
        "alike": np.nanmean(auc[SAME]),
        "unlike": np.nanmean(auc[~SAME]),
        "rand": adjusted_rand_score(BARE, halves),
        "halves": halves.tolist(),
        "effects": effects,
    }
    save("landmine", "study", summary)


def table():
    seeds, studied = (load("landmine")[part] for part in ("graph", "study"))
    pairs = [
        (SAME[FIELDS.index(target), FIELDS.index(source)], effect, verdict)
        for target, own in studied["effects"].items()
        for source, (effect, verdict) in own.items()
    ]
    alike, effects, verdicts = map(np.array, zip(*pairs, strict=True))

    def each(key):
        return ", ".join(f"{round(seed[key], 2):g}" for seed in seeds)

    return ["Measure", "Found"], [
        ["Adjusted Rand index of the groups that the report names, by seed", each("rand")],
        ["The same, of the rings in which it draws the fields", each("communities_rand")],
        ["Share of likeness weight within a kind (chance is 0.48)", each("weight_inside")],
        [
            "AUC of one source alone, at its own kind and at the other",
            f"{studied['alike']:.3f}, {studied['unlike']:.3f}",
        ],
        ["Adjusted Rand index of those AUCs, cut in two (Ward)", f"{studied['rand']:.2f}"],
        [
            "Mean effect on the AUC of a source of the target's kind, and of the other",
            f"{effects[alike].mean():+.4f}, {effects[~alike].mean():+.4f}; "
            f"{(verdicts != 'unclear').sum()} of {len(verdicts)} get a verdict",
        ],
    ]


if __name__ == "__main__":
    for part in sys.argv[1:] or ("graph", "study"):
        {"graph": graph, "study": study}[part]()
