"""One source and many targets: each method's accuracy, and what it costs a site.

    python benchmarks/many_targets.py CASE [METHOD ...]

Bytes are those of the method's own exchanges. Work is counted in the floating-point operations of
matrix products and convolutions, over a fit of four rounds, and given for one round.
"""

import sys
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from common import load, save
from fits import federation, fitted
from torch.utils.flop_counter import FlopCounterMode

from fedmdmn.clients.node import Node
from fedmdmn.runs.resolve import resolve

CASES = {  # scenario, the one source, keys
    "emg, male4": ("emg", "male4", {}),
    "digits, mnist-5k": ("digits", "mnist-5k", {"rounds": 40}),
}
METHODS, COUNTED_ROUNDS = ["fedavg", "shot", "dualadapt", "fedgkt"], 4


def metered(totals, count_work):
    answer = Node.answer

    def wrapper(node, note, inbox):
        if "turn" not in note or note["exchange"].startswith("survey"):
            return answer(node, note, inbox)
        with FlopCounterMode(display=False) if count_work else nullcontext() as counter:
            reply = answer(node, note, inbox)
        if count_work:
            totals[node.name, "work"] += counter.get_total_flops() / COUNTED_ROUNDS
        else:
            totals[node.name, "up"] += sum(tensor.nbytes for tensor in reply.tensors.values())
            totals[node.name, "down"] += sum(tensor.nbytes for tensor in inbox.values())
        return reply

    return patch.object(Node, "answer", wrapper)


def main(case, methods):
    scenario, source, keys = CASES[case]
    found = resolve(scenario, keys)
    targets = [site for site in found.sites if site != source]
    with federation(found) as sites:
        for method in methods:
            totals = Counter()
            with metered(totals, count_work=False):
                scores = sites.score(fitted(sites, method, targets=targets), targets)
            with metered(totals, count_work=True):
                fitted(sites, method, targets=targets, rounds=COUNTED_ROUNDS)
            entry = {"scores": [round(scores[target]["accuracy"], 4) for target in targets]}
            for role, names in (("source", [source]), ("target", targets)):
                entry[role] = {
                    kind: round(np.mean([totals[site, kind] for site in names]))
                    for kind in ("up", "down", "work")
                }
            save("many-targets", case, load("many-targets").get(case, {}) | {method: entry})
            print(case, method, np.mean(entry["scores"]).round(4), entry["source"], entry["target"])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or METHODS)
