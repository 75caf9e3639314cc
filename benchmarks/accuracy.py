"""Score methods at targets whose labels they never see, and save to results/accuracy-SET.json.

    python benchmarks/accuracy.py SET ... [--methods a,b] [--targets aside tuning] [--variant V]

Each score is saved with its rounds, and whether the sources' loss had levelled off. One that is
already saved is not worked out again: delete its line to renew it.
"""

import argparse
import time
from functools import cache

from common import load, save
from fits import SETS, federation, fitted, resolved

from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Rehearser

METHODS = [
    *("auto", "linear", "fedavg", "mdmn", "mdmn-plus", "dann", "mdan", "dan", "adda", "sa"),
    *("tca", "itl", "fada", "fact", "kd3a", "shot", "dualadapt", "fedgkt"),
]
SEEDS = (0, 1, 2)
MANY_SITES = 10
ON_VECTORS = {"dann": {"weight": 0.1}}
"""Better at the tuning targets than the default, which is its paper's."""


def groups(targets, sites):
    """The targets of each fit: one at a time, or in a set of many sites, all together."""
    return [tuple(targets)] if len(sites) > MANY_SITES else [(target,) for target in targets]


def row(method, seed, variant=None):
    """Its key in a results file."""
    return ", ".join(filter(None, (method, variant, f"seed {seed}")))


def missing(name, key, targets):
    return not load(f"accuracy-{name}").get(key, {}).keys() >= set(targets)


def add(name, key, scores, **facts):
    """Put each target's scores in a row of the set's results."""
    file, lead = f"accuracy-{name}", SETS[name].score
    found = {target: {"score": round(own[lead], 5)} | facts for target, own in scores.items()}
    save(file, key, load(file).get(key, {}) | found)
    mean = sum(own["score"] for own in found.values()) / len(found)
    print(name, key, f"{mean:.4f}", facts, f"at {time.process_time():.0f} s", flush=True)


def record(name, fit, method, variant):
    scenario, targets, schedule = fit.plan.scenario, fit.plan.targets, fit.server.schedule
    facts = {"rounds": fit.done} | ({} if schedule.fixed else {"level": schedule.level})
    if method == "auto":
        if scenario.model.encoder == "cnn":  # its network is `mdmn`'s, bit for bit, and is dear
            network = fit.score(targets, model=fit.method.mdmn.model(fit.server))
            add(name, row("mdmn", scenario.seed, variant), network, **facts)
        facts["chosen"] = fit.method.name
    add(name, row(method, scenario.seed, variant), fit.score(targets), **facts)


def compare(name, targets, args):
    with federation(resolved(name)) as sites:

        @cache
        def choice(group, seed):
            rehearser = Rehearser(sites, {"targets": list(group), "seed": seed})
            return rehearser.keys(chosen(rehearser, "auto").candidate)

        def trained(method, group, seed):
            keys = {"lopsided": args.variant == "lopsided"}
            if args.variant == "longer":
                done = load(f"accuracy-{name}")[row(method, seed)][group[0]]["rounds"]
                keys["rounds"] = 2 * done
            if method == "auto":
                return sites.fit(**choice(group, seed) | keys)
            if sites.scenario.data["kind"] != "digits":
                keys["options"] = ON_VECTORS
            return fitted(sites, method, targets=group, seed=seed, **keys)

        for seed in args.seeds:
            for method in args.methods:
                for group in groups(targets, sites.channel.sites):
                    if missing(name, row(method, seed, args.variant), group):
                        record(name, trained(method, group, seed), method, args.variant)


def each_set(measure, description, methods):
    """Call `measure(name, targets, args)` for each set that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--methods", default=methods, type=lambda text: text.split(","))
    parser.add_argument("--targets", default=["aside"], nargs="+", choices=["aside", "tuning"])
    parser.add_argument("--seeds", default=SEEDS, nargs="+", type=int)
    parser.add_argument(
        "--variant",
        choices=["lopsided", "longer"],
        help="skew the targets' class shares, or take twice the rounds of the saved fit",
    )
    args = parser.parse_args()
    for name in args.sets:
        for kind in args.targets:
            if targets := getattr(SETS[name], kind):
                measure(name, targets, args)


if __name__ == "__main__":
    each_set(compare, __doc__, METHODS)
