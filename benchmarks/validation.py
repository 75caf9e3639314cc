"""How often the intervals of `validate` and `adapt` hold the truth, on generated sites.

    python benchmarks/validation.py [validate] [adapt]

A fixed equation meets sites whose intercepts, slopes and case mix vary. One site has 40 patients
and the rest 200 to 1,500. A prediction interval counts by the share of new sites whose true score
it holds. With pymare installed, each pooling is also set against it.
"""

import json
import sys
from collections import defaultdict
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from common import load, save
from scipy.special import expit

from fedmdmn.forecast import labelled
from fedmdmn.forecast.implied import FEW_DRAWS, Belief, implied
from fedmdmn.forecast.recalibration import miscalibration
from fedmdmn.forecast.rehearsals import Rehearsal
from fedmdmn.forecast.replies import Truth
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.forecast.validation.appraising import appraisal
from fedmdmn.forecast.validation.measures import Sample
from fedmdmn.forecast.validation.pooling import Scale, pooled
from fedmdmn.forecast.validation.scores import scores_for
from fedmdmn.privacy.counts import Patients
from fedmdmn.tasks.class_scores import AUC, PREVALENCE
from fedmdmn.tasks.classification import Classification
from fedmdmn.tasks.risks import plain_auc
from fedmdmn.tasks.task import Labels, task_of

TASK = task_of(Labels(task="classification", classes=("no", "yes"), shares=(0.7, 0.3)))
SPREADS, COUNTS = {"clear": 1.0, "slight": 0.4}, (5, 10, 25)
GRID = np.linspace(-5, 5, 401)
WEIGHTS = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()


def site(rng, spread):
    """From a standard normal to a row's predicted and true risks."""
    level, slope, width = rng.normal(0, spread * np.array([0.3, 0.15, 0.15]))

    def risks(z):
        x = 1.2 * np.exp(width) * z
        return expit(x - 1), expit((1 + slope) * x - 1 + level)

    return risks, 1 + slope


def truth(risks, slope):
    predicted, true = risks(GRID)
    events, others = WEIGHTS * true, WEIGHTS * (1 - true)
    return {
        "auc": events @ (others.cumsum() - others / 2) / events.sum() / others.sum(),
        "prevalence": events.sum(),
        "calibration_slope": slope,
        "observed_expected": events.sum() / (WEIGHTS @ predicted),
        "brier": events @ (1 - predicted) ** 2 + others @ predicted**2,
    }


def appraised(rng, rows, risks):
    predicted, true = risks(rng.normal(size=rows))
    y = (rng.random(rows) < true).astype(np.int64)
    sample = Sample(TASK, y, np.stack([1 - predicted, predicted], axis=1), None)
    return appraisal(sample, Patients(None, 5))


def gap_from_pymare(scale, sites, found):
    """In standard errors of the pooled score."""
    from pymare.estimators import VarianceBasedLikelihoodEstimator

    values, errors = np.array(sites).T[..., None]
    fitted = VarianceBasedLikelihoodEstimator(method="REML")
    other = fitted.fit(y=values, v=errors**2, X=np.ones_like(values)).params_
    gaps = (
        scale.to(found.estimate) - other["fe_params"].item(),
        found.tau - other["tau2"].item() ** 0.5,
    )
    return float(np.abs(gaps).max() / other["inv_cov"].item() ** 0.5)


def sizes(rng, count):
    return np.exp(rng.uniform(np.log(200), np.log(1500), count)).astype(int)


def drawn(rng, pools, count):
    """One tiny site, and the rest."""
    tiny, usual = pools
    return [
        tiny[rng.integers(len(tiny))],
        *(usual[i] for i in rng.permutation(len(usual))[: count - 1]),
    ]


def of_validate(spread):
    """Each score's coverage, over 600 draws from a pool of 4,000 sites."""
    rng, scores = np.random.default_rng(0), scores_for(TASK.labels)
    new = [truth(*site(rng, spread)) for _ in range(4000)]
    new = {score.name: np.array([each[score.name] for each in new]) for score in scores}
    means = {s.name: Scale.of(s).back(np.mean([*map(Scale.of(s).to, new[s.name])])) for s in scores}
    pools = [
        [appraised(rng, rows, site(rng, spread)[0]) for rows in own]
        for own in ([40] * 300, sizes(rng, 3700))
    ]
    for count in COUNTS:
        held, gaps = {score.name: [] for score in scores}, []
        for repeat in range(600):
            sites = drawn(rng, pools, count)
            for score in scores:
                name, scale = score.name, Scale.of(score)
                own = [each.scaled[name] for each in sites if name in each.scaled]
                found = pooled(scale, own)
                inside = (found.prediction[0] <= new[name]) & (new[name] <= found.prediction[1])
                held[name].append((inside.mean(), found.low <= means[name] <= found.high, found.i2))
                if repeat < 10 and find_spec("pymare"):
                    gaps.append(gap_from_pymare(scale, own, found))
        keys = "prediction", "confidence", "i2"
        found = {
            n: dict(zip(keys, np.mean(own, 0).round(3), strict=True)) for n, own in held.items()
        }
        yield count, found | {"largest gap from pymare": max(gaps, default=None)}


class Brief(Classification):
    """Only the two scores that are counted, to save time."""

    foreseen = AUC, PREVALENCE

    def measure(self, y, predicted):
        event = y == 1
        auc = plain_auc(predicted[:, 1], event) if 0 < event.sum() < len(y) else np.nan
        return {"auc": auc, "prevalence": event.mean()}


def believed(rng, rows, risks):
    predicted, true = risks(rng.normal(size=rows))
    belief = Belief(torch.tensor(np.log([1 - predicted, predicted]).T), 1.0)
    return belief, TASK.decode(belief.outputs), (rng.random(rows) < true).astype(np.int64)


def of_adapt(spread):
    """How often its 90% ranges hold the true score at a site of 400 rows, over 2,000 sites."""
    rng, task = np.random.default_rng(0), Brief(TASK.labels)

    def rehearsal(rows):
        belief, predicted, y = believed(rng, rows, site(rng, spread)[0])
        found = Truth(
            scores=TASK.shared(y, predicted, Patients(None, 5)),
            intervals=TASK.intervals(y, predicted, None),
            miscalibration=miscalibration(task, belief, torch.from_numpy(y)),
        )
        named = {"site": "", "method": "", "variant": "", "lopsided": False}
        own = implied(task, belief, predicted, FEW_DRAWS)
        return Rehearsal(**named, n=rows, implied=own, truth=found)

    pools = [[*map(rehearsal, own)] for own in ([40] * 100, sizes(rng, 1900))]
    for count in COUNTS:
        held = defaultdict(list)
        for _ in range(2000):
            basis, risks = TrackRecord(rehearsals=drawn(rng, pools, count)), site(rng, spread)
            (belief, before, y), true = believed(rng, 400, risks[0]), truth(*risks)
            blind = implied(task, belief, before)
            for labels in (50, 400):
                sample = labelled.Sample(np.arange(labels), y[:labels], labels)
                after = sample.recalibration(task, belief, basis.prior()).of(belief)
                final = task.decode(after.outputs)
                for name, own in labelled.narrowed(
                    task, basis, blind, before, final, after, sample
                ).items():
                    held[f"{name}, {labels} labels"].append(own.low <= true[name] <= own.high)
        yield count, {name: round(np.mean(own), 3) for name, own in held.items()}


def table():
    """Coverage in percent. For `validate`, the lowest and highest among its scores."""
    found = load("validation")

    def span(spread, count):
        scores = found[f"validate: {count} sites, {spread} differences"].values()
        held = [own["prediction"] for own in scores if isinstance(own, dict)]
        return f"{100 * min(held):.0f} to {100 * max(held):.0f}"

    def pair(labels, count):
        held = found[f"adapt: {count} sites, clear differences"]
        return ", ".join(f"{100 * held[f'{s.name}, {labels} labels']:.0f}" for s in Brief.foreseen)

    rows = {
        "`validate`, 95%: sites differ clearly": partial(span, "clear"),
        "`validate`, 95%: sites are nearly alike": partial(span, "slight"),
        "`adapt`, 90%, AUC and prevalence: 50 of 400 rows labelled": partial(pair, 50),
        "The same, with all 400": partial(pair, 400),
    }
    header = ["Interval", *(f"{count} sites" for count in COUNTS)]
    return header, [[words, *map(cell, COUNTS)] for words, cell in rows.items()]


if __name__ == "__main__":
    for part, measure, name in (
        ("validate", of_validate, "clear"),
        ("validate", of_validate, "slight"),
        ("adapt", of_adapt, "clear"),
    ):
        for count, found in measure(SPREADS[name]) if part in (sys.argv[1:] or [part]) else ():
            save("validation", key := f"{part}: {count} sites, {name} differences", found)
            print(key, json.dumps(found), flush=True)
