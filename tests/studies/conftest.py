import numpy as np
import pytest

from fedmdmn.studies.fits import Fitter
from fedmdmn.studies.trials import Templates


@pytest.fixture
def federation(tmp_path):
    """Write generated sites, each shifted by its offset, and return a scenario's keys."""

    def write(offsets, unlabelled=(), task="classification", **keys):
        folder, rng = tmp_path / "sites", np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        for site, offset in offsets.items():
            y = rng.integers(0, 2, 80)
            x = rng.normal(size=(80, 3)) + [[2, 2, 0]] * y[:, None] + [0, 0, offset]
            labels = {} if site in unlabelled else {"y": y * 1.0 if task == "regression" else y}
            np.savez(folder / f"{site}.npz", x=x, **labels)
        data = {"kind": "arrays", "path": str(folder), "task": task}
        small = {"method": "fedavg", "rounds": 2, "model": {"width": 8}}
        return {"data": data, "targets": [next(iter(offsets))], **small, **keys}

    return write


@pytest.fixture
def no_linear(monkeypatch):
    """For tests that do not judge that baseline, which is half of a small comparison's runs."""
    monkeypatch.setattr(Templates, "linear", lambda templates: [])


@pytest.fixture
def made(monkeypatch):
    """The scenario of each fit that is really made in this process, but the linear baseline's."""
    scenarios, make = [], Fitter.make

    def watched(fitter, out, trial):
        if trial.resolved.scenario.method != "linear":
            scenarios.append(trial.resolved.scenario)
        return make(fitter, out, trial)

    monkeypatch.setattr(Fitter, "make", watched)
    return scenarios
