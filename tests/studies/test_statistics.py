from math import nan, sqrt

import numpy as np
import pytest

from fedmdmn.results.study import StudiedSource
from fedmdmn.studies import signals
from fedmdmn.studies.ranking import standings
from fedmdmn.studies.statistics import auc, interval, mantel, spearman

T1, T2 = 12.7062047, 4.3026527  # Student's t at 97.5%, with one and two degrees of freedom


def table(sign=1, unranked=(), **scores):
    """Scores by target and seed, which no part of the rows moves."""
    arrays = {method: np.array(rows, dtype=float) for method, rows in scores.items()}
    arrays = {method: np.dstack([a, 0 * a, 0 * a]) for method, a in arrays.items()}
    found = standings(arrays, "abc"[: len(arrays["fedavg"])], sign, unranked)
    return {method: standing.plain() for method, standing in found.items()}


def test_the_interval_is_students():
    assert interval([1, 2, 3]) == pytest.approx([2 - T2 / sqrt(3), 2 + T2 / sqrt(3)])
    assert interval([1]) is None


def test_several_targets_are_paired_by_target():
    found = table(fedavg=[[50, 52], [70, 72], [90, 92]], m=[[54, 56], [68, 72], [92, 96]])
    m, half = found["m"], T2 * sqrt(7 / 3)  # the differences are 4, -1 and 3
    assert (m["mean"], m["difference"], m["worse"]) == (73, 2, 1)
    assert m["interval"] == pytest.approx([2 - half, 2 + half])
    assert m["spread"] == pytest.approx(10 / 3 / sqrt(2))
    assert (m["rank"], found["fedavg"]["rank"]) == pytest.approx((4 / 3, 5 / 3))
    assert m["targets"]["b"]["interval"] == pytest.approx([-1 - T1, -1 + T1])
    assert found["fedavg"]["difference"] is None


def test_repeating_seeds_does_not_narrow_the_interval_over_targets():
    once = table(fedavg=[[1], [2]], m=[[2], [5]])["m"]
    often = table(fedavg=[[1] * 9, [2] * 9], m=[[2] * 9, [5] * 9])["m"]
    assert once["interval"] == often["interval"] == pytest.approx([2 - T1, 2 + T1])
    assert once["spread"] is None


def test_one_target_is_paired_by_seed():
    assert table(fedavg=[[10, 90]], m=[[11, 93]])["m"]["interval"] == pytest.approx(
        [2 - T1, 2 + T1]
    )
    assert table(fedavg=[[10]], m=[[11]])["m"]["interval"] is None


def test_a_lower_error_ranks_first_ties_share_and_references_take_no_place():
    found = table(-1, ["oracle"], fedavg=[[2]], tied=[[2]], low=[[1]], high=[[3]], oracle=[[0]])
    assert [entry["rank"] for entry in found.values()] == [2.5, 2.5, 1, 4, None]
    assert [entry["worse"] for entry in found.values()] == [None, 0, 0, 1, 0]


def test_a_method_gains_nothing_by_failing_on_the_hard_target():
    m = table(fedavg=[[90], [10]], m=[[80], [nan]])["m"]
    assert [m[key] for key in ("mean", "difference", "interval", "worse", "rank")] == [None] * 5
    assert m["targets"]["a"]["difference"] == -10


def test_a_target_that_no_method_can_score_is_passed_over():
    m = table(fedavg=[[90, 80], [nan, nan]], m=[[70, 80], [nan, nan]])["m"]
    assert (m["mean"], m["difference"], m["rank"]) == (75, -10, 2)
    assert m["targets"]["b"]["scores"] == [None, None]
    assert m["interval"] == m["targets"]["a"]["interval"] is not None


def test_rank_statistics_are_exact_or_undefined():
    assert spearman([1, 2, 3, 4], [10, 30, 20, 99]) == pytest.approx(0.8)
    assert auc([3, 1, 1, 2], [True, True, False, False]) == 0.625
    assert spearman([1, 2], [1, 2]) is spearman([1, 1, 1], [1, 2, 3]) is None
    assert auc([1, 2], [False, False]) is None


def test_transfer_that_falls_with_distance_is_told_from_transfer_that_does_not():
    rng = np.random.default_rng(0)
    places = rng.normal(size=7)
    far, hardness = abs(places[:, None] - places), rng.normal(size=7)
    found = mantel(far, 9 * hardness - far)
    assert found.spearman == pytest.approx(-1) and found.p < 0.01
    assert mantel(far, rng.normal(size=(7, 7))).p > 0.05
    assert mantel(far[:3, :3], far[:3, :3]) is mantel(0 * far, far) is None


def test_a_signal_agrees_when_it_suspects_the_harmful_source():
    def source(effect, word, weight, distance):
        told = {"matching_weight": weight, "distance": distance}
        blank = {"source_error": None, "label_conflict": None, "trained_weight": None}
        measured = {"mean": effect, "interval": None}
        return StudiedSource(effect=measured, verdict=word, shapley=None, signals=told | blank)

    sources = {
        "a": source(-2, "harmful", 0.1, 1),
        "b": source(0, "unclear", 0.3, 2),
        "c": source(1, "helpful", 0.6, 3),
    }
    found = {name: own.plain() for name, own in signals.agreement(sources, planted={"b"}).items()}
    assert found["matching_weight"] == pytest.approx({"spearman": 1, "auc": 1, "auc_planted": 0.5})
    assert found["distance"] == pytest.approx({"spearman": -1, "auc": 0, "auc_planted": 0.5})
    assert set(found["label_conflict"].values()) == {None}
