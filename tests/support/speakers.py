"""Generated sites whose classes stand apart, but lie somewhat elsewhere at each site."""

import numpy as np


def speakers(sites="abct", rows=160, classes=4, width=12, shift=0.9, seed=0):
    """Each site's `(x, y)`."""
    rng = np.random.default_rng(seed)
    means, found = 1.6 * rng.normal(size=(classes, width)), {}
    for site in sites:
        y = rng.permutation(rows) % classes
        own = means + shift * (rng.normal(size=means.shape) + 2 * rng.normal(size=width))
        found[site] = own[y] + rng.normal(size=(rows, width)), y
    return found


def lopsided(site, keep=(1, 1, 0.15, 0.15)):
    x, y = site
    kept = np.random.default_rng(0).random(len(y)) < np.array(keep)[y]
    return x[kept], y[kept]


def accuracy(predictions, y):
    return (predictions.prediction.astype(int).to_numpy() == y).mean()
