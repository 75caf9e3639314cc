"""A Ray cluster whose second machine has its own files at the paths that the first uses."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from federations import run, saved, scenario, write_sites
from machines import machines, passed_in_isolation
from processes import started

import fedmdmn

OWN_FILES = 'mount --bind "$1" "$2" && cd "$2" && export PYTHONPATH="$2" && shift 2 && exec "$@"'


@pytest.mark.slow
def test_auto_needs_no_shared_file_and_whatever_a_site_lacks_is_named(tmp_path, request):
    if passed_in_isolation(request):
        return
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    here, there = tmp_path / "here", tmp_path / "there"
    keys = scenario(write_sites(here / "sites", target="absent"), method="auto", sites=[*"abt"])
    local = run(keys, tmp_path / "local")
    (there / "sites").mkdir(parents=True)
    for site in "bt":
        shutil.move(here / f"sites/{site}.npz", there / "sites")
    shutil.copytree(Path(fedmdmn.__file__).parent, there / "fedmdmn")
    (here / "own.py").write_text("import torch\nbuild = lambda shape: torch.nn.Linear(4, 3)\n")
    apart = {"other": ["unshare", "--mount", "sh", "-c", OWN_FILES, "sh", there, here]}

    with machines(tmp_path, {"head": "a", "other": "bt"}, apart) as (address, quiet):

        def attempt(out, status, **more):
            file = saved(keys | {"engine": {"address": address}} | more, here / "s.yaml")
            (here / "log").unlink(missing_ok=True)
            with started(["fedmdmn", "run", file, "--out", out], here, **quiet) as (driver, _):
                assert driver.wait(900) == status
            return (here / "log").read_text()

        attempt("joined", 0)
        own = {"method": "fedavg", "model": {"encoder": "own:build"}}
        assert 'site "b": model.encoder: cannot import "own:build"' in attempt("x", 2, **own)
        (there / "sites/t.npz").unlink()
        assert 'site "t": ' in attempt("x", 2)
        (there / "fedmdmn/newer.py").write_text("")
        assert 'the machine of site "b", "t" has another build' in attempt("x", 2)

    result = json.loads((here / "joined/result.json").read_bytes())
    for key in ("targets", "rehearsals", "chosen"):
        assert result[key] == local[key]
    model = "model.safetensors"
    assert (here / "joined" / model).read_bytes() == (tmp_path / "local" / model).read_bytes()
    assert "predictions-elsewhere" in [warning["kind"] for warning in result["warnings"]]
    (kept,) = there.glob("joined/.sites/*.csv")
    lines = (tmp_path / "local/predictions.csv").read_text().splitlines()
    assert kept.read_text().splitlines() == lines[1:]
