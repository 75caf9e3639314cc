"""`coordinate` and `site` as real processes, which share no folder, over TLS on loopback."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from federations import run, wait_until
from processes import free_port, started

ROOT, SITES = Path(__file__).parents[2], ("basel", "bern", "geneva", "zurich")


def write_hospitals(folder):
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for site in SITES:
        age, smoker = rng.integers(30, 90, 80), rng.choice(["yes", "no"], 80)
        ill = age + 15 * (smoker == "yes") + rng.normal(0, 10, 80) > 65
        table = {"age": age, "smoker": smoker, "outcome": np.where(ill, "ill", "well")}
        pd.DataFrame(table).to_csv(folder / f"{site}.csv", index=False)


def test_a_site_and_the_coordinator_are_killed_and_the_model_is_the_simulators(tmp_path):
    home, port = tmp_path / "coordinator", free_port()
    write_hospitals(home / "rehearsal")
    keys = yaml.safe_load((ROOT / "server/scenario.yaml").read_text())
    keys |= {"method": "fedavg", "rounds": 12, "engine": {"checkpoint_seconds": 0}}
    keys |= {"preset": "few-exchanges", "forecast": False, "train": {"local_steps": 2}}
    (home / "study.yaml").write_text(json.dumps(keys))
    run(home / "study.yaml", simulated := tmp_path / "simulated", overrides={"privacy.masks": True})
    coordinate = ["fedmdmn", "coordinate", "study.yaml", f"--address=127.0.0.1:{port}", "--resume"]

    def said(folder, words):
        return words in " ".join((folder / "log").read_text().split())

    def wait_for_round(number):
        file = home / "runs/study/metrics.jsonl"
        wait_until(lambda: file.exists() and file.read_text().count("\n") >= number, "a round", 90)

    with ExitStack() as stack:

        def start(command, folder):
            (folder / "log").touch()
            return stack.enter_context(started(command, folder))[0]

        coordinator, sites = start(coordinate, home), {}
        wait_until(lambda: said(home, "Waiting for"), "the invitations", 90)
        for site in SITES:
            (folder := tmp_path / site).mkdir()
            shutil.move(home / f"rehearsal/{site}.csv", folder / "patients.csv")
            shutil.copy(home / f"coordinator-state/invitations/{site}.json", folder)
            settings = (ROOT / "clients/site.yaml").read_text().replace("zurich", site)
            (folder / "site.yaml").write_text(settings)
            sites[site] = start(["fedmdmn", "site", "site.yaml"], folder)
        wait_for_round(2)
        sites["bern"].kill()
        sites["bern"].wait()
        sites["bern"] = start(["fedmdmn", "site", "site.yaml", "--once"], tmp_path / "bern")
        wait_for_round(7)
        coordinator.kill()
        coordinator.wait()
        assert start(coordinate, home).wait(120) == 0
        assert sites["bern"].wait(30) == 0 and sites["basel"].poll() is None
    assert said(home, '"bern" was started again') and said(home, "open report.html")
    assert said(
        tmp_path / "zurich", '"zurich" has 80 rows, taken to be of 80 patients. It is a target'
    )
    for folder, name in [
        (home / "runs/study", "model.safetensors"),
        (home / "runs/study", "metrics.jsonl"),
        (tmp_path / "zurich/runs/1", "predictions.csv"),
    ]:
        assert (folder / name).read_bytes() == (simulated / name).read_bytes()
    own = [home / "coordinator-state", tmp_path / "zurich/site-state", tmp_path / "zurich/runs"]
    files = [file for folder in own for file in (folder, *folder.rglob("*"))]
    assert len(files) > 20 and not [file for file in files if file.stat().st_mode & 0o077]
