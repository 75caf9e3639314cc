from types import SimpleNamespace

import pytest
import torch
from federations import run, scenario, write_sites

from fedmdmn import RunError
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.diagnostics.warnings import far_targets, no_better_than_trivial, one_class, worsening
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.results.sites import Target
from fedmdmn.runs.results import bound_terms
from fedmdmn.tasks.classification import Classification
from fedmdmn.tasks.task import Labels, task_of

PLAN = SimpleNamespace(
    sources=("a", "b"),
    targets=("t",),
    index={"t": 2},
    labels=SimpleNamespace(classes=("no", "yes")),
    is_target=lambda: torch.tensor([False, False, True]),
)


def kinds(scores, shares, final):
    curve = [
        {"validation": {"a": {"score": score}, "b": {}, "t": {"predicted_shares": [s, 1 - s]}}}
        for score, s in zip(scores, shares, strict=True)
    ]
    found = worsening(PLAN, curve, {"t": Target(n=9, predicted_shares=[final, 1 - final])})
    return [notice.site for notice in found]


def test_a_fall_at_the_sources_and_a_collapse_at_a_target_are_each_warned_of():
    assert kinds([0.9] * 4, [0.5] * 4, 0.5) == []
    assert kinds([0.9, 0.9, 0.8, 0.7], [0.5] * 4, 0.5) == [None]
    assert kinds([0.9] * 4, [0.5, 0.6, 0.9, 1], 1) == ["t"]


def test_a_collapse_seen_only_in_the_thinned_rows_is_not_one():
    assert kinds([0.9] * 4, [0.5, 0.6, 0.9, 1], 0.5) == []


def test_only_a_target_far_from_every_source_is_called_far():
    def far(to_a, to_b, floor=0):
        values = torch.tensor([[0, 1, to_a], [1, 0, to_b], [to_a, to_b, 0.0]])
        floors = floor * (1 - torch.eye(3))
        return list(far_targets(PLAN, Distances(values, floors / 3, floors)))

    assert not far(1.5, 9)
    assert not far(3, 9, floor=2)
    assert "3.0 times" in far(3, 9)[0].message


def test_the_bound_leaves_out_the_error_of_a_source_that_has_no_score():
    sources = {"a": Target(n=5, accuracy=0.75), "b": Target(n=5, accuracy=None)}
    terms = bound_terms(
        Classification, {"a": 0.125, "b": 0.375, "t2": 0.5}, {"a": 4, "b": 8}, sources
    )
    assert terms.plain() == {"source_error": 0.25, "distance": 7}


def test_a_target_that_gets_one_class_throughout_is_warned_of_without_its_labels():
    def found(**entry):
        return [notice.message for notice in one_class(PLAN, "t", Target(**{"n": 200} | entry))]

    assert 'names "yes" for 100.0% of rows' in found(predicted_shares=[0, 1])[0]
    assert found(predicted_shares=[0.95, 0.05]) == found(predicted_shares=[1, 0], n=5) == []
    assert found() == []


def test_a_larger_error_than_the_trivial_one_is_warned_of_and_a_smaller_is_not():
    def warned(mae):
        entry = Target(n=9, mae=mae, trivial={"mae": 2})
        return bool(list(no_better_than_trivial(task_of(Labels(task="regression")), "t", entry)))

    assert warned(3) and not warned(1)


def test_a_methods_records_are_kept_and_one_that_clashes_is_named(tmp_path, monkeypatch):
    keys = scenario(write_sites(tmp_path / "sites"), method="fedavg", rounds=1)
    monkeypatch.setattr(FedAvg, "finish", lambda _, server: server.record(own={"a": [1]}, seed="x"))
    result = run(keys, tmp_path / "kept")
    assert (result["own"], result["seed"]) == ({"a": [1]}, 0)
    monkeypatch.setattr(FedAvg, "finish", lambda _, server: server.record(adaptation=0.5))
    with pytest.raises(RunError, match=r'"fedavg".* records "adaptation"'):
        run(keys, tmp_path / "clash")
