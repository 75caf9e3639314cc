"""Adapting methods beside `fedavg`, at targets whose rows are resampled.

    python benchmarks/lopsided.py [SET ...]

Each kind of resample takes the next of a data set's targets, the set-aside ones first. The score is
accuracy for classes, since AUC would hide a wrong guess at the class shares.
"""

import sys
from itertools import cycle
from unittest.mock import patch

import numpy as np
from common import load, save
from fits import SETS, federation, resolved, score

from fedmdmn.clients import site_data

FEW = 40


def class_missing(strata, seed, group=None):
    """One class is gone. Of two, a twelfth of one stays."""
    rng, classes = np.random.default_rng(seed), strata.max() + 1
    spared = rng.random(len(strata)) < (1 / 12 if classes == 2 else 0)
    return (strata != rng.integers(classes)) | spared


def few_rows(strata, seed, group=None):
    return np.random.default_rng(seed).permutation(len(strata)) < FEW


KINDS = {"skewed": site_data.lopsided_rows, "class missing": class_missing, "few rows": few_rows}
ROWS = {
    "fedavg": ("fedavg", {}),
    "mdmn-plus": ("mdmn-plus", {}),
    "shot": ("shot", {}),
    "shot, unguarded": ("shot", {"fall_back": False}),
}
NAMES = ["spoken_digits", "emg", "eeg", "pacs", "heart", "hospitals", "stroke", "gusto"]


def main(name):
    data = SETS[name]
    with federation(resolved(name)) as sites:
        cases = zip(KINDS.items(), cycle(data.aside + data.tuning), strict=False)
        for seed, ((kind, rows), target) in enumerate(cases):
            if kind in load("lopsided").get(name, {}):
                continue
            with patch.object(site_data, "lopsided_rows", rows):
                scores = {
                    row: score(sites, method, target, "accuracy", options, lopsided=True, seed=seed)
                    for row, (method, options) in ROWS.items()
                }
            entry = {"target": target} | scores
            save("lopsided", name, load("lopsided").get(name, {}) | {kind: entry})
            print(name, kind, entry)


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        main(name)
