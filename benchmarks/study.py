"""How often a study reports an effect that is not there, or misses one; and how long it takes.

python benchmarks/study.py verdicts [CASE...]      CASE: identical, coins, planted, planted-large
python benchmarks/study.py time CHECKOUT           against a checkout of the first release

`verdicts` carries on from its saved results. Delete those to begin again.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import load, save

from fedmdmn.studies import paired
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.experiments import Bench, LeaveOut
from fedmdmn.studies.layouts import layouts_of
from fedmdmn.studies.statistics import interval
from fedmdmn.studies.trials import Templates
from fedmdmn.tasks import score_named

STUDIES = {"identical": 20, "coins": 40, "planted": 20, "planted-large": 10}
SOURCES, ROWS, SEEDS = "abcde", 200, 5


def generated(case, number, folder):
    """Six sites drawn afresh from one distribution.

    With `coins` the target's labels are tosses, so no source's true effect on the AUC differs from
    zero at all. With `planted`, source `a` has its classes swapped; `planted-large` also
    has five times the rows at the target.
    """
    rng = np.random.default_rng([list(STUDIES).index(case), number])
    for site in "t" + SOURCES:
        rows = 5 * ROWS if case == "planted-large" and site == "t" else ROWS
        x = rng.normal(size=(rows, 10))
        signal = 0 if case == "coins" and site == "t" else x[:, :3].sum(axis=1)
        np.savez(folder / f"{site}.npz", x=x, y=(signal + rng.logistic(size=rows) > 0).astype(int))
    return {
        "data": {"kind": "arrays", "path": str(folder)},
        "targets": ["t"],
        "method": "fedavg",
        "rounds": 6,
        "seed": number * SEEDS,
        "harm": [{"site": "a", "kind": "swap-classes"}] * case.startswith("planted"),
    }


def one_study(case, number, folder):
    """The effects of `fedmdmn study`, without the runs that give its signals."""
    templates = Templates(generated(case, number, folder), None)
    template = templates.get("fedavg")
    scores = [*map(score_named, ["auc"] if case == "coins" else ["auc", "brier"])]
    batch = Batch(folder / "out", "study", templates.base, "local", progress=False)
    (layout,) = layouts_of(template, None)
    bench = Bench(template, layout, templates.seeds(SEEDS), scores[0], batch, layout.sources)
    batch.complete(experiment := LeaveOut(bench))
    assert not batch.faults, batch.faults
    family, found = len(SOURCES) * len(scores), {"now": [], "by seeds alone": []}
    for score in scores:
        for site in SOURCES:
            effect = experiment.effect("t", site, score, family)
            plain = (
                effect.model_copy(update={"interval": interval(effect.values)})
                if score is scores[0]
                else None
            )
            for rule, each in zip(found, (effect, plain), strict=True):
                if each and (word := paired.verdict(each)) != "unclear":
                    found[rule].append(f"{site} {word} {score.name}")
    return found


def verdicts(*cases):
    for case in cases or STUDIES:
        rows = load("study-verdicts").get(case, [])
        for number in range(len(rows), STUDIES[case]):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(one_study(case, number, Path(folder)))
            save("study-verdicts", case, rows)
        print(case, {rule: sum(bool(row[rule]) for row in rows) for rule in rows[0]})


def time(checkout):
    """The whole command's CPU time, from start to report."""
    roots = {"first release": Path(checkout).resolve(), "now": Path(__file__).resolve().parents[1]}
    command = [sys.executable, "-m", "fedmdmn", "study", "negative-transfer", "--engine", "local"]
    seconds = {}
    for name, root in roots.items():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                command, cwd=folder, env=os.environ | {"PYTHONPATH": str(root)}, check=True
            )
        seconds[name] = round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, 1)
    save("study-time", "negative-transfer", seconds)
    print(seconds)


if __name__ == "__main__":
    {"verdicts": verdicts, "time": time}[sys.argv[1]](*sys.argv[2:])
