"""What each part of mdmn-plus is worth. Each row switches off one part, and nothing else.

python benchmarks/ablation.py CASE ...
"""

import sys

from common import load, save
from fits import federation, resolved, score

VARIANTS = {
    "mdmn-plus": {},
    "no matching": {"rho": 0},
    "no near sources": {"focus": 0},
    "no information loss": {"information": 0},
    "no pseudo-labels": {"pseudo_labels": 0},
    "no falling back": {"fall_back": False},
}
CASES = {  # targets, and the parts that are on for such data
    "emg": (["male7", "male12"], ["no matching", "no near sources", "no information loss"]),
    "eeg": (["subject12", "subject13"], ["no falling back"]),
    "pacs": (["sketch", "cartoon"], ["no matching", "no information loss", "no pseudo-labels"]),
}


def main(case):
    targets, variants = CASES[case]
    with federation(resolved(case)) as sites:
        for variant in ["mdmn-plus", *variants]:
            scores = [score(sites, "mdmn-plus", t, "accuracy", VARIANTS[variant]) for t in targets]
            save("ablation", case, load("ablation").get(case, {}) | {variant: scores})
            print(case, variant, scores)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        main(case)
