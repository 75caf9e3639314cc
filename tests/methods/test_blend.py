import numpy as np
import pandas as pd
import pytest
import torch
from federations import run
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from speakers import lopsided, speakers

import fedmdmn
from fedmdmn.models import store
from fedmdmn.models.blend.classes import Classes
from fedmdmn.models.blend.credit import believed
from fedmdmn.training.class_sums import ClassSums

pytestmark = pytest.mark.usefixtures("brief_survey")


def heads(data, out, options=None, **keys):
    """A run of the heads alone: its target's entry, and its model."""
    keys = {"targets": ["t"], "method": "blend", "forecast": False, "device": "cpu"} | keys
    options = {"blend": {"network": False} | (options or {})}
    result = run(keys | {"options": options}, out, data=data)
    return result["targets"]["t"], store.read(out / "model.safetensors")[0]


def test_the_sums_give_the_pooled_rows_discriminant(tmp_path):
    data = speakers(rows=2000, width=3, classes=3, shift=0.5)
    _, model = heads(data, tmp_path, train={"validation": 0})
    x, y = (np.concatenate([data[site][i] for site in "abc"]) for i in (0, 1))
    z, classes = (x - x.mean(axis=0)) / x.std(axis=0), Classes.among(model.shared)
    pooled = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5).fit(z, y)
    assert np.allclose(classes.means[0], pooled.means_, atol=1e-4)
    assert np.allclose(2 * model.shared["plain.weight"][0], pooled.coef_, atol=0.01)
    cells = [
        (s == i) & (y == k) for s in [np.arange(6000) // 2000] for i in range(3) for k in range(3)
    ]
    within = np.cov(np.concatenate([z[cell] - z[cell].mean(axis=0) for cell in cells]).T)
    whitening = classes.spread.whitened(torch.eye(3).expand(4, 3, 3))[0].numpy()
    assert np.allclose(whitening @ within @ whitening, np.eye(3), atol=0.01)


def test_validation_rows_that_are_in_the_sums_flatter_neither_scores_nor_confidence(tmp_path):
    rng = np.random.default_rng(0)
    means, y = rng.normal(size=(5, 120)) / 8, np.arange(200) % 5
    data = {site: (means[y] + rng.normal(size=(200, 120)), y) for site in "abt"}
    keys = {"targets": ["t"], "method": "blend", "forecast": False, "train": {"validation": 0.3}}
    found = run(keys | {"options": {"blend": {"network": False}}}, tmp_path, data=data)
    target = found["targets"]["t"]
    at_sources = np.mean([source["accuracy"] for source in found["sources"].values()])
    assert at_sources == pytest.approx(target["accuracy"], abs=0.1)
    assert target["confidence"] == pytest.approx(target["accuracy"], abs=0.1)


@pytest.mark.parametrize("made", [lambda site: site, lopsided])
def test_own_means_find_a_targets_classes_whatever_their_shares(tmp_path, made):
    data = speakers(seed=5)
    data["t"] = made(data["t"])
    (own, model), (plain, _) = (
        heads(data, tmp_path / str(means), {"network": True, "own_means": means}, rounds=15)
        for means in (None, False)
    )
    assert own["accuracy"] > 0.95 and own["accuracy"] > plain["accuracy"] + 0.05
    assert own_weight(model) > 0.5


def test_classes_that_overlap_get_no_own_means(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    data = {site: (rng.normal(size=(200, 4)) + y[:, None] / 2, y) for site in "abt"}
    assert heads(data, tmp_path)[1].own["t"]["own.share"] == 0


def test_a_class_of_too_few_patients_at_the_target_keeps_the_sources_mean(tmp_path):
    data = speakers(shift=0.3)
    x, y = data["t"]
    kept = (y != 3) | (np.arange(len(y)) == np.argmax(y == 3))
    lone = np.outer(y[kept] == 3, np.eye(12)[0])

    def moved(least):
        """How far the stored mean follows the lone patient."""
        found = []
        for step in (0, 1):
            out, own = tmp_path / f"{least}-{step}", {"t": (x[kept] + step * lone, y[kept])}
            model = heads(data | own, out, privacy={"min_count": least})[1]
            found.append(model.own["t"]["own.centres"][0, 3])
        return float((found[1] - found[0]).norm())

    assert moved(5) < 0.03 < 0.1 < moved(1)


def test_a_small_wide_source_tells_one_direction_for_each_five_patients(tmp_path, monkeypatch):
    told, ranks = ClassSums._told, []

    def watched(*arguments):
        ranks.append((rows := told(*arguments)).shape[1])
        return rows

    monkeypatch.setattr(ClassSums, "_told", watched)
    heads(speakers("at", rows=60, width=200), tmp_path, train={"validation": 0})
    assert ranks == [12]


def test_novelty_finds_a_class_that_no_source_has(tmp_path):
    data = speakers(classes=5, width=30, shift=0.5)
    data |= {site: tuple(part[data[site][1] < 4] for part in data[site]) for site in "abc"}
    heads(data | {"t": (data["t"][0], None)}, tmp_path)
    novelty, new = pd.read_csv(tmp_path / "predictions.csv").novelty, data["t"][1] == 4
    assert novelty[new].min() > novelty[~new].quantile(0.9)


def test_a_blend_is_one_model_however_it_is_taken_away(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    data = speakers()
    keys = {"targets": ["t"], "method": "blend", "rounds": 3, "device": "cpu"}
    members = run(keys, tmp_path / "run", data=data)["blend"]["t"]
    assert {each["member"] for each in members} == {"mdmn", "linear", "own-means"}
    assert sum(each["weight"] for each in members) == pytest.approx(1, abs=1e-5)
    written, x = pd.read_csv(tmp_path / "run/predictions.csv"), data["t"][0].astype(np.float32)
    model, file = (
        fedmdmn.load(tmp_path / "run"),
        fedmdmn.export(tmp_path / "run", tmp_path / "m.onnx"),
    )
    for found in (
        model.predict(x[:7]).filter(like="p_"),
        model.module()(torch.tensor(x[:7])).detach(),
        runtime.InferenceSession(file).run(None, {"rows": x[:7]})[0],
    ):
        assert np.allclose(found, written.filter(like="p_")[:7], atol=1e-4)
    assert np.allclose(model.predict(x[:7]).novelty, written.novelty[:7], atol=1e-4)
    stored = store.read(tmp_path / "run/model.safetensors")[0]
    assert all(len(x) not in tensor.shape for tensor in (stored.shared | stored.own["t"]).values())


def test_own_means_do_not_cut_up_a_target_of_one_class(tmp_path):
    x, y = load_digits(return_X_y=True)
    eights = 1200 + np.flatnonzero(y[1200:] == 8)  # which are written in several ways
    data = {"a": (x[:600], y[:600]), "b": (x[600:1200], y[600:1200]), "t": (x[eights], y[eights])}
    own, plain = (
        heads(data, tmp_path / str(means), {"network": True, "own_means": means}, rounds=20)[0]
        for means in (True, False)
    )
    assert own["accuracy"] >= plain["accuracy"] > 0.65


def own_weight(model):
    return float(model.own["t"]["own.share"] * model.own["t"]["own.kept"])


def test_own_means_give_way_at_a_target_that_is_like_the_sources(tmp_path):
    x, y = load_digits(return_X_y=True)
    data = {site: (x[i::3], y[i::3]) for i, site in enumerate("abt")}
    assert own_weight(heads(data, tmp_path)[1]) < 0.3


def test_classes_that_only_chance_names_are_not_given_as_sure(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) % 2

    def site(column):
        return rng.normal(size=(200, 6)) + np.outer(6 * y - 3, np.eye(6)[column]), y

    _, model = heads({"a": site(0), "b": site(0), "t": site(1)}, tmp_path)
    assert own_weight(model) < 0.5


def test_to_even_out_a_site_that_looks_like_one_class_earns_no_credit():
    classes = Classes(None, torch.full((4,), 0.25), None, None, None)
    start = torch.eye(4)[[0] * 9 + [1]]
    cut, merged = torch.eye(4)[[0] * 6 + [2] * 3 + [1]], torch.eye(4)[[0] * 10]
    assert believed(classes, cut, cut, start) < 0.2
    assert believed(classes, merged, merged, start) == pytest.approx(0.9)


def test_masks_change_nothing_that_matters(tmp_path):
    data = speakers(rows=60)
    for masks in (False, True):
        heads(data, tmp_path / str(masks), privacy={"masks": masks})
    plain, masked = (pd.read_csv(tmp_path / f"{masks}/predictions.csv") for masks in (False, True))
    assert np.allclose(plain.filter(like="p_"), masked.filter(like="p_"), atol=1e-3)
