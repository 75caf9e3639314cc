import json
import shutil

import numpy as np
import pytest

import fedmdmn
from fedmdmn.results.sheet import SHEET

AWKWARD = [
    "<script>document.title='x'</script>",
    "$\\frac{a$ & <b>",
    "_東京\x01\u202e",
    '"><img src=x.png>',
]


@pytest.fixture(scope="session")
def awkward_names():
    return AWKWARD


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run on four generated hospitals, with its report."""
    folder = tmp_path_factory.mktemp("report") / "run"
    overrides = {"data.sites": 4, "data.clusters": 2, "method": "mdmn", "rounds": 4}
    fedmdmn.run("hospitals", folder, overrides=overrides, engine="local")
    return folder


@pytest.fixture(scope="session")
def awkward(trained, tmp_path_factory):
    """That run, with awkward names for its sites and classes."""
    folder = tmp_path_factory.mktemp("awkward")
    names = dict(zip(("h01", "h02", "h03", "h04"), AWKWARD, strict=True))
    names |= {"yes": "</text>$x$", "no": "--> نعم"}
    for file in ("result.json", "metrics.jsonl"):
        text = (trained / file).read_text()
        for old, new in names.items():
            text = text.replace(f'"{old}"', json.dumps(new))
        (folder / file).write_text(text)
    fedmdmn.report(folder)
    return folder


@pytest.fixture
def copied(trained, tmp_path):
    """A copy of the run's saved results, to change."""
    (folder := tmp_path / "run").mkdir()
    for file in ("result.json", "metrics.jsonl", "scenario.yaml", SHEET):
        shutil.copy(trained / file, folder)
    return folder


@pytest.fixture
def planted():
    """Make matching weights for sites scattered round some centres, and say which is whose."""

    def make(sites, centres, spread=0.15):
        rng = np.random.default_rng(0)
        whose = rng.permutation(sites) % centres
        points = np.eye(10)[whose] + spread * rng.normal(size=(sites, 10)) / 10**0.5
        apart = np.linalg.norm(points[:, None] - points, axis=2)
        weights = np.exp(-6 * apart / apart.mean(axis=1, keepdims=True)) * (1 - np.eye(sites))
        weights /= weights.sum(axis=1, keepdims=True)
        names = [f"s{i}" for i in range(sites)]
        by_name = {
            s: {d: w for d, w in zip(names, row, strict=True) if d != s}
            for s, row in zip(names, weights.tolist(), strict=True)
        }
        return by_name, dict(zip(names, whose.tolist(), strict=True))

    return make
