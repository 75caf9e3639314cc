"""The default method beside logistic regression, with each site left out in turn.

    FEDMDMN_DATA=FOLDER python benchmarks/auto.py [SET | SET/TARGET ...]

In a set of many sites, `auto` makes its choice once, with no target among the sources. Each target
is then fitted alone, as it is and made lopsided. Logistic regression is scikit-learn's, on
pooled rows, with one scaling and with each site's own. It carries on from results/auto.json.
With `summary` as the only argument, it prints what is there.
"""

import sys

import numpy as np
import pandas as pd
import torch
from common import load, save
from fits import SETS, federation, resolved, subjects
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fedmdmn.clients import site_data
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Rehearser

TARGETS = {
    "spoken_digits": SETS["spoken_digits"].tuning + SETS["spoken_digits"].aside,
    "eeg": subjects(*range(15, 21)),
    "emg": SETS["emg"].aside,
    "pacs": SETS["pacs"].aside,
    "digits": ["blended"],
    "amazon": ["dvd"],
    "heart": SETS["heart"].tuning,
    "stroke": SETS["stroke"].aside,
    "landmine": SETS["landmine"].aside,
}


def logistic(sites, target, lopsided):
    """Its scores with shared and with site scaling, on the rows that `auto` is scored on."""
    data = sites.scenario.data | {"scaling": "shared"} if "scaling" in sites.scenario.data else None
    keys = {"data": data} if data else {}
    plan, cache = (
        sites.enrol("linear", targets=[target], lopsided=lopsided, **keys).plan,
        RowCache(),
    )
    reader, rows = cache.reader(plan.scenario), {}
    for name in plan.sites:
        read = site_data.read(reader, plan.scenario, name, cache.rows(plan.scenario, name))
        site, answers = site_data.prepare(reader, plan, name, read, torch.device("cpu"), False)
        index = answers.scored if name == target else np.append(site.training, site.validation)
        rows[name] = site.features.take(index).flatten(1).numpy(), answers.y[index]
    y, found = np.concatenate([rows[name][1] for name in plan.sources]), {}
    pooled = StandardScaler().fit(np.concatenate([rows[name][0] for name in plan.sources]))
    for scaling, scaled in (("shared", pooled.transform), ("site", StandardScaler().fit_transform)):
        x = np.concatenate([scaled(rows[name][0]) for name in plan.sources])
        model = LogisticRegression(max_iter=200).fit(x, y)
        predicted = model.predict_proba(scaled(rows[target][0]))
        found[scaling] = _kept(plan.task.measure(rows[target][1], predicted))
    return found


def _kept(scores):
    return {
        key: round(float(scores[key]), 5)
        for key in ("accuracy", "auc", "brier")
        if scores.get(key) is not None
    }


def measure(sites, target, candidate):
    entry, rehearser = {"chosen": candidate.words}, Rehearser(sites, {"targets": [target]})
    for how, lopsided in (("as it is", False), ("lopsided", True)):
        fit = sites.fit(**rehearser.keys(candidate), lopsided=lopsided)
        entry[how] = {"auto": _kept(fit.score([target])[target])} | logistic(
            sites, target, lopsided
        )
    return entry


def summary():
    rows = []
    for key, entry in load("auto").items():
        name, target = key.split("/")
        for how in ("as it is", "lopsided"):
            for score in ["accuracy"] if SETS[name].score == "accuracy" else ["auc", "brier"]:
                own = {method: 100 * s.get(score, np.nan) for method, s in entry[how].items()}
                place = {"set": name, "tuned": target in SETS[name].tuning, "how": how}
                rows.append(place | {"score": score, "target": target} | own)
    frame = pd.DataFrame(rows)
    frame["gain"] = frame.auto - frame.shared
    groups = frame.drop(columns="target").groupby(["set", "tuned", "score", "how"], sort=False)
    table = groups.mean().assign(
        spread=groups.auto.std(), least_gain=groups.gain.min(), n=groups.size()
    )
    print(table.round(1).to_string())
    print(pd.Series({key: entry["chosen"] for key, entry in load("auto").items()}).to_string())


if __name__ == "__main__":
    for name, _, only in (asked.partition("/") for asked in sys.argv[1:] or TARGETS):
        left = [only] if only else TARGETS.get(name, [])
        if left := [target for target in left if f"{name}/{target}" not in load("auto")]:
            with federation(resolved(name)) as sites:
                many = len(sites.channel.sites) > 10
                for group in [left] if many else [[target] for target in left]:
                    candidate = chosen(Rehearser(sites, {"targets": group}), "auto").candidate
                    for target in group:
                        save("auto", f"{name}/{target}", measure(sites, target, candidate))
    summary()
