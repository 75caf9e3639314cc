"""Tiny generated federations, and the means to watch and interrupt their runs."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import fedmdmn
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve

SHAPES = {"vector": (4,), "signal": (2, 48), "image": (16, 16, 3)}
ROWS = {"a": 40, "b": 30, "t": 30}
COMMAND = [sys.executable, "-m", "fedmdmn"]


def write_sites(folder, rows=ROWS, modality="vector", task="classification", target="true"):
    """Write a file a site, and return the `data` block. Sites named t... are the targets.

    Their labels are "true", "shuffled" or "absent"; the inputs are the same in each case.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for number, (site, count) in enumerate(rows.items()):
        rng = np.random.default_rng(number)
        y = rng.permutation(count) % 2
        shape = SHAPES.get(modality, (12,))
        x = rng.normal(size=(count, *shape)) + 0.3 * number
        x += 2 * y.reshape(-1, *[1] * len(shape))
        y = y + rng.normal(size=count) / 4 if task == "regression" else y
        if site.startswith("t"):
            y = {"true": y, "shuffled": rng.permutation(y), "absent": None}[target]
        if modality == "counts":
            words = [" ".join(f"{i}:{round(v)}" for i, v in enumerate(r) if v > 0.5) for r in x]
            lines = (f"{label} {row}\n" for label, row in zip(y, words, strict=True))
            (folder / f"{site}.svmlight").write_text("".join(lines))
            continue
        x = (80 + 30 * x).clip(0, 255).astype(np.uint8) if modality == "image" else x
        np.savez(folder / f"{site}.npz", x=x, **({} if y is None else {"y": y}))
    return {"kind": "text" if modality == "counts" else "arrays", "path": str(folder), "task": task}


def change(file, **edits):
    """Rewrite some arrays of an .npz file, each by a function of its old value."""
    arrays = dict(np.load(file))
    np.savez(file, **arrays | {name: edit(arrays[name]) for name, edit in edits.items()})


def scenario(data, **keys):
    small = {"rounds": 3, "model": {"width": 8}, "train": {"local_steps": 2, "batch_size": 8}}
    return {"data": data, "targets": ["t"], "method": "mdmn", "device": "cpu", **small, **keys}


def saved(keys, path):
    path.write_text(json.dumps(keys))
    return str(path)


def run(keys, out, engine="local", **more):
    return fedmdmn.run(keys, out, engine=engine, report=False, **more)


class Crash(BaseException):
    pass


def crash_after(rounds, keys, out):
    """Leave a run as it is when it dies after writing that round's metrics, before saving it."""

    def on_round(done, total):
        if done == rounds:
            raise Crash

    try:
        run_into(out, resolve(keys, {"engine.checkpoint_seconds": 0}), "local", False, on_round)
    except Crash:
        return
    raise AssertionError("the run finished")


def outputs(folder):
    """The files that must be the same, byte for byte, however a run was carried out."""
    names = ("model.safetensors", "predictions.csv", "metrics.jsonl")
    return {name: Path(folder, name).read_bytes() for name in names}


def environment():
    """For a child process that imports the plug-ins in this folder."""
    support = Path(__file__).parent
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [support, support.parents[1]]))}


def wait_until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def alive(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]
