"""How often the intervals of `validate` hold the truth, on generated sites.

    python benchmarks/validation.py [REPEATS]

A fixed equation meets sites whose intercepts, slopes and case mix vary. One site has 40 patients
and the rest 200 to 1,500. A prediction interval counts by the share of new sites whose true score
it holds. With pymare installed, each pooling is also set against it.
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.special import expit

from fedmdmn.forecast.validation.appraising import appraisal
from fedmdmn.forecast.validation.measures import Sample
from fedmdmn.forecast.validation.pooling import Scale, pooled
from fedmdmn.forecast.validation.scores import scores_for
from fedmdmn.privacy.counts import Patients
from fedmdmn.tasks.task import Labels, task_of

TASK = task_of(Labels(task="classification", classes=("no", "yes"), shares=(0.7, 0.3)))
SPREADS = {"clear": 1.0, "slight": 0.4}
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


def setting(count, spread, repeats):
    rng, scores = np.random.default_rng(count), scores_for(TASK.labels)
    new = [truth(*site(rng, spread)) for _ in range(4000)]
    new = {score.name: np.array([each[score.name] for each in new]) for score in scores}
    means = {s.name: Scale.of(s).back(np.mean([*map(Scale.of(s).to, new[s.name])])) for s in scores}
    held, gaps = {score.name: [] for score in scores}, []
    for repeat in range(repeats):
        sizes = [40, *np.exp(rng.uniform(np.log(200), np.log(1500), count - 1)).astype(int)]
        sites = [appraised(rng, rows, site(rng, spread)[0]) for rows in sizes]
        for score in scores:
            name, scale = score.name, Scale.of(score)
            found = pooled(
                scale, own := [each.scaled[name] for each in sites if name in each.scaled]
            )
            inside = (found.prediction[0] <= new[name]) & (new[name] <= found.prediction[1])
            held[name].append((inside.mean(), found.low <= means[name] <= found.high, found.i2))
            if repeat < 25 and find_spec("pymare"):
                gaps.append(gap_from_pymare(scale, own, found))
    keys = "prediction", "confidence", "i2"
    found = {n: dict(zip(keys, np.mean(own, 0).round(3), strict=True)) for n, own in held.items()}
    return found | {"pymare": np.quantile(gaps, [0.5, 0.95, 1]).round(5).tolist() if gaps else None}


def main(repeats):
    results = {"repeats": repeats}
    for name, spread in SPREADS.items():
        for count in (5, 10, 25):
            results[key := f"{count} sites, {name} differences"] = setting(count, spread, repeats)
            print(key, json.dumps(results[key]), flush=True)
    (Path(__file__).parent / "results" / "validation.json").write_text(
        json.dumps(results, indent=1)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
