import numpy as np
import rivals
from federations import run, scenario, write_sites
from first_release import weights_in

from fedmdmn.models import store
from fedmdmn.training import harm_check


def test_it_beats_fedavg_where_the_target_is_moved_across_the_boundary(tmp_path):
    data = rivals.moved(tmp_path, [0.85, 0, 0, 0])
    assert rivals.gain(data, rivals.run(data, "mdmn-plus", rho=0)) > 0.05


def test_it_does_not_force_balance_on_a_lopsided_target(tmp_path):
    x, y = rivals.blobs(2, rows=600, spread=0.6)
    kept = (y == 1) | (np.arange(600) < 45)
    sources = {name: rivals.blobs(seed, spread=0.6) for seed, name in enumerate("ab")}
    data = rivals.write(tmp_path / "data", **sources, t=(x[kept], y[kept]))
    result = rivals.run(data, "mdmn-plus")
    assert result["targets"]["t"]["predicted_shares"][1] > 0.85
    assert rivals.gain(data, result) > -0.02


def test_focus_gives_the_near_source_the_larger_share(tmp_path):
    x, y = rivals.blobs(1)
    far = x + np.array([0, 4, 0, 0]), y
    data = rivals.write(tmp_path / "data", near=rivals.blobs(0), far=far, t=rivals.blobs(2))
    assert rivals.run(data, "mdmn-plus", focus=0)["source_weights"] == {"far": 0.5, "near": 0.5}
    assert rivals.run(data, "mdmn-plus", focus=1, rho=0)["source_weights"]["near"] > 0.9


def overlapping(seed, positive):
    rng = np.random.default_rng(seed)
    y = (rng.random(600) < positive).astype(int)
    return rng.normal(size=(600, 4)) + 0.7 * y[:, None], y


def test_a_rare_outcome_is_not_swallowed_at_a_sicker_target(tmp_path):
    sources = {name: overlapping(seed, 0.1) for seed, name in enumerate("abc")}
    data = rivals.write(tmp_path / "data", **sources, t=overlapping(9, 0.3))
    ours, plain = (rivals.run(data, m)["targets"]["t"] for m in ("mdmn-plus", "fedavg"))
    assert ours["auc"] > plain["auc"] - 0.02
    assert ours["predicted_shares"][1] > 0


def test_its_confidence_matches_its_accuracy_where_classes_overlap(tmp_path):
    sites = {name: overlapping(seed, 0.5) for seed, name in enumerate("abct")}
    target = rivals.run(rivals.write(tmp_path / "data", **sites), "mdmn-plus")["targets"]["t"]
    assert abs(target["confidence"] - target["accuracy"]) < 0.05


def test_it_hardly_adapts_where_near_rows_differ_in_class(tmp_path):
    def steadiness(name, make):
        data = rivals.write(tmp_path / name, **{s: make(seed) for seed, s in enumerate("abt")})
        keys = scenario({"kind": "arrays", "path": str(data)}, method="mdmn-plus", rounds=1)
        return run(keys, tmp_path / f"{name}-run")["steadiness"]

    assert steadiness("apart", rivals.blobs) > 0.9
    assert steadiness("overlapping", lambda seed: overlapping(seed, 0.2)) < 0.3


def test_a_target_with_no_firm_start_falls_back_alone_and_is_told(tmp_path):
    """At `lost` the class is in no column, so near rows get unlike predictions."""

    def site(seed, signal):
        rng, y = np.random.default_rng(seed), np.arange(160) % 2
        x = rng.normal(size=(160, 40))
        x[:, :8] = x[:, :8] / 4 + signal * (2 * y[:, None] - 1)
        return x, y

    sites = {"a": site(0, 1), "b": site(1, 1), "t": site(2, 1), "lost": site(3, 0)}
    data = {"kind": "arrays", "path": str(rivals.write(tmp_path / "data", **sites))}
    keys = scenario(data, method="mdmn-plus", rounds=8, targets=["t", "lost"])
    result = run(keys, tmp_path / "run")
    assert result["adaptation"]["t"]["kept"] == 1 and result["adaptation"]["lost"]["kept"] == 0
    assert [w["site"] for w in result["warnings"] if w["kind"] == "adaptation-undone"] == ["lost"]
    assert result["own_models"] == ["lost"]

    run(keys | {"method": "fedavg"}, tmp_path / "plain")
    ours, plain = (store.read(tmp_path / f"{n}/model.safetensors")[0] for n in ("run", "plain"))
    assert all(np.allclose(ours.own["lost"][n], t, atol=1e-5) for n, t in plain.shared.items())


def test_a_lone_target_that_falls_back_gets_the_model_of_fedavg(tmp_path, monkeypatch):
    monkeypatch.setattr(harm_check, "LEAST_AGREEMENT", 2)
    keys = scenario(write_sites(tmp_path / "sites"))
    for name, more in {
        "fedavg": {"method": "fedavg"},
        "fallen": {"method": "mdmn-plus"},
        "kept": {"method": "mdmn-plus", "options": {"mdmn-plus": {"fall_back": False}}},
    }.items():
        run(keys | more, tmp_path / name)
    plain = weights_in(tmp_path / "fedavg")
    assert np.allclose(weights_in(tmp_path / "fallen"), plain, atol=1e-5)
    assert not np.allclose(weights_in(tmp_path / "kept"), plain, atol=1e-5)
