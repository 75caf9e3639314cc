"""What few exchanges and absent sites cost in accuracy, over three seeds.

python benchmarks/shortcuts.py CASE [METHOD...]      CASE: heart, hospitals, emg or digits
"""

import sys
import tempfile

import numpy as np
from common import save

import fedmdmn

VARIANTS = {
    "standard": {},
    "few exchanges": {"preset": "few-exchanges"},
    "half take part": {"participation.fraction": 0.5},
    "unreliable": {"participation.dropout": 0.2, "participation.stragglers": 0.2},
}
CASES = {  # targets, score, variants
    "heart": (["cleveland", "hungary", "switzerland", "va"], "auc", list(VARIANTS)[:2]),
    "hospitals": (["h01", "h02", "h03", "h04"], "accuracy", list(VARIANTS)),
    "emg": (["female0", "male1", "male7", "male12"], "accuracy", list(VARIANTS)),
    "digits": (["blended"], "accuracy", list(VARIANTS)[:2]),
}


def run(case, keys):
    """The result, and the run's exchanges with a checkpoint only at the start and the end."""
    keys = keys | {"engine.checkpoint_seconds": 1e6}
    with tempfile.TemporaryDirectory() as out:
        result = fedmdmn.run(case, out, overrides=keys, engine="local", report=False)
    return result, result["exchanges"]


def main(case, *methods):
    targets, score, variants = CASES[case]
    for method in methods or ("mdmn", "mdmn-plus"):
        for variant in variants:
            scores = {target: [] for target in targets}
            for target in targets:
                for seed in range(3):
                    keys = {"method": method, "targets": [target], "seed": seed}
                    if (case, variant) == ("digits", "few exchanges"):  # it sets its own rounds
                        keys |= {"rounds": 10, "train.local_steps": 100}
                    result, exchanges = run(case, keys | VARIANTS[variant])
                    scores[target].append(round(result["targets"][target][score], 5))
            entry = {"scores": scores, "exchanges": exchanges}
            save(f"shortcuts-{case}", f"{method}, {variant}", entry)
            print(case, method, variant, np.mean([*scores.values()]).round(4), exchanges)


if __name__ == "__main__":
    main(*sys.argv[1:])
