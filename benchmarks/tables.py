"""Rewrite the tables of docs/results.md and docs/speed.md from the saved results.

python benchmarks/tables.py
"""

import re
from pathlib import Path

import numpy as np
from common import load
from fits import RIVALS, SETS
from lopsided import ROWS as LOPSIDED_ROWS
from shortcuts import CASES as SHORTCUT_CASES

PAGES = [
    Path(__file__).parents[1] / "docs" / name
    for name in ("results.md", "sites.md", "speed.md", "study.md")
]
METHODS = [
    *("linear", "fedavg", "mdmn", "mdmn-plus", "dann", "fact", "kd3a", "mdan", "dan", "adda"),
    *("sa", "tca", "itl", "fada"),
]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def cell(scores, targets=None):
    """Mean over targets and seeds in percent, and the deviation over seeds where there are some."""
    if not scores:
        return ""
    seeds = 100 * np.mean(list(zip(*(scores[t] for t in targets or scores), strict=False)), axis=1)
    return f"{seeds.mean():.1f}" + (f" ± {seeds.std(ddof=1):.1f}" if len(seeds) > 1 else "")


def methods():
    rivals = {name: RIVALS[name] for name in ("emg", "heart")}

    def row(label, kind, method):
        found = {name: load(f"{kind}-{name}").get(method, {}) for name in rivals}
        whole = {name: found[name].keys() >= set(targets) for name, targets in rivals.items()}
        return [label, *(cell(found[n], rivals[n]) if whole[n] else "" for n in rivals)]

    rows = [row(f"`{method}`", "accuracy", method) for method in METHODS]
    rows += [row(f"pooled {method}", "outside", method) for method in load("outside-heart")]
    return table(["Method", *(f"`{name}`" for name in rivals)], [r for r in rows if any(r[1:])])


def headline(group):
    """The `group` of each set's targets, tuning or aside, for the methods that have them all."""
    rows, ours = [], ("linear", "fedavg", "mdmn", "mdmn-plus")
    for name, data in SETS.items():
        results, targets = load(f"accuracy-{name}"), getattr(data, group)
        targets = [target for target in targets if target in results.get("fedavg", {})]
        if not targets:
            continue
        whole = {m: results[m] for m in ours if results.get(m, {}).keys() >= set(targets)}
        changes = [
            np.mean(whole[method][target]) - np.mean(whole["fedavg"][target])
            for method in whole.keys() & {"mdmn", "mdmn-plus"}
            for target in targets
        ]
        label = f"`{name}`" + " (AUC)" * (data.score == "auc")
        cells = (cell(whole.get(method), targets) for method in ours)
        rows.append([label, len(targets), *cells, f"{100 * min(changes):+.1f}" if changes else ""])
    return table(["Data", "Targets", *(f"`{m}`" for m in ours), "Worst target"], rows)


def lopsided():
    rows = [
        [f"`{name}`", kind, *(f"{100 * entry[row]:.1f}" for row in LOPSIDED_ROWS)]
        for name, cases in load("lopsided").items()
        for kind, entry in cases.items()
    ]
    return table(["Data", "Target", *(f"`{row}`" for row in LOPSIDED_ROWS)], rows)


def planted():
    rows, keys = [], ["fedavg", "fedavg without", "mdmn-plus", "mdmn-plus without"]
    for case, runs in load("guard-planted").items():
        named = sum(len({*run["corrupted"]} & {*run["accused"]}) for run in runs)
        wrong = sum(len({*run["accused"]} - {*run["corrupted"], None}) for run in runs)
        low, high, ours, best = (np.mean([run[key] for run in runs]) for key in keys)
        rows.append(
            [
                f"`{case}`",
                f"{named} of {sum(len(run['corrupted']) for run in runs)}",
                wrong,
                *(cell({case: [run[key] for run in runs]}) for key in keys),
                f"{(ours - low) / (high - low):.0%}" if high - low > 0.02 else "No gap",
                f"{(ours - low) / (best - low):.0%}",
            ]
        )
    scores = ["`fedavg`", "Without them", "`mdmn-plus`", "Without them"]
    return table(["Data", "Named", "Wrongly named", *scores, "Won back", "Strictly"], rows)


def accusations():
    def row(case, runs):
        sources, accused = sum(r["sources"] for r in runs), sum(len(r["accused"]) for r in runs)
        caught, odd = (
            sum(r["swapped"] in r[f"then {key}"] for r in runs) for key in ("accused", "different")
        )
        return [
            f"`{case}`",
            f"{accused} of {sources:,} ({accused / sources:.1%})",
            sum(len(r["different"]) for r in runs),
            f"{caught} of {len(runs)}",
            odd,
            sum(len({*r["then accused"]} - {r["swapped"], None}) for r in runs),
        ]

    heading = ["Clean: accused", "Different", "Swap: caught", "Only different", "Others accused"]
    return table(["Data", *heading], [row(*each) for each in load("guard-accusations").items()])


def identical():
    rows = [
        [
            f"`{case}`",
            f"{max(r['weight'] for r in runs):.3f}",
            *(f"{sum(bool(r[k]) for r in runs)} of {len(runs)}" for k in ("told apart", "named")),
        ]
        for case, runs in load("identical").items()
    ]
    return table(["Data", "Largest weight", "Runs that tell two apart", "Runs that name one"], rows)


def verdicts():
    def count(case, studies, rule):
        right = "a harmful" if case.startswith("planted") else ""
        found = sum(any(v.startswith(right) for v in study[rule]) for study in studies)
        return f"{found} of {len(studies)}"

    rows = [
        [f"`{case}`", *(count(case, studies, rule) for rule in ("now", "by seeds alone"))]
        for case, studies in load("study-verdicts").items()
    ]
    return table(["Case", "Studies with a verdict", "By seeds alone, uncorrected"], rows)


def graph():
    names = {
        "spearman": "`rotated`: Spearman correlation of the target's weights with nearness",
        "neighbours": "`rotated`: sites, of 6, whose strongest edge is to a neighbour",
        "rand": "`hospitals`: adjusted Rand index of the graph's groups against the planted ones",
    }
    rows = [
        [names[key], ", ".join(f"{round(run[key], 2):g}" for run in runs)]
        for runs in load("graph").values()
        for key in runs[0]
    ]
    return table(["Measure", "Each seed"], rows)


def whole_run():
    rows = [
        [f"`fedmdmn run {name}`", f"{r['seconds']} s", f"{r['peak_gb']} GB", f"{r['accuracy']:.1%}"]
        for name, r in load("whole-run").items()
    ]
    return table(["Command", "Time", "Peak memory", "Accuracy"], rows)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def speed():
    rows = []
    for name, pair in sorted(load("speed").items()):
        ours, other = pair["ours"], pair["other"]
        rows.append(
            [
                name[0].upper() + name[1:] if name.startswith(("flower", "one", "bare")) else name,
                duration(other["round"]),
                duration(ours["round"]),
                f"{other['round'] / ours['round']:.2f}",
                *(f"{run['startup']:.0f} s" if "startup" in run else "" for run in (other, ours)),
            ]
        )
    return table(["Against", "Its round", "Ours", "Ratio", "Its start-up", "Ours"], rows)


def speed_cpu():
    rows = [
        [
            name.replace("the first", "The first"),
            *(duration(pair[side]["round"]) for side in ("other", "ours")),
            f"{pair['other']['round'] / pair['ours']['round']:.2f}",
            *(
                f"{pair[side]['accuracy']:.1%}" if "accuracy" in pair[side] else ""
                for side in ("other", "ours")
            ),
        ]
        for name, pair in load("speed-cpu").items()
    ]
    return table(["Against", "Its CPU time", "Ours", "Ratio", "Its accuracy", "Ours"], rows)


def speed_profile():
    found = load("speed-profile")
    parts = [part for part in next(iter(found.values()), {}) if part != "setting"]
    rows = [[part, *(f"{shares[part]:.0%}" for shares in found.values())] for part in parts]
    return table(["", *found], rows)


def gpu():
    ways = ("cpu", "cuda", "cuda, bfloat16")
    rows = [
        [name, *(duration(found[way]["round"]) if way in found else "" for way in ways)]
        for name, found in load("gpu").items()
        if name != "machine"
    ]
    return table(["A round of", "One core", "GPU", "GPU, bfloat16"], rows)


def scale():
    rows = [
        [*name.split(", "), duration(r["round"]), f"{r['startup']:.0f} s", f"{r['gb']} GB"]
        for name, r in load("scale").items()
    ]
    return table(["Mode", "Sites", "A round", "Start-up", "Peak memory"], rows)


def shortcuts():
    results = [load(f"shortcuts-{case}") for case in SHORTCUT_CASES]
    rows = []
    for key, first in load("shortcuts-emg").items():
        method, variant = key.split(", ")
        scores = (cell(found.get(key, {}).get("scores")) for found in results)
        rows.append([f"`{method}`", variant, *scores, first["exchanges"]])
    return table(["Method", "", *(f"`{c}`" for c in SHORTCUT_CASES), "Exchanges on `emg`"], rows)


TABLES = {
    "aside": lambda: headline("aside"),
    "tuning": lambda: headline("tuning"),
    "lopsided": lopsided,
    "methods": methods,
    "planted": planted,
    "accusations": accusations,
    "identical": identical,
    "verdicts": verdicts,
    "graph": graph,
    "whole-run": whole_run,
    "speed": speed,
    "speed-cpu": speed_cpu,
    "speed-profile": speed_profile,
    "gpu": gpu,
    "scale": scale,
    "shortcuts": shortcuts,
}

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(
            re.sub(
                r"<!-- table: (\S+) -->\n(?:\|.*\n)*",
                lambda match: f"<!-- table: {match[1]} -->\n{TABLES[match[1]]()}",
                page.read_text(),
            )
        )
