"""What the gate costs: `python benchmarks/gate.py [METHOD:SET ...]`.

Each site is a target once, in one of up to four fits, with the gate on and with it off.
"""

import sys
from statistics import mean

from common import save
from fits import SETS, federation, resolved

from fedmdmn.scenario import Privacy

FITS = 4
USUAL = [f"linear:{name}" for name in ("heart", "stroke", "gusto", "landmine")]


def scores(sites, method, key, least):
    names, found = sites.channel.sites, {}
    for targets in (names[first::FITS] for first in range(min(FITS, len(names)))):
        fit = sites.fit(method, targets=targets, privacy=Privacy(min_count=least))
        found |= {site: entry[key] for site, entry in fit.score(fit.plan.targets).items()}
    return {site: 100 * value for site, value in found.items() if value is not None}


for case in sys.argv[1:] or USUAL:
    method, name = case.split(":")
    with federation(resolved(name)) as sites:
        on, off = (scores(sites, method, SETS[name].score, least) for least in (5, 1))
    costs = [off[site] - on[site] for site in on]
    figures = {"off": mean(off[site] for site in on), "on": mean(on.values())}
    figures |= {"cost": mean(costs), "worst": max(costs)}
    entry = {"score": SETS[name].score, "targets": len(on)}
    save("gate", case, entry | {key: round(value, 2) for key, value in figures.items()})
