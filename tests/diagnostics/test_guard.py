from pathlib import Path

import numpy as np
import pytest
import rivals
import torch
from sklearn.metrics import roc_auc_score

import fedmdmn
from fedmdmn.diagnostics import peer_auc
from fedmdmn.diagnostics.label_conflict import Evidence, find_conflicts


def conflicts(result):
    return {w["site"]: w["message"] for w in result["warnings"] if w["kind"] == "label-conflict"}


def guarded(data, **options):
    """The guard decides before the first round, so a few rounds are enough."""
    return rivals.run(data, "mdmn-plus", rounds=3, rho=0, **options)


def federation(folder, sources="abcd", classes=2, **relabel):
    sites = {name: rivals.blobs(i, classes=classes) for i, name in enumerate(f"{sources}t")}
    sites |= {name: change(*sites[name]) for name, change in relabel.items()}
    return rivals.write(folder / "data", **sites)


def test_an_agreement_table_holds_each_labels_auc_under_each_score():
    torch.manual_seed(0)
    scores, y = torch.randint(5, (60, 3)).float(), torch.arange(60) % 2
    y[:3] = 2
    table = peer_auc.agreement_table(scores, y)
    expected = [[roc_auc_score(y == c, scores[:, k]) for k in range(3)] for c in range(2)]
    np.testing.assert_allclose(table[:2], expected, atol=1e-6)
    assert table[2].tolist() == [0.5] * 3
    two = y < 2
    pairs = peer_auc.pair_table(scores, y)
    between = roc_auc_score(y[two] == 0, (scores[:, 0] - scores[:, 1])[two])
    assert [pairs[0, 1], pairs[1, 0], pairs[0, 2]] == pytest.approx([between, between, 0.5])


def test_rows_of_one_patient_are_worth_one():
    y, unit = torch.tensor([0] * 6 + [1] * 6), torch.tensor([0, 0, 0, 1, 1, 1, *range(2, 8)])
    assert peer_auc.class_units(y, unit, 2).tolist() == [2, 6]


def test_it_names_a_miscoded_source_and_its_classes_and_leaves_it_out(tmp_path):
    data = federation(tmp_path, classes=4, b=lambda x, y: (x, np.array([3, 1, 2, 0])[y]))
    result = rivals.run(data, "mdmn-plus", rho=0)
    assert list(conflicts(result)) == ["b"]
    assert '"0" look like "3", "3" look like "0".' in conflicts(result)["b"]
    assert result["source_weights"]["b"] == result["trained_weights"]["t"]["b"] == 0
    assert max(result["label_conflict"], key=result["label_conflict"].get) == "b"
    assert result["targets"]["t"]["accuracy"] > 0.95


def test_it_wins_back_what_a_large_reversed_source_costs(tmp_path):
    x, y = rivals.blobs(9, rows=1000)
    data = federation(tmp_path, "abc", c=lambda *_: (x, 1 - y))
    assert rivals.gain(data, rivals.run(data, "mdmn-plus", rho=0)) > 0.9


def test_it_names_a_source_whose_labels_are_noise(tmp_path):
    data = federation(tmp_path, d=lambda x, y: (x, np.random.default_rng(0).permutation(y)))
    assert list(conflicts(guarded(data))) == ["d"]


@pytest.mark.parametrize(("sources", "wrong"), [("ab", "b"), ("abcd", "cd")])
def test_without_a_majority_it_says_that_it_cannot_tell(tmp_path, sources, wrong):
    data = federation(tmp_path, sources, **dict.fromkeys(wrong, lambda x, y: (x, 1 - y)))
    result = guarded(data, focus=0)
    assert list(conflicts(result)) == [None]
    assert "cannot tell which is right" in conflicts(result)[None]
    assert set(result["source_weights"].values()) == {1 / len(sources)}


def test_imbalance_is_no_conflict_and_a_silent_guard_changes_nothing(tmp_path):
    def lopsided(x, y):
        kept = (y == 1) | (np.arange(len(y)) < 16)
        return x[kept], y[kept]

    data = federation(tmp_path, a=lopsided, b=lambda x, y: (x[y == 0], y[y == 0]))
    on, off = (guarded(data, guard=guard) for guard in (True, False))
    assert conflicts(on) == {}
    first, second = (Path(r["folder"], "model.safetensors").read_bytes() for r in (on, off))
    assert first == second


@pytest.mark.parametrize(("wrong", "kept"), [("b", False), ("bc", True)])
def test_among_many_a_partial_conflict_that_two_share_is_named_but_kept(tmp_path, wrong, kept):
    def swapped(x, y):
        return x, np.array([3, 1, 2, 0, 4, 5])[y]

    data = federation(tmp_path, "abcdefghi", classes=6, **dict.fromkeys(wrong, swapped))
    result = guarded(data)
    assert set(conflicts(result)) == set(wrong)
    assert ("labels were kept" in conflicts(result)["b"]) == kept
    assert (result["source_weights"]["b"] > 0) == kept


def verdicts(aucs, rows=100, remote=False):
    """For two classes, where all of a source's peers find the same AUC there."""
    count = len(aucs)
    peers = (np.arange(count)[:, None] + np.arange(1, min(count, 9))) % count
    own = np.asarray(aucs, dtype=float)[:, None, None, None] * np.ones((*peers.shape, 2, 2))
    tables = np.where(np.eye(2), own, 1 - own)
    units = np.broadcast_to(np.reshape(rows, (-1, 1)), (count, 2)).astype(float)
    found = find_conflicts(Evidence(peers, tables, own, units, lambda source: remote))
    return {source: finding.verdict for source, finding in found.findings.items()}


@pytest.mark.parametrize(
    ("auc", "rows", "remote", "verdict"),
    [
        (0.1, 100, False, "swapped"),
        (0.1, 100, True, "swapped"),  # renamed, it is as good as the others
        (0.35, 100, True, "different"),
        (0.5, 100, False, "unrelated"),
        (0.5, 100, True, "different"),
        (0.62, 100, False, "different"),
        (0.6, 5, False, None),
    ],
)
def test_the_verdict_allows_for_the_sites_size_and_inputs(auc, rows, remote, verdict):
    assert verdicts([auc] + [0.9] * 9, [rows] + [100] * 9, remote).get(0) == verdict


@pytest.mark.parametrize(("sources", "usual", "spread"), [(4, 0.4, 0.15), (30, 0.5, 0.4)])
def test_honest_sources_are_named_in_about_one_run_of_forty(sources, usual, spread):
    rng, rows = np.random.default_rng(0), 15
    scatter = np.hypot(spread, np.sqrt((2 * rows + 1) / (3 * rows**2)))
    angles = rng.normal(usual, scatter, (200, sources)).clip(-1.5, 1.5)
    assert (angles < -0.3).sum() > 3, "some honest sources must look reversed"
    named = sum(bool(verdicts((1 + np.sin(run)) / 2, rows)) for run in angles)
    assert named <= 9  # 200 runs at that rate stay under ten 97 times in 100


def test_a_source_with_noisy_labels_is_called_hard_and_keeps_them(tmp_path):
    flipped = np.random.default_rng(0).random(240) < 0.3
    result = guarded(federation(tmp_path, d=lambda x, y: (x, y ^ flipped)))
    assert [(w["site"], w["kind"]) for w in result["warnings"]] == [("d", "different-site")]
    assert result["label_findings"]["d"]["auc"] == pytest.approx(0.7, abs=0.06)
    assert result["source_weights"]["d"] == 0.25


@pytest.mark.slow
def test_the_printed_digits_keep_their_labels_though_handwriting_models_fail_on_them(tmp_path):
    keys = {"method": "mdmn-plus", "rounds": 1}
    result = fedmdmn.run("digits", tmp_path, overrides=keys, engine="local", report=False)
    assert result["label_conflict"]["printed"] > 0.25
    assert result["source_weights"]["printed"] > 0
