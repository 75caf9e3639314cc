"""Outside baselines on gathered rows: logistic regression, alone and behind skada's adapters.

    pip install skada==0.6.0
    python benchmarks/outside.py SET ... [--methods logistic,coral] [--targets aside tuning]

They get the rows, sources and targets that accuracy.py gives our methods, and save beside them.
Each is fitted with one scaling for all sites, and with each site's own. An adapter meets one
target at a time, on at most `COMPONENTS` principal components. Settings not given here are skada's
defaults; linear OT needs more `reg` than that, or it fails on dependent columns.
"""

import numpy as np
import torch
from accuracy import add, each_set, groups, missing, row
from fits import federation, resolved
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fedmdmn.clients import site_data
from fedmdmn.clients.row_cache import RowCache

ADAPTERS = {
    "coral": lambda skada, width: skada.CORALAdapter(),
    "linear-ot": lambda skada, width: skada.LinearOTMappingAdapter(reg=0.01),
    "subspace": lambda skada, width: skada.SubspaceAlignmentAdapter(n_components=width * 3 // 4),
    "ot": lambda skada, width: skada.OTMappingAdapter(),
}
SCALINGS = ("shared", "site")
COMPONENTS = 200
MOST_ITERATIONS = 2000


def gathered(plan, cache):
    """Each site's inputs, with its labels, the rows open to training, and the rows to score."""
    reader = cache.reader(plan.scenario)
    for name in plan.sites:
        read = site_data.read(reader, plan.scenario, name, cache.rows(plan.scenario, name))
        site, answers = site_data.prepare(reader, plan, name, read, torch.device("cpu"), False)
        own = site.training if name in plan.targets else np.append(site.training, site.validation)
        x, scored = (site.features.take(at).flatten(1).numpy() for at in (own, answers.scored))
        yield (
            name,
            {"x": x, "y": answers.y[own], "test": scored, "truth": answers.y[answers.scored]},
        )


def scaled(sites, sources, scaling):
    shared = StandardScaler().fit(np.concatenate([sites[name]["x"] for name in sources]))
    for name, site in sites.items():
        scaler = shared if scaling == "shared" else StandardScaler().fit(site["x"])
        inputs = ("x",) if name in sources else ("x", "test")
        yield name, site | {key: scaler.transform(site[key]) for key in inputs}


def adapted(method, x, y, unlabelled, test):
    """The probabilities of the `test` rows."""
    import skada

    if x.shape[1] > COMPONENTS:
        axes = PCA(COMPONENTS, random_state=0).fit(np.vstack([x, unlabelled]))
        x, unlabelled, test = map(axes.transform, (x, unlabelled, test))
    model = skada.make_da_pipeline(
        ADAPTERS[method](skada, x.shape[1]), LogisticRegression(max_iter=MOST_ITERATIONS)
    )
    model.fit(
        np.vstack([x, unlabelled]),
        np.r_[y, np.full(len(unlabelled), -1)],
        sample_domain=np.r_[np.full(len(x), 1), np.full(len(unlabelled), -2)],
    )
    return model.predict_proba(test, sample_domain=np.full(len(test), -2))


def scores(method, plan, sites):
    x, y = (np.concatenate([sites[name][key] for name in plan.sources]) for key in ("x", "y"))
    plain = LogisticRegression(max_iter=MOST_ITERATIONS).fit(x, y) if method == "logistic" else None
    for name in plan.targets:
        target = sites[name]
        if plain:
            predicted = plain.predict_proba(target["test"])
        else:
            predicted = adapted(method, x, y, target["x"], target["test"])
        yield name, plan.task.measure(target["truth"], predicted)


def compare(name, targets, args):
    lopsided, cache = args.variant == "lopsided", RowCache()
    with federation(resolved(name)) as sites:
        data = sites.scenario.data
        keys = {"data": data | {"scaling": "shared"} if "scaling" in data else data}
        for seed in args.seeds if lopsided else [0]:  # only the resampling is random
            for group in groups(targets, sites.channel.sites):
                plan = sites.enrol(
                    "fedavg", targets=group, seed=seed, lopsided=lopsided, **keys
                ).plan
                rows = dict(gathered(plan, cache))
                for scaling in SCALINGS:
                    own = dict(scaled(rows, plan.sources, scaling))
                    for method in args.methods:
                        key = row(f"{method} {scaling}", seed, args.variant)
                        if missing(name, key, group):
                            add(name, key, dict(scores(method, plan, own)))


if __name__ == "__main__":
    each_set(compare, __doc__, ["logistic", *ADAPTERS])
