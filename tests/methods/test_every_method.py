"""Every method on every kind of data."""

import json

import numpy as np
import pandas as pd
import pytest
from deployment import deploy, nodes_of
from federations import crash_after, outputs, run, scenario, write_sites

import fedmdmn
from fedmdmn.methods import METHODS, method_class
from fedmdmn.models import store
from fedmdmn.runs.kinds_sent import kinds_sent
from fedmdmn.runs.resolve import resolve

pytestmark = pytest.mark.usefixtures("brief_survey")
KINDS = [(modality, "classification") for modality in ("vector", "counts", "image", "signal")]


def keys_for(method, data, **more):
    return scenario(data, method=method, allow=list(method_class(method).needs), **more)


@pytest.mark.parametrize(("modality", "task"), [*KINDS, ("vector", "regression")])
@pytest.mark.parametrize("method", METHODS)
def test_it_trains_predicts_and_ignores_the_targets_labels(tmp_path, method, modality, task):
    def train(name, target):
        data = write_sites(tmp_path / f"{name}-sites", modality=modality, task=task, target=target)
        return run(keys_for(method, data, rounds=2), tmp_path / name)

    if task == "regression" and not method_class(method).regression:
        with pytest.raises(fedmdmn.UserError, match=f"{method} needs classes"):
            train("first", "true")
        return
    result = train("first", "true")
    assert np.isfinite(result["targets"]["t"]["mae" if task == "regression" else "accuracy"])

    model, network, card = store.read(tmp_path / "first/model.safetensors")
    assert card.inputs.modality == modality
    assert all(tensor.isfinite().all() for tensor in model.shared.values())
    if model.kind == "network":
        moved = network.flat.values != card.network().flat.values
        assert all(moved[network.flat.mask(part)].any() for part in ("encoder", "predictor"))

    written = pd.read_csv(tmp_path / "first/predictions.csv")
    again = fedmdmn.predict(tmp_path / "first", next((tmp_path / "first-sites").glob("t.*")))
    column = "prediction" if task == "regression" else "p_1"
    assert list(again["id"].astype(str)) == list(written["id"].astype(str))
    assert np.allclose(again[column], written[column], atol=1e-5)

    # What hides a target's labels depends on the method and on the reader, but not on the pair.
    if (modality, task) == KINDS[0] or method in ("mdmn", "auto", "oracle"):
        train("second", "shuffled")
        same = outputs(tmp_path / "first") == outputs(tmp_path / "second")
        assert same != method_class(method).sees_target_labels


@pytest.mark.parametrize("method", METHODS)
def test_all_state_is_in_the_context_and_the_checkpoint(tmp_path, method):
    keys = keys_for(method, write_sites(tmp_path / "sites"), rounds=4)
    whole = run(keys, tmp_path / "whole")

    crash_after(4, keys, tmp_path / "resumed")
    resumed = run(keys, tmp_path / "resumed", resume=True)
    assert outputs(tmp_path / "resumed") == outputs(tmp_path / "whole")
    varying = dict.fromkeys(("folder", "seconds", "sent", "exchanges"))
    if method == "mdmn-pooled":  # it gathers the rows again
        varying["traffic"] = None
    assert resumed | varying == whole | varying

    nodes = nodes_of(tmp_path, "abt", [*keys["allow"], "site-models"])
    deploy(tmp_path, keys | {"sites": ["a", "b", "t"]}, nodes)
    lines = [json.loads(line) for s in "at" for line in (tmp_path / s / "sent.jsonl").open()]
    sent = {
        kind for line in lines for kind, *_ in line.get("tensors", {0: [line.get("kind")]}).values()
    }
    assert sent <= set(kinds_sent(resolve(keys).scenario))
    deployed, simulated = outputs(tmp_path / "run"), outputs(tmp_path / "whole")
    assert deployed | {"predictions.csv": ""} == simulated | {"predictions.csv": ""}
    assert (tmp_path / "t/1/predictions.csv").read_bytes() == simulated["predictions.csv"]
