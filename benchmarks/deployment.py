"""The commands of docs/deployment.md, with the coordinator and each site on a host of its own.

    python benchmarks/deployment.py stroke delayed heart faults

`delayed` is stroke with 50 ms added each way. `faults` kills or cuts off a random host at twenty
random moments. Every model must be the simulator's. See hosts.py for what it needs.
"""

import json
import os
import random
import shutil
import sys
import time
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import load, save
from hosts import BRIDGE, PORT, Host, delayed, make_bridge

import fedmdmn
from fedmdmn.data.sets.heart import FILES

DATA = Path(os.environ["FEDMDMN_DATA"])
SCENARIOS = {
    "stroke": {"sites": ["UK", "ITAL", "SWIT", "POLA"], "targets": ["POLA"], "forecast": True},
    "heart": {"sites": list(FILES), "targets": ["hungary"], "method": "mdmn"},
}
FAULTS, FAULTS_A_RUN = 20, 5
CUTS = 1, 5, 20, 70
"""Seconds. A site gives up a connection after 15, and the coordinator misses it after 60."""


def scenario(name):
    return {"data": {"kind": name}} | SCENARIOS[name]


def own_file(name, site, folder):
    if name == "heart":
        return Path(shutil.copy(DATA / "heart_disease" / FILES[site].name, folder)).name
    how = {"encoding": "latin-1"}
    table = pd.read_csv(DATA / "stroke/IST_corrected.csv", dtype=str, na_filter=False, **how)
    table[site == table.COUNTRY].to_csv(folder / "patients.csv", index=False, **how)
    return "patients.csv"


def simulated(name, folder):
    keys = scenario(name) | {"privacy": {"masks": True}}
    fedmdmn.run(keys, folder / name, engine="local", resume=True, report=False)
    return (folder / name / "model.safetensors").read_bytes()


def deployed(name, expected, delay=0, meddle=lambda hosts: None):
    """From the coordinator's start to its exit."""
    with ExitStack() as stack:
        top = Path(stack.enter_context(TemporaryDirectory()))
        names = ["coordinator", *SCENARIOS[name]["sites"]]
        hosts = [stack.enter_context(closing(Host(n, top / s))) for n, s in enumerate(names, 1)]
        home, sites = hosts[0], dict(zip(names[1:], hosts[1:], strict=True))
        (home.folder / "study.yaml").write_text(json.dumps(scenario(name)))
        for site, host in sites.items():
            data = own_file(name, site, host.folder)
            (host.folder / "site.yaml").write_text(f"invitation: {site}.json\ndata: {data}\n")
        if delay:
            stack.enter_context(delayed(home.address, delay))
        began, address = time.perf_counter(), BRIDGE if delay else home.address
        home.start("coordinate", "study.yaml", "--address", f"{address}:{PORT}", "--resume")
        for site, host in sites.items():
            file = home.folder / f"coordinator-state/invitations/{site}.json"
            while not file.exists() and home.process.poll() is None:
                time.sleep(0.1)
            shutil.copy(file, host.folder)
            host.start("site", "site.yaml")
        meddle(hosts)
        assert home.process.wait() == 0, (home.folder / "log").read_text()
        seconds, run = time.perf_counter() - began, home.folder / "runs/study"
        result = json.loads((run / "result.json").read_text())
        assert result["privacy"]["masks"] and (run / "model.safetensors").read_bytes() == expected
        assert (sites[SCENARIOS[name]["targets"][0]].folder / "runs/1/predictions.csv").exists()
        return {"seconds": round(seconds, 1), "exchanges": result["exchanges"]}


def strike(hosts, rng, struck):
    """Each fault comes after a random number of further replies, and then a random pause."""

    def replies():
        logs = (host.folder / "runs/sent.jsonl" for host in hosts[1:])
        return sum(log.read_bytes().count(b"\n") for log in logs if log.exists())

    for _ in range(min(FAULTS_A_RUN, FAULTS - len(struck))):
        due, done = replies() + rng.randint(1, 400), hosts[0].folder / "runs/study/result.json"
        while replies() < due and hosts[0].process.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.1))
        if done.exists() or hosts[0].process.poll() is not None:
            return
        host = hosts[0] if rng.random() < 0.4 else rng.choice(hosts[1:])
        if rng.random() < 0.6:
            host.kill()
            host.start()
            struck.append(f"{host.folder.name} killed")
        else:
            host.cut(seconds := rng.choice(CUTS))
            struck.append(f"{host.folder.name} cut off for {seconds} s")
        print(struck[-1], flush=True)


def faults(folder):
    rng, struck = random.Random(0), []
    for runs, name in enumerate(cycle(SCENARIOS), 1):
        deployed(name, simulated(name, folder), meddle=lambda hosts: strike(hosts, rng, struck))
        if len(struck) == FAULTS:
            return {"runs": runs, "faults": struck}


def table():
    saved = load("deployment")
    names = {
        "stroke": "`stroke`, the default with its forecast",
        "delayed": "The same, with 50 ms added each way",
        "heart": "`heart`, `mdmn`",
    }
    rows = [[names[p], f"{saved[p]['seconds']:.0f}", str(saved[p]["exchanges"])] for p in names]
    return ["Run", "Seconds", "Exchanges"], rows


if __name__ == "__main__":
    make_bridge()
    with TemporaryDirectory() as scratch:
        for part in sys.argv[1:]:
            if part == "faults":
                found = faults(Path(scratch))
            else:
                name, delay = ("stroke", 0.05) if part == "delayed" else (part, 0)
                found = deployed(name, simulated(name, Path(scratch)), delay)
            print(part, found, flush=True)
            save("deployment", part, found)
