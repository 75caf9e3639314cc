"""Every method, task and encoder on a GPU: a pretend one always, and a real one if there is one.

These need neither Flower, Ray nor any data set: `pytest tests/test_gpu.py -k real`.
"""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import torch
from federations import SHAPES, crash_after, run, scenario, write_sites
from pretend_cuda import CUDA, PretendCuda

import fedmdmn
from fedmdmn.methods import METHODS, method_class
from fedmdmn.models.network import ENCODERS
from fedmdmn.tasks import TASKS

pytestmark = pytest.mark.usefixtures("brief_survey")
needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LABELS = {"classification": {"label": "ill"}, "survival": {"label": "ill", "time": "days"}}


@pytest.fixture(params=["pretend", pytest.param("real", marks=needs_card)])
def gpu(request, monkeypatch, tmp_path):
    monkeypatch.setenv("FEDMDMN_CACHE", str(tmp_path / "cache"))
    if request.param == "real":
        yield request.param
        return
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: None)
    with PretendCuda():
        yield request.param


def trains_resumes_and_predicts(folder, data, method="mdmn", new=None, **keys):
    """Train on the GPU, with a break. The saved model must then predict alike on the CPU."""
    train = {"local_steps": 1, "batch_size": 8} | keys.pop("train", {})
    allow = [*method_class(method).needs, "row-features"]
    keys = scenario(data, method=method, device="cuda", rounds=2, allow=allow, train=train, **keys)
    crash_after(2, keys, folder / "run")
    assert run(keys, folder / "run", resume=True)["devices"] == ["cuda"]
    written = pd.read_csv(folder / "run/predictions.csv").iloc[:, 2:]
    again = fedmdmn.predict(folder / "run", new or next(folder.glob("sites/t.*")))
    written = written.select_dtypes(float)
    np.testing.assert_allclose(again[written.columns], written, rtol=0.01, atol=0.01)


def write_table(folder, **columns):
    """Sources a and b, and a target whose rows are also in a file of their own."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 120))
    table = pd.DataFrame({"site": [*"abt"] * 40, "x": x[0], "ill": (x[0] > x[1]) * 1})
    table = table.assign(days=np.exp(-x[0] + rng.normal(size=120)), **columns)
    table.to_csv(folder / "all.csv", index=False)
    table[table.site == "t"].to_csv(folder / "t.csv", index=False)
    return {"path": str(folder / "all.csv"), "site": "site"}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda on, off: on + off,
        lambda on, off: off.add_(on.sum()),
        lambda on, off: off[on.long()],
        lambda on, off: torch.cat([on[:1] * 2, off]),
        lambda on, off: on.numpy(),
    ],
)
def test_it_refuses_a_tensor_in_the_wrong_place(gpu, mistake):
    on, off = torch.zeros(2).to(CUDA), torch.zeros(2)
    assert (on[off.long()] * off.sum()).cpu().numpy().tolist() == [0, 0]
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|cpu|gpu"):
        mistake(on, off)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(gpu, tmp_path, method):
    trains_resumes_and_predicts(tmp_path, write_sites(tmp_path / "sites"), method)


@pytest.mark.parametrize("method", ["mdmn", "linear"])
@pytest.mark.parametrize("task", TASKS)
def test_every_task(gpu, tmp_path, task, method):
    data = write_table(tmp_path) | {"kind": "table", "task": task, "columns": ["x"]}
    data |= LABELS.get(task, {"label": "days"})
    trains_resumes_and_predicts(tmp_path, data, method, new=tmp_path / "t.csv")


@pytest.mark.parametrize("encoder", [name for name in ENCODERS if name != "pretrained"])
def test_every_encoder(gpu, tmp_path, encoder):
    """On the first kind of data that it takes."""
    model = {"encoder": encoder, "width": 4, "batch_norm": True}
    for modality in ("counts", *SHAPES):
        data = write_sites(tmp_path / modality / "sites", modality=modality)
        with suppress(fedmdmn.UserError):
            return trains_resumes_and_predicts(tmp_path / modality, data, model=model)
    pytest.fail("it refused every kind of data")


@pytest.mark.parametrize("freeze", ["all", 1])
@pytest.mark.parametrize("family", ["bert", "resnet", "dinov2"])
def test_pretrained_encoders(gpu, tmp_path, tiny_models, family, freeze):
    model = {"pretrained": str(tiny_models / family), "freeze": freeze, "width": 4}
    if family != "bert":
        data = write_sites(tmp_path / "sites", dict.fromkeys("abt", 16), "image")
        return trains_resumes_and_predicts(tmp_path, data, model=model)
    data = write_table(tmp_path, note=["good", "bad day"] * 60)
    data |= {"kind": "text", "text": "note", "label": "ill", "max_tokens": 8}
    trains_resumes_and_predicts(tmp_path, data, new=tmp_path / "t.csv", model=model)


@pytest.mark.parametrize(
    "keys",
    [
        {"train": {"stacked": True, "optimiser": "adamw"}},
        {"train": {"optimiser": "adam"}, "participation": {"fraction": 0.5}, "embedding": True},
        {
            "method": "fedavg",
            "options": {"fedavg": {"proximal": 0.1, "local_norm": True}},
            "model": {"width": 8, "batch_norm": True},
        },
    ],
)
def test_other_settings(gpu, tmp_path, keys):
    data = write_sites(tmp_path / "sites", dict.fromkeys("abcdt", 20))
    trains_resumes_and_predicts(tmp_path, data, **keys)


@needs_card
@pytest.mark.parametrize("modality", ["counts", "image", "signal"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_other_data_on_a_real_card(tmp_path, method, modality):
    trains_resumes_and_predicts(
        tmp_path, write_sites(tmp_path / "sites", modality=modality), method
    )


@needs_card
@pytest.mark.parametrize("key", [{}, {"train.precision": "bfloat16"}, {"train.stacked": True}])
def test_a_real_card_scores_as_the_cpu_does(tmp_path, key):
    cpu, cuda = (
        run("hospitals", tmp_path / device, overrides=key | {"method": "mdmn", "device": device})
        for device in ("cpu", "cuda")
    )
    assert cuda["devices"] == ["cuda"]
    assert cuda["targets"]["h01"]["auc"] == pytest.approx(cpu["targets"]["h01"]["auc"], abs=0.03)
