"""A round of mdmn on a GPU and on one core, on generated sites. It needs neither Flower nor Ray.

python benchmarks/gpu.py
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import save

from fedmdmn.memory import keep_freed_memory
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve

ROUNDS, ROWS, CLASSES = 8, 256, 4
CASES = {  # sites, a row's shape, settings
    "8 image sites, 32 pixels": (8, (32, 32, 3), {}),
    "4 image sites, 96 pixels": (4, (96, 96, 3), {}),
    "8 signal sites": (8, (16, 256), {}),
    "22 table sites": (22, (20,), {}),
    "200 table sites, stacked": (200, (20,), {"train.stacked": True}),
}


def write_sites(folder, sites, shape):
    """Each class is a pattern under noise, and each site has an offset of its own."""
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(CLASSES, 1, shape[-1]) if len(shape) > 1 else (CLASSES, *shape))
    if len(shape) == 2:  # a signal's class is its frequency
        patterns = np.sin(np.arange(1, CLASSES + 1)[:, None, None] * np.arange(shape[1]) / 4)
    folder.mkdir()
    for site in range(sites):
        y = rng.integers(CLASSES, size=ROWS)
        signal = patterns[y][:, None] if len(shape) == 3 else patterns[y]
        x = (signal + rng.normal(0.2 * rng.normal(), size=(ROWS, *shape))).astype(np.float32)
        x = (128 + 40 * x).clip(0, 255).astype(np.uint8) if len(shape) == 3 else x
        np.savez(folder / f"s{site}.npz", x=x, y=y)
    return {
        "data": {"kind": "arrays", "path": str(folder)},
        "targets": ["s0"],
        "method": "mdmn",
        "rounds": ROUNDS,
    }


def timed(keys, changes, out):
    """The median round after the first. Replies are copied to the CPU, so the GPU has finished."""
    ticks = []
    result = run_into(
        out, resolve(keys, changes), "local", False, lambda *_: ticks.append(time.perf_counter())
    )
    assert result["devices"] == [changes["device"]]
    seconds = float(np.median(np.diff(ticks[1:])))
    return {"round": round(seconds, 4), "accuracy": round(result["targets"]["s0"]["accuracy"], 3)}


def main():
    if not torch.cuda.is_available():
        sys.exit("There is no GPU.")
    keep_freed_memory()
    save("gpu", "machine", f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name, (sites, shape, settings) in CASES.items():
        ways = {"cpu": {"device": "cpu"}, "cuda": {"device": "cuda"}}
        if len(shape) == 3:
            ways["cuda, bfloat16"] = {"device": "cuda", "train.precision": "bfloat16"}
        with tempfile.TemporaryDirectory() as folder:
            keys = write_sites(Path(folder, "sites"), sites, shape)
            found = {way: timed(keys, settings | ways[way], Path(folder, way)) for way in ways}
        save("gpu", name, found)
        print(name, found, flush=True)


if __name__ == "__main__":
    main()
