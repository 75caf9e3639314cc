"""`auto` beside each single method, and the forecast beside the sources' own score.

    FEDMDMN_DATA=FOLDER python benchmarks/auto.py [SET...]

Of a set with many sites, a few are held out together, and the rest rehearse once for them all. Each
target is then fitted alone, as it is and made lopsided. It carries on from results/auto.json.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import load, save
from fits import SETS

from fedmdmn.engines.simulation import simulate
from fedmdmn.forecast.auto import Candidate
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.outlook import Outlook
from fedmdmn.forecast.rehearsals import Rehearser
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.federation import Federation

SINGLE = {
    "logistic": Candidate("linear", one_intercept=True),
    **{name: Candidate(name) for name in ("linear", "fedavg", "mdmn-plus")},
}
FORECAST = ("linear", "fedavg", "mdmn-plus")


# Each set's scenario, and how many of its sites are targets. Constants were settled on TUNED alone.
TUNED = {"stroke": ("stroke", 4), "heart": ("heart", 4), "emg": ("emg", 4)}
HELD_OUT = {
    "eeg": ("eeg", 5),
    "gusto": (SETS["gusto"].scenario | {"targets": ["1"]}, 2),
}


def at_target(federation, sources, target, kept, done):
    """Each method's scores there, as it is and lopsided, and its forecast of accuracy."""
    roles, found = {"sources": sources, "targets": [target]}, {}
    rehearser = Rehearser(federation, roles, done)
    for candidate in dict.fromkeys([*SINGLE.values(), kept]):
        found[candidate] = own = {}
        for lopsided in (False, True):
            fitted = federation.fit(**rehearser.keys(candidate), lopsided=lopsided)
            scores = federation.score(fitted, fitted.plan.sites)
            own["lopsided" if lopsided else "as it is"] = {
                name: scores[target][name] for name in ("accuracy", "auc")
            }
            if lopsided or candidate not in [SINGLE[name] for name in FORECAST]:
                continue
            outlook = Outlook(rehearser, candidate.method, forecast=True)
            outlook.rehearse()
            right, rows = np.array(
                [(scores[s]["accuracy"], scores[s]["scored"]) for s in sources]
            ).T
            own["quoted"] = float(np.average(right, weights=rows))
            own["forecast"] = outlook.findings(fitted).targets[target]["forecast"]["accuracy"]
    return {name: found[each] for name, each in (SINGLE | {"auto": kept}).items()}


def measure(name, scenario, count):
    resolved = resolve(scenario, {"forecast": False, "train.stacked": name in ("emg", "eeg")})
    sites = resolved.sites
    targets = [sites[i] for i in np.random.default_rng(0).permutation(len(sites))[:count]]

    def work(channel):
        federation = Federation(channel, resolved.scenario)
        for group in [targets] if len(sites) > 6 else [[target] for target in targets]:
            if not (left := [t for t in group if f"{name}/{t}" not in load("auto")]):
                continue
            sources, done, began = [s for s in sites if s not in group], {}, time.process_time()
            choice = chosen(
                Rehearser(federation, {"sources": sources, "targets": group[:1]}, done), "auto"
            )
            seconds = time.process_time() - began
            print(f"{name}: {choice.candidate.words}, {seconds:.0f} s. {choice.why}")
            for target in left:
                found = at_target(federation, sources, target, choice.candidate, done)
                save("auto", f"{name}/{target}", {"chosen": choice.candidate.words} | found)
        return True

    simulate("local", resolved.scenario, sites, None, work)


def summary():
    scores, forecasts = [], []
    for key, entry in load("auto").items():
        name, target = key.split("/")
        place = {"tuned": name in TUNED, "set": name, "target": target}
        for how in ("as it is", "lopsided"):
            for score in ("accuracy", "auc"):
                own = {method: entry[method][how][score] for method in (*SINGLE, "auto")}
                scores.append(place | {"how": how, "score": score} | own)
        for method in FORECAST:
            own, true = entry[method], entry[method]["as it is"]["accuracy"]
            estimate, low, high = (own["forecast"][k] for k in ("estimate", "low", "high"))
            errors = {"quoted": abs(own["quoted"] - true), "forecast": abs(estimate - true)}
            ranges = {"inside": low <= true <= high, "width": high - low}
            forecasts.append(place | {"method": method} | errors | ranges)

    def show(title, frame):
        print(f"\n{title}\n{(100 * frame.astype(float)).round(1).to_string()}")

    methods = [*SINGLE, "auto"]
    for score, own in pd.DataFrame(scores).dropna().groupby("score"):
        by_set = own.groupby(["tuned", "set"])[methods].mean()
        show(f"Mean {score}, of targets as they are and lopsided", by_set)
        show("Mean over sets", by_set.groupby("tuned").mean())
        under = 100 * (own.fedavg - own.auto)
        print(f"Within 3 of fedavg: {(under <= 3).sum()} of {len(own)}; worst {under.max():.1f}")
    columns = ["quoted", "forecast", "inside", "width"]
    by_set = pd.DataFrame(forecasts).groupby(["tuned", "set", "method"])[columns].mean()
    show("Error in accuracy", by_set)
    show("Mean over sets", by_set.groupby(["tuned", "method"]).mean())
    print("\nChosen:", {key: entry["chosen"] for key, entry in load("auto").items()})


if __name__ == "__main__":
    sets = TUNED | HELD_OUT
    for name in sys.argv[1:] or sets:
        if name != "summary":
            measure(name, *sets[name])
    summary()
