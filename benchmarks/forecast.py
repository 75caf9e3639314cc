"""Leave out each site of stroke or gusto in turn: `linear`, its forecast, and `adapt`.

    FEDMDMN_DATA=FOLDER python benchmarks/forecast.py stroke gusto

It carries on from results/forecast-SET.json, and prints a summary.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import load, save

import fedmdmn

LABELS, DRAWS = 50, 4
SETS = {
    "stroke": ("stroke/IST_corrected.csv", "COUNTRY", "OCCODE"),
    "gusto": ("gusto/gusto.csv", "regl", "day30"),
}


def rows_of(name):
    """The set's `data` block, and its labelled rows by site."""
    file, site, label = SETS[name]
    path = Path(os.environ["FEDMDMN_DATA"], file)
    table = pd.read_csv(path, encoding="latin-1", dtype=str, keep_default_na=False)
    if name == "gusto":
        return {"kind": "table", "path": str(path), "site": site, "label": label}, table
    table = table[table[label].isin([*"1234"])]
    return {"kind": "stroke"}, table[table.groupby(site)[site].transform("size") >= 100]


def left_out(data, target, rows, label, folder):
    keys = {"data": data, "targets": [target], "method": "linear", "forecast": True}
    keys["preset"] = "few-exchanges"  # which only shortens the survey
    entry = fedmdmn.run(keys, folder / "run", engine="local", report=False)["targets"][target]
    prevalence = entry["events"] / entry["scored"]
    pooled = keys | {"forecast": False, "options": {"linear": {"site_intercepts": False}}}
    plain = fedmdmn.run(pooled, folder / "plain", engine="local", report=False)["targets"][target]

    def mean_risk(name):
        return pd.read_csv(folder / name / "predictions.csv").iloc[:, -1].mean()

    adapted = []
    for seed in range(DRAWS):
        known = rows.index.isin(rows.sample(LABELS, random_state=seed).index)
        some = rows.assign(**{label: rows[label].where(known, "")})
        found = fedmdmn.adapt(folder / "run", some, folder / str(seed), report=False)
        forecast = found["targets"][target]["forecast"]
        adapted.append(
            {"risk": mean_risk(str(seed))} | {k: forecast[k] for k in ("auc", "prevalence")}
        )
    return {
        "true": {k: entry[k] for k in ("auc", "brier", "accuracy")} | {"prevalence": prevalence},
        "risk": mean_risk("run"),
        "pooled": {"auc": plain["auc"], "brier": plain["brier"], "risk": mean_risk("plain")},
        "forecast": {k: entry["forecast"][k] for k in ("auc", "brier", "accuracy", "prevalence")},
        "shifted": {each["column"]: each["effect"] for each in entry["shifted"]},
        "adapted": adapted,
    }


def summary(name):
    sites = list(load(f"forecast-{name}").values())
    true = pd.DataFrame(site["true"] for site in sites)
    print(f"\n{name}: {len(sites)} sites, each left out. All figures are in points.")
    pooled = pd.DataFrame(site["pooled"] for site in sites)
    for model, own in ("linear", true.assign(risk=[s["risk"] for s in sites])), ("pooled", pooled):
        print(
            f"{model}: AUC {100 * own.auc.mean():.2f} (sd {100 * own.auc.std():.1f}, worst "
            f"{100 * own.auc.min():.1f}), Brier {100 * own.brier.mean():.2f}, prevalence error "
            f"{100 * (own.risk - true.prevalence).abs().mean():.2f}"
        )
    errors = [abs(a["risk"] - s["true"]["prevalence"]) for s in sites for a in s["adapted"]]
    print(f"prevalence error after {LABELS} labels: {100 * np.mean(errors):.2f}")

    def ranges(words, score, pairs):
        found = pd.DataFrame(own[score] | {"true": site["true"][score]} for site, own in pairs)
        print(
            f"{words} {score}: error {100 * (found.estimate - found.true).abs().mean():.2f}, "
            f"{found.true.between(found.low, found.high).sum()} of {len(found)} inside, width "
            f"{100 * (found.high - found.low).mean():.1f}"
        )

    for score in true:
        ranges("forecast", score, [(site, site["forecast"]) for site in sites])
    for score in ("auc", "prevalence"):
        ranges(f"after {LABELS} labels,", score, [(s, a) for s in sites for a in s["adapted"]])
    effects = [effect for site in sites for effect in site["shifted"].values()]
    print(
        f"shifted: {len(effects)} columns at {sum(bool(site['shifted']) for site in sites)} sites; "
        f"the largest effect is {100 * max(effects, default=0):.1f}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        (data, table), (_, site, label) = rows_of(name), SETS[name]
        for target, rows in table.groupby(site):
            if target not in load(f"forecast-{name}"):
                with TemporaryDirectory() as folder:
                    found = left_out(data, target, rows, label, Path(folder))
                save(f"forecast-{name}", target, found)
        summary(name)
