"""Generated shifts, each of a kind that some method should undo, and runs on them."""

from tempfile import mkdtemp

import numpy as np

import fedmdmn


def blobs(seed, rows=240, classes=2, spread=0.4):
    """Classes in a row along the first of four columns, two apart and centred on zero."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    x = rng.normal(scale=spread, size=(rows, 4))
    x[:, 0] += 2 * y - (classes - 1)
    return x, y


def write(folder, **sites):
    folder.mkdir()
    for name, (x, y) in sites.items():
        np.savez(folder / f"{name}.npz", x=x.astype(np.float32), y=y)
    return folder


def moved(folder, by):
    """The target is the sources, moved `by` a vector."""
    x, y = blobs(2)
    return write(folder / "data", a=blobs(0), b=blobs(1), t=(x + by, y))


def shortcut(folder):
    """The second column also tells the class at the sources. At the target it is merely large."""
    sites = {name: blobs(seed) for seed, name in enumerate("abt")}
    for name, (x, y) in sites.items():
        x[:, 1] += 2.5 if name == "t" else y - 0.5
    return write(folder / "data", **sites)


def outvoted(folder):
    """The largest source labels its rows by another column; three small ones agree."""
    x, _ = blobs(3, rows=1000)
    small = {name: blobs(seed, rows=100) for seed, name in enumerate("abc")}
    return write(folder / "data", **small, odd=(x, (x[:, 1] > 0).astype(int)), t=blobs(4))


def run(data, method, rounds=24, **options):
    scenario = {
        "data": {"kind": "arrays", "path": str(data)},
        "targets": ["t"],
        "method": method,
        "rounds": rounds,
        "model": {"width": 64, "dropout": 0.2, "view": "plain"},
        "train": {"local_steps": 5, "batch_size": 64, "learning_rate": 0.05, "weight_decay": 3e-3},
        "allow": ["row-features"] if method == "itl" else [],
        "options": {method: options},
    }
    return fedmdmn.run(scenario, mkdtemp(dir=data.parent), engine="local", report=False)


def gain(data, result):
    """A run's accuracy at the target, less FedAvg's on the same data."""
    return result["targets"]["t"]["accuracy"] - run(data, "fedavg")["targets"]["t"]["accuracy"]
