"""Do the same work side by side, and save the times to results/speed.json. Use an idle machine.

    pip install pfl==0.6.0
    python benchmarks/speed.py [flower] [pfl] [bare] [scale]

A time is the median round of training or, for scale, the whole command. Table sites are generated,
and image sites are cut from MNIST and not augmented. Each contender is a script in contenders/.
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
from common import load, save

CONTENDERS = Path(__file__).parent / "contenders"
AS_PFL = {
    "method": "fedavg",
    "train": {"momentum": 0, "learning_rate": 0.2, "weighting": "equal", "augment": False},
}
"""pfl forgets a site's momentum between rounds, so neither side has any."""


def images(sites, **keys):
    data = {"kind": "split", "dataset": "mnist", "sites": {f"s{i}": {} for i in range(sites)}}
    return {"data": data, "targets": ["s0"], "train": {"augment": False}, "device": "cpu"} | keys


def tables(sites, clusters=4, **keys):
    first = "h" + "1".zfill(max(2, len(str(sites))))
    data = {"kind": "hospitals", "sites": sites, "clusters": clusters}
    return {"data": data, "targets": [first], "device": "cpu"} | keys


def contend(script, keys, setting="", environments=({},)):
    """What a contender reports. It has a process for each of `environments`."""
    path = os.pathsep.join([str(CONTENDERS), os.environ.get("PYTHONPATH", "")])
    shared = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": path.rstrip(os.pathsep)}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("a+") as log:
        command = [sys.executable, CONTENDERS / f"{script}.py", json.dumps(keys), setting, folder]
        running = [
            subprocess.Popen(command, env=shared | own, stdout=log, stderr=log)
            for own in environments
        ]
        statuses = [process.wait() for process in running]
        log.seek(0)
        text = log.read()
    if any(statuses) or "RESULT" not in text:
        sys.exit(f"{script} failed:\n{text[-3000:]}")
    return json.JSONDecoder().raw_decode(text.split("RESULT ")[1])[0]


def record(name, ours, other):
    ours, other = (
        {key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in side.items()}
        for side in (ours, other)
    )
    save("speed", name, {"ours": ours, "other": other})
    print(f"{name}: {other['seconds'] / ours['seconds']:.2f}", ours, other, flush=True)


def flower():
    """Both run our mdmn, so only the engines differ, and the models must not."""
    for name, keys in {
        "22 table sites": tables(22, method="mdmn", rounds=12),
        "8 image sites": images(8, method="mdmn", rounds=7),
    }.items():
        ours, other = contend("ours", keys), contend("flower", keys)
        if ours["model"] != other["model"]:
            sys.exit(f"Flower, {name}: the models differ")
        record(f"Flower's simulation, {name}", ours, other)


def _two_of_pfl():
    with socket.create_server(("127.0.0.1", 0)) as free:
        addresses = ",".join([f"127.0.0.1:{free.getsockname()[1]}"] * 2)
    both = {"PFL_WORKER_ADDRESSES": addresses, "GLOO_SOCKET_IFNAME": "lo"}
    return [both | {"PFL_WORKER_RANK": rank} for rank in "01"]


def pfl():
    """On one core, rounds take turns with our local engine's. On two, each side has two workers."""
    for name, keys in {
        "200 table sites": tables(200, rounds=12, **AS_PFL),
        "9 image sites": images(9, rounds=12, **AS_PFL),
    }.items():
        record(f"pfl, {name}, one core", **contend("apple_pfl", keys, "in turn"))
        ours = contend("ours", keys | {"engine": {"workers": 2}})
        record(f"pfl, {name}, two cores", ours, contend("apple_pfl", keys, "alone", _two_of_pfl()))


def bare():
    found = contend("bare", images(4, method="mdmn", rounds=20))
    record("A bare PyTorch loop, 4 image sites, one core", **found)


def whole_run(keys):
    """Memory is the peak of the proportional set size (Linux), over all the command's processes."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "sites.yaml")).write_text(json.dumps(keys))
        command = [sys.executable, "-m", "fedmdmn", "run", file, "--out", Path(folder, "run")]
        began, peak, run = time.perf_counter(), 0, psutil.Popen(command, stdout=subprocess.DEVNULL)
        while run.poll() is None:
            total = 0
            with suppress(psutil.NoSuchProcess):
                for process in (run, *run.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        total += process.memory_full_info().pss
            peak = max(peak, total)
            with suppress(psutil.TimeoutExpired):
                run.wait(1)
        seconds = time.perf_counter() - began
        result = json.loads(Path(folder, "run", "result.json").read_text())
    [scores] = result["targets"].values()
    found = {"seconds": seconds, "gb": peak / 1e9, "accuracy": scores["accuracy"]}
    members = sorted({each["member"] for own in result["blend"].values() for each in own})
    return found | {"exchanges": result["exchanges"], "members": members}


def scale():
    """The default method. Rounds are given, so that neither count of sites converges sooner."""
    keys = {"rounds": 20, "privacy": {"masks": True}}
    few, many = (whole_run(tables(sites, clusters=1, **keys)) for sites in (50, 500))
    record("500 sites, where ours has 50: a whole run with masks", few, many)


def table():
    """The header and rows for docs/results.md."""

    def cost(side):
        seconds = side["seconds"]
        time = f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
        return time + (f", {side['gb']:.1f} GB" if "gb" in side else "")

    rows = [
        [
            name,
            cost(other := pair["other"]),
            cost(ours := pair["ours"]),
            f"{other['seconds'] / ours['seconds']:.2f}",
            f"{100 * other['accuracy']:.1f}, {100 * ours['accuracy']:.1f}",
        ]
        for name, pair in load("speed").items()
    ]
    return ["Against", "Its time", "Ours", "Ratio", "Its accuracy, and ours"], rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (flower, pfl, bare, scale)}
    for part in [parts[name] for name in sys.argv[1:] or parts]:
        part()
