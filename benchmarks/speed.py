"""Run the same work side by side, and print the ratios.

    pip install pfl==0.6.0
    python benchmarks/speed.py [PART...]

The parts one_core, step, profile and release count CPU time, so they bear a busy machine.
The parts flower, pfl, floor, workers and scale need an idle one. For release, set $FEDMDMN_RELEASE
to a checkout of the version to compare with.

Every contender is a fresh process, in contenders/. Flower's simulation is started on the quiet Ray
cluster that fedmdmn starts, and pfl's processes talk over loopback.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import save

from fedmdmn.scenario import files

AGREEMENT = 0.03
"""The most that two accuracies may differ by, where batches are drawn differently."""
CONTENDERS = Path(__file__).parent / "contenders"
SCRATCH = tempfile.TemporaryDirectory(prefix="speed")
DIGITS = files.read(files.locate("digits"))
AS_PFL = {
    "method": "fedavg",
    "train": {"momentum": 0, "learning_rate": 0.2, "weighting": "equal", "augment": False},
}
"""pfl forgets a site's momentum between rounds, so neither side has any."""


def images(sites, **keys):
    data = {"kind": "split", "dataset": "mnist", "sites": {f"s{i}": {} for i in range(sites)}}
    return {"data": data, "targets": ["s0"], "train": {"augment": False}} | keys


def tables(sites, **keys):
    first = "h" + "1".zfill(max(2, len(str(sites))))
    return {"data": {"kind": "hospitals", "sites": sites}, "targets": [first]} | keys


def stacked(keys):
    return keys | {"train": keys.get("train", {}) | {"stacked": True}}


def peak_memory(processes):
    """Wait for them, and return the most gigabytes (PSS) that they and their children held."""
    peak = 0
    while any(process.poll() is None for process in processes):
        total = 0
        with suppress(psutil.Error):
            for process in (processes[0], *processes[0].children(recursive=True)):
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(2)
    return round(peak / 1e9, 2)


def timed(script, keys, setting="", processes=1, memory=False):
    """Run a contender."""
    out = tempfile.mkdtemp(dir=SCRATCH.name)
    command = [sys.executable, CONTENDERS / f"{script}.py"]
    command += [json.dumps({"device": "cpu"} | keys), setting, out]
    environments = [os.environ | {"OMP_NUM_THREADS": "1"} for _ in range(processes)]
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            addresses = ",".join([f"127.0.0.1:{free.getsockname()[1]}"] * processes)
        for rank, environment in enumerate(environments):
            environment |= {"PFL_WORKER_RANK": str(rank), "PFL_WORKER_ADDRESSES": addresses}
            environment |= {"GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryFile("a+") as log:
        began = time.time()
        running = [psutil.Popen(command, env=e, stdout=log, stderr=log) for e in environments]
        extra = {"gb": peak_memory(running)} if memory else {}
        failed = any([process.wait() for process in running])  # noqa: C419
        log.seek(0)
        text = log.read()
    if failed or "RESULT" not in text:
        sys.exit(f"{script} {setting} failed:\n{text[-3000:]}")
    found = json.loads(text.split("RESULT")[1].splitlines()[0]) | extra
    if "ready" in found:
        found["startup"] = found.pop("ready") - began
    found = {key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in found.items()}
    print(f"  {script} {setting}{' x2' * (processes > 1)}: {found}", flush=True)
    return found | {"setting": f"{setting} x{processes}" if processes > 1 else setting}


def record(name, ours, other, same_bits=False, file="speed"):
    if same_bits and ours["model"] != other["model"]:
        sys.exit(f"{name}: the models differ")
    if abs(ours.get("accuracy", 0) - other.get("accuracy", 0)) > AGREEMENT:
        sys.exit(f"{name}: the accuracies differ")
    save(file, name, {"ours": ours, "other": other})
    print(f"{name}: the other's round takes {other['round'] / ours['round']:.2f} times ours")


def flower():
    for name, keys in {
        "4 table sites": tables(4, rounds=30),
        "22 table sites": tables(22, rounds=8),
        "4 image sites": images(4, rounds=8),
        "22 image sites": images(22, rounds=4),
    }.items():
        record(f"flower, {name}", timed("ours", keys, "ray"), timed("flower", keys), True)


def pfl():
    for name, keys in {
        "22 image sites": images(22, rounds=14, **AS_PFL),
        "200 table sites": tables(200, rounds=30, **AS_PFL),
    }.items():
        ours = timed("ours", keys, "ray")
        settings = [("2 fused", 1), ("1", 2), ("1 fused", 2), ("1 fused compiled", 2)]
        tried = [timed("apple_pfl", keys, s, processes) for s, processes in settings]
        best = min(tried, key=lambda found: found["round"])
        record(f"pfl, {name}", ours, best)
        if "table" in name:
            record(f"pfl, {name}, stacked", timed("ours", stacked(keys), "ray"), best)


def one_core():
    pictures = images(8, rounds=14, **AS_PFL)
    for name, keys, setting in (
        ("200 table sites", tables(200, rounds=12, **AS_PFL), "1 fused"),
        ("8 image sites, default layout", pictures, "1 fused plain"),
        ("8 image sites, channels last", pictures, "1 fused"),
        ("8 image sites, given our layers", pictures, "1 fused winograd"),
    ):
        found = timed("in_turn", keys, setting)
        record(f"pfl, {name}", found["ours"], found["pfl"], file="speed-cpu")
        if "stacked" in found:
            record(f"pfl, {name}, stacked", found["stacked"], found["pfl"], file="speed-cpu")


def profile():
    for name, keys in {
        "Images": images(8, rounds=6, **AS_PFL),
        "Tables": tables(200, rounds=10, **AS_PFL),
        "Tables, stacked": stacked(tables(200, rounds=80, **AS_PFL)),
    }.items():
        save("speed-profile", name, timed("sampled", keys))


def release():
    """Whole runs of mdmn in two long-lived processes, in turn. The least of three times counts."""
    if "FEDMDMN_RELEASE" not in os.environ:
        return print("release: skipped, since $FEDMDMN_RELEASE is not set")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, CONTENDERS / "any_version.py"]
    both = [
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(path)}, **pipes)
        for path in (Path(__file__).parents[1], os.environ["FEDMDMN_RELEASE"])
    ]

    def run(process, keys):
        keys = keys | {"device": "cpu", "method": "mdmn"}
        if process is both[0] and keys["data"]["kind"] == "hospitals":  # the release's network
            keys["model"] = {"width": 64, "view": "plain"}
            keys["train"] = keys.get("train", {}) | {"learning_rate": 0.05, "weight_decay": 3e-3}
        print(json.dumps(keys), file=process.stdin, flush=True)
        found = json.loads(process.stdout.readline())
        return {"round": found["seconds"], "accuracy": found["accuracy"]}

    for name, keys in {
        "22 table sites": tables(22, rounds=15),
        "50 table sites, stacked": stacked(tables(50, rounds=15)),
        "4 image sites": images(4, rounds=5),
    }.items():
        turns = [[run(process, keys) for process in both] for _ in range(3)]
        best = (min(runs, key=lambda found: found["round"]) for runs in zip(*turns, strict=True))
        record(f"the first release's whole run, {name}", *best, file="speed-cpu")
    for process in both:
        process.communicate()


def floor():
    ours = timed("ours", DIGITS, "local")
    record("bare loop, digits", ours, timed("bare", DIGITS))


def step():
    for name, keys in {"digits": DIGITS, "22 table sites": tables(22)}.items():
        found = timed("steps", keys)
        pair = {"round": found["mdmn"]}, {"round": found["fedavg"]}
        record(f"fedavg's step, {name}", *pair, file="speed-cpu")


def workers():
    for name, keys in {"image": images(22, rounds=6), "table": tables(22, rounds=60)}.items():
        two, one = (timed("ours", keys | {"engine": {"workers": n}}, "ray") for n in (2, 1))
        record(f"one worker, 22 {name} sites", two, one, True)


def scale():
    for name, change in {"exact": dict, "stacked": stacked}.items():
        for sites in (50, 500):
            found = timed("ours", change(tables(sites, rounds=30)), "ray", memory=True)
            save("scale", f"{name}, {sites}", found)


if __name__ == "__main__":
    every = one_core, step, profile, release, flower, pfl, floor, workers, scale
    parts = {part.__name__: part for part in every}
    for part in sys.argv[1:] or parts:
        parts[part]()
