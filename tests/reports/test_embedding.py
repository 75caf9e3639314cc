import numpy as np
import pytest

import fedmdmn

ALLOWED = {"embedding": True, "allow": ["row-features"]}


def run(folder, y, keys, report=False):
    """Two sites of 30 rows. `y` is the source's labels and then the target's."""
    (data := folder / "data").mkdir(parents=True)
    x = np.random.default_rng(0).normal(size=(2, 30, 3)).astype("float32")
    for site, rows, labels in zip("ab", x, y, strict=True):
        np.savez(data / f"{site}.npz", x=rows, y=labels)
    task = "regression" if y[0].dtype.kind == "f" else "classification"
    scenario = {"data": {"kind": "arrays", "path": str(data), "task": task}, "targets": ["b"]}
    scenario |= {"method": "mdmn", "rounds": 2, "train": {"validation": 0}, **keys}
    return fedmdmn.run(scenario, folder / "run", engine="local", report=report)


def test_the_embedding_must_be_allowed():
    with pytest.raises(fedmdmn.UserError, match=r"embedding: .*allow: \[row-features\]"):
        fedmdmn.check("hospitals", overrides={"embedding": True, "allow": ["pooled-rows"]})


def test_the_embedding_changes_no_model_and_holds_no_target_label(tmp_path):
    y = np.arange(30) % 2
    plain = run(tmp_path / "plain", (y, y), {})
    drawn = run(tmp_path / "drawn", (y, y), ALLOWED, report=True)
    run(tmp_path / "flipped", (y, 1 - y), ALLOWED)

    def saved(name, file):
        return (tmp_path / name / "run" / file).read_bytes()

    assert saved("plain", "model.safetensors") == saved("drawn", "model.safetensors")
    assert not (tmp_path / "plain/run/embedding.npz").exists()
    assert not (tmp_path / "plain/run/report.html").exists()
    assert "row features" not in plain["sent"]["b"]
    with (
        np.load(tmp_path / "drawn/run/embedding.npz") as one,
        np.load(tmp_path / "flipped/run/embedding.npz") as other,
    ):
        assert np.array_equal(one["label"], other["label"])
        assert np.array_equal(one["label"][one["site"] == 0], y)
        assert not np.array_equal(one["before"], one["after"])
        assert drawn["sent"]["b"]["row features"] == 30 * 4 * (2 * one["after"].shape[1] + 1)
    page = saved("drawn", "report.html").decode()
    assert 'id="embedding-by-site"' in page
    assert "allowed features of single rows to leave" in page


def test_the_sample_is_bounded_and_values_keep_their_units(tmp_path, monkeypatch):
    from fedmdmn.diagnostics import embedding

    monkeypatch.setattr(embedding, "ROWS_IN_ALL", 20)
    y = np.linspace(1000.5, 1100.5, 30)
    run(tmp_path, (y, y), ALLOWED, report=True)
    with np.load(tmp_path / "run/embedding.npz") as saved:
        assert saved["site"].tolist() == [0] * 10 + [1] * 10
        assert np.abs(saved["label"][:10, None] - y).min(axis=1).max() < 1e-2
    assert (tmp_path / "run/figures/embedding-by-class.svg").exists()
