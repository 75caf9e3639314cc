"""Leave out each site of stroke or gusto in turn, and set `linear`'s forecast against its scores.

    FEDMDMN_DATA=FOLDER python benchmarks/forecast.py stroke gusto

It carries on from results/forecast-SET.json, and prints a summary.
"""

import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from common import load, save

from fedmdmn.engines.simulation import simulate
from fedmdmn.forecast.forecaster import Forecaster
from fedmdmn.forecast.rehearsals import Rehearser
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.federation import Federation

SCORES = ("auc", "brier", "accuracy", "prevalence")


def data_of(name):
    if name == "stroke":
        return {"kind": "stroke"}
    path = Path(os.environ["FEDMDMN_DATA"], "gusto", "gusto.csv")
    return {"kind": "table", "path": str(path), "site": "regl", "label": "day30"}


def left_out(federation, target):
    """What a run with this target gives, less the sites' distances."""
    forecaster = Forecaster(Rehearser(federation, {"targets": (target,)}), "linear", True)
    fit = federation.begin(forecaster.enrolment)
    with fit.held():
        fit.train()
        forecaster.rehearse(fit)
        found, entry = forecaster.findings(fit), fit.score([target])[target]
    true = entry | {"prevalence": entry["events"] / entry["scored"]}
    return {
        "true": {name: true[name] for name in SCORES},
        "forecast": {name: found.forecasts[target][name].plain() for name in SCORES},
    }


def each_in_turn(name, resolved, channel):
    federation = Federation(channel, resolved.scenario)
    for target in resolved.sites:
        if target not in load(f"forecast-{name}"):
            save(f"forecast-{name}", target, left_out(federation, target))


def summary(name, score):
    """The score's spread between the sites, and the forecast's mean error and range, in points."""
    sites = load(f"forecast-{name}").values()
    found = pd.DataFrame(own["forecast"][score] | {"true": own["true"][score]} for own in sites)
    return [
        f"{name}: {score}",
        f"{100 * found.true.mean():.1f} ± {100 * found.true.std():.1f}",
        f"{100 * (found.estimate - found.true).abs().mean():.2f}",
        f"{found.true.between(found.low, found.high).sum()} of {len(found)}",
        f"{100 * (found.high - found.low).mean():.1f}",
    ]


def table(names=("stroke", "gusto"), scores=("auc", "prevalence")):
    header = ["Score", "True, by site", "Mean error", "Inside the 90% range", "Its width"]
    return header, [summary(name, score) for name in names for score in scores]


if __name__ == "__main__":
    for name in sys.argv[1:] or ("stroke", "gusto"):
        resolved = resolve({"data": data_of(name), "method": "linear"})
        work = partial(each_in_turn, name, resolved)
        simulate("local", resolved.scenario, resolved.sites, None, work)
        header, rows = table([name], SCORES)
        print(pd.DataFrame(rows, columns=header).to_string(index=False))
