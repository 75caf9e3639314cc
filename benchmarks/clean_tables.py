"""Generated tables with nothing wrong in them, but much that is awkward.

They have rare outcomes, small sites, skewed columns, gaps, and honest differences between sites:
in the patients, in the outcome's rate and in what predicts it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr


def _column(random, z):
    """One of the shapes that real columns have, rising with the standard normal `z`."""
    rows, u = len(z), ndtr(z)
    match random.choice(11, p=np.array([4, 3, 1, 1, 3, 1, 2, 1, 1, 0.5, 0.5]) / 18):
        case 0:  # a vital sign
            mean = random.choice([7.4, 37, 70, 140, 250])
            return (mean * (1 + random.uniform(0.01, 0.22) * z)).round(2 if mean < 50 else 0)
        case 1:  # a laboratory test
            return np.exp(random.uniform(-1, 6) + random.uniform(0.2, 1.6) * z).round(3)
        case 2:  # a dose, which many do not get
            return np.where(u < random.uniform(0.2, 0.8), 0, np.exp(4 + 0.6 * z).round())
        case 3:  # a count
            return random.poisson(np.exp(random.uniform(-1, 2) + 0.6 * z))
        case 4:  # yes or no, and often rare
            return (u > 1 - random.choice([0.01, 0.05, 0.2, 0.5])).astype(int)
        case 5:  # a grade
            return np.digitize(z, np.linspace(-1.3, 1.3, random.integers(2, 7))) + random.choice(
                [-1, 0, 1]
            )
        case 6:
            return np.array(list("ABCDEFGH"))[(u * random.integers(2, 9) * 0.999).astype(int)]
        case 7:  # a score that is centred on zero
            return z.round(2)
        case 8:  # a change, with heavy tails
            return (z + 0.5 * random.standard_t(2, rows)).round(2)
        case 9:  # per cent, with a ceiling
            return np.minimum(100, 97 + 3 * z).round()
        case _:
            return pd.Timestamp("2020-01-01") + pd.to_timedelta((1500 * u).round(), unit="D")


def clean_table(seed):
    """A frame and the keys of its `data` block. The site `s0` is meant as the target."""
    random = np.random.default_rng(seed)
    count, width = random.choice([2, 3, 3, 4, 5, 8, 15]), random.integers(3, 20)
    sizes = np.exp(random.uniform(np.log(15), np.log(1500), count)).astype(int)
    sizes[1] = max(sizes[1], 300)
    site = np.repeat(np.arange(count), sizes)
    shifts = random.normal(0, random.uniform(0, 0.6), (count, width))
    shifts[0, random.integers(width)] += random.uniform(-1.5, 1.5)
    z = random.normal(size=(len(site), width)) + random.normal(0, 0.5, (len(site), 1))
    z = z / 1.12 * np.exp(random.normal(0, 0.15, (count, width)))[site] + shifts[site]
    effects = random.normal(0, random.uniform(0.2, 2) / width**0.5, width)
    effects = effects * random.normal(1, 0.3, (count, width))
    score = (z * effects[site]).sum(axis=1) + random.normal(0, random.uniform(0, 0.7), count)[site]
    frame = pd.DataFrame({"site": [f"s{s}" for s in site]})
    for i in range(width):
        gaps = random.beta(1, 5, count) * (random.random() < 0.3)
        frame[f"x{i}"] = pd.Series(_column(random, z[:, i])).mask(
            random.random(len(site)) < gaps[site]
        )
    keys = {"site": "site", "label": "y"}
    task = random.choice(["two", "two", "two", "many", "amount", "skewed", "survival"])
    if task == "two":
        rate = random.choice([0.02, 0.05, 0.15, 0.5])
        ill = random.random(len(site)) < expit(score - score[site == 1].mean() + logit(rate))
        ill[np.argsort(-score * (site == 1) + 99 * (site != 1))[:6]] = True
        return frame.assign(y=np.where(ill, "ill", "well")), keys
    noisy = score + random.normal(size=len(site))
    if task == "many":
        edges = np.quantile(noisy, [0.5, 0.8, 0.95])
        names = np.array(["mild", "moderate", "severe", "critical"])
        return frame.assign(y=names[np.digitize(noisy, edges)]), keys
    if task == "survival":
        time = random.exponential(np.exp(-score) * random.choice([300, 3000]))
        end = random.uniform(200, 1000, len(site))
        frame = frame.assign(days=np.ceil(np.minimum(time, end)), y=(time < end).astype(int))
        return frame, keys | {"task": "survival", "time": "days"}
    y = 50 + 5 * noisy if task == "amount" else np.exp(1.5 + 0.7 * noisy)
    return frame.assign(y=y.round(1)), keys | {"task": "regression"}
