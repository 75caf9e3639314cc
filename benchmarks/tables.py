"""Rewrite the tables of docs/results.md and README.md from the saved results.

    python benchmarks/tables.py

A table follows the marker `<!-- table: NAME -->`. If NAME is not in `TABLES`, it is a script in
this folder, whose `table()` gives the header and the rows. A missing result is an error.
"""

import re
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from accuracy import METHODS, SEEDS, row
from common import load
from fits import SETS
from outside import ADAPTERS, SCALINGS

PAGES = [Path(__file__).parents[1] / name for name in ("README.md", "docs/results.md")]
EVERY_METHOD = ("spoken_digits", "emg", "eeg")
BESIDE = {
    "The default": "auto",
    "Logistic regression": "logistic shared",
    "The same, scaled by site": "logistic site",
}
IN_WORDS = {
    "spoken_digits": "Spoken digits",
    "emg": "Arm muscle signals",
    "eeg": "EEG",
    "pacs": "Pictures in another style",
    "reviews": "Reviews of other goods",
    "stroke": "Outcome of a stroke, AUC",
}
DIGITS = ("mnist", "usps", "mnist-m")
PAPER = {
    "fedavg": (94.6, 89.4, 60.8),
    "dann": (97.9, 89.3, 68.8),
    "mdan": (97.2, 90.1, 68.5),
    "mdmn": (98.0, 94.5, 83.8),
}
"""Li, Murias, Major, Dawson and Carlson (2018), in the order of `DIGITS`."""


def scores(name, method, targets=None, variant=None):
    """In percent, (seeds, targets). Outside baselines are not random, unless the rows are."""
    seeds = SEEDS if method in METHODS or variant == "lopsided" else SEEDS[:1]
    saved = (load(f"accuracy-{name}")[row(method, seed, variant)] for seed in seeds)
    return 100 * np.array([[own[t]["score"] for t in targets or SETS[name].aside] for own in saved])


def cell(found, worst=False):
    """The mean, its standard deviation over seeds, and the worst target's mean."""
    text = f"{found.mean():.1f}"
    text += f" ± {found.mean(axis=1).std(ddof=1):.1f}" if len(found) > 1 else ""
    return text + (f" ({found.mean(axis=0).min():.0f})" if worst else "")


def best_of_skada(name, targets=None):
    tried = (f"{adapter} {scaling}" for adapter in ADAPTERS for scaling in SCALINGS)
    return max((scores(name, method, targets) for method in tried), key=np.mean)


def heading(name, targets):
    return f"`{name}`{', AUC' * (SETS[name].score == 'auc')} ({len(targets)})"


def readme():
    def line(name):
        found = (scores(name, method) for method in BESIDE.values())
        return [f"{IN_WORDS[name]} ({len(SETS[name].aside)})", *(f"{s.mean():.1f}" for s in found)]

    return ["Data (targets)", *BESIDE], [line(name) for name in IN_WORDS]


def digits():
    def line(label, method):
        cells = [cell(scores("paper-digits", method, [target])) for target in DIGITS]
        if method in PAPER:
            cells = [f"{ours} [{paper}]" for ours, paper in zip(cells, PAPER[method], strict=True)]
        return [label, *cells]

    rows = [line("Logistic regression", "logistic shared"), line("`fedavg`, source only", "fedavg")]
    rows += [line(f"`{method}`", method) for method in ("dann", "mdan", "mdmn", "auto")]
    return ["Ours [the paper's]", "MNIST", "USPS", "MNIST-M"], rows


def methods():
    lines = {
        "Logistic regression": partial(scores, method="logistic shared"),
        "The same, scaled by site": partial(scores, method="logistic site"),
        "skada's best": best_of_skada,
        **{f"`{method}`": partial(scores, method=method) for method in METHODS},
    }
    rows = [
        [label, *(cell(of(name), worst=True) for name in EVERY_METHOD)]
        for label, of in lines.items()
    ]
    return ["Method", *(heading(name, SETS[name].aside) for name in EVERY_METHOD)], rows


def default_beside(kind, names, variant=None):
    def line(name):
        targets = getattr(SETS[name], kind)
        found = [scores(name, method, targets, variant) for method in BESIDE.values()]
        found += [] if variant else [best_of_skada(name, targets)]
        return [heading(name, targets), *(cell(each, worst=True) for each in found)]

    return ["Data", *BESIDE, *["skada's best"] * (not variant)], [line(name) for name in names]


def convergence():
    """Seed 0's mean score with the rounds that the schedule chose, and with twice as many."""

    def change(name, method):
        saved = load(f"accuracy-{name}")
        fits = (saved[row(method, 0, variant)] for variant in (None, "longer"))
        means = (100 * np.mean([own[t]["score"] for t in SETS[name].aside]) for own in fits)
        return " to ".join(f"{mean:.1f}" for mean in means)

    names = EVERY_METHOD
    rows = [[f"`{m}`", *(change(name, m) for name in names)] for m in ("fedavg", "mdmn")]
    return ["With twice the rounds", *(f"`{name}`" for name in names)], rows


def gate():
    found = {
        name: load("gate")[f"linear:{name}"] for name in ("heart", "stroke", "gusto", "landmine")
    }
    labels = {"cost": "Mean over the sites", "worst": "The site that loses most"}
    rows = [
        [words, *(f"{own[key]:z.2f}" for own in found.values())] for key, words in labels.items()
    ]
    return ["Points of AUC lost", *(f"`{name}`" for name in found)], rows


def audit():
    labels = {"epsilon 3": "3", "epsilon 1": "1", "no noise": "1, with the noise off (200 sites)"}
    bounds = (f"{load('privacy-audit')[key]['at_least']:.2f}" for key in labels)
    return ["Stated epsilon", *labels.values()], [["Shown to be at least", *bounds]]


def dirty():
    faults, clean = load("dirty_tables").values(), load("false_stops")
    generated = clean.pop("generated")
    right = [fault for fault in faults if fault["passed"]]
    stopped = sum("stopped" in fault for fault in right)
    checks = sum(own["targets"] for own in clean.values())
    wrongly = sum(len(own["stopped"]) for own in clean.values())
    return ["Data", "Cases", "Stopped", "Went on, rightly"], [
        ["Planted faults", len(faults), stopped, len(right) - stopped],
        [f"Clean: {len(clean)} bundled and real sets", checks, wrongly, checks - wrongly],
        [
            "Clean: awkward generated tables",
            generated["tables"],
            len(generated["stopped"]),
            generated["tables"] - len(generated["stopped"]),
        ],
    ]


TABLES = {
    "readme": readme,
    "digits": digits,
    "methods": methods,
    "convergence": convergence,
    "aside": partial(default_beside, "aside", ("pacs", "reviews", "stroke", "landmine")),
    "tuning": partial(default_beside, "tuning", ("spoken_digits", "emg", "eeg", "heart")),
    "lopsided": partial(default_beside, "aside", EVERY_METHOD, "lopsided"),
    "gate": gate,
    "audit": audit,
    "dirty": dirty,
}


def markdown(marker):
    name = marker[1]
    header, rows = TABLES[name]() if name in TABLES else import_module(name).table()
    lines = (" | ".join(map(str, line)) for line in (header, ["---"] * len(header), *rows))
    return f"<!-- table: {name} -->\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(re.sub(r"<!-- table: (\S+) -->\n(?:\|.*\n)*", markdown, page.read_text()))
