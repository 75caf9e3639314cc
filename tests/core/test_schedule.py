import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from federations import change, crash_after, outputs, run, scenario, write_sites

from fedmdmn.core.schedule import Schedule, is_level

pytestmark = pytest.mark.usefixtures("brief_survey")


def stages(schedule, loss):
    """The stage of each round of a fit whose loss after so many rounds is `loss(rounds)`."""
    found = []
    while True:
        if schedule.wants_loss(done := len(found)):
            schedule = replace(schedule, losses=[*schedule.losses, loss(done)])
        if done == schedule.rounds:
            assert schedule.stage(done) == schedule.stage(schedule.most_rounds) == schedule.stages
            return found
        found.append(schedule.stage(done))


@pytest.mark.parametrize("rounds", [1, 2, 7, 60])
def test_given_rounds_are_a_stage_each_and_ask_for_no_loss(rounds):
    assert stages(Schedule(rounds, fixed=True), None) == list(range(rounds))


def test_a_loss_that_is_soon_level_takes_the_fewest_rounds():
    assert stages(Schedule(60, fixed=False), lambda done: 1 / (1 + 99 * done)) == list(range(60))


def test_it_waits_at_a_quarter_while_the_loss_falls_and_then_takes_as_long_again():
    found = stages(Schedule(60, fixed=False), lambda done: max(0, 50 - done))
    assert len(found) == 200 and found[15:101] == [15] * 86 and found[150] == 37


@pytest.mark.parametrize("fewest", [1, 2, 5, 13, 60, 157])
def test_a_loss_that_never_levels_ends_within_the_most_rounds_and_skips_no_stage(fewest):
    found = stages(Schedule(fewest, fixed=False), lambda done: -done)
    assert 5.5 * fewest < len(found) <= 6 * fewest
    assert found[0] == 0 and found[-1] == fewest - 1
    assert {b - a for a, b in pairwise(found)} <= {0, 1}


def test_level_is_judged_by_the_fall_so_far_and_not_by_one_noisy_loss():
    assert not is_level([4, 3.999, 3.998, 3.997, 3.996])
    assert not is_level([2, 1, 0.8, 0.6, 0.9])
    assert is_level([2, 0.5, 0.4, 0.39, 0.6]) and is_level([1, 1.1, 1.2])


def converging(folder, target="true", **train):
    data = write_sites(folder, {"a": 120, "b": 30, "t": 30}, target=target)
    train = {"fewest_rounds": 12, "local_steps": 2, "batch_size": 16} | train
    return scenario(data, rounds=None, forecast=False, method="fedavg", train=train)


@pytest.mark.parametrize("validation", [0.1, 0])
def test_a_run_that_learns_slowly_goes_on_longer_and_says_if_that_was_not_enough(
    tmp_path, validation
):
    quick, slow = (
        run(converging(tmp_path, learning_rate=rate, validation=validation), tmp_path / str(rate))
        for rate in (0.15, 0.0005)
    )
    assert 12 <= quick["rounds"] < 50 and slow["rounds"] == 72
    for result, warned in ((quick, False), (slow, True)):
        assert ("not-converged" in [w["kind"] for w in result["warnings"]]) == warned
    last = json.loads((tmp_path / "0.15/metrics.jsonl").read_text().splitlines()[-1])
    assert last["round"] == quick["rounds"] and "validation" in last


def test_it_ends_alike_after_resuming_and_whatever_the_targets_labels(tmp_path):
    keys = converging(tmp_path / "sites", learning_rate=0.05) | {"method": "shot"}
    keys["participation"] = {"stragglers": 0.5}
    rounds = run(keys, tmp_path / "whole")["rounds"]
    assert rounds > 16
    for done in (6, rounds - 2):  # while it waits, and after
        crash_after(done, keys, tmp_path / str(done))
        run(keys, tmp_path / str(done), resume=True)
        assert outputs(tmp_path / str(done)) == outputs(tmp_path / "whole")
    change(tmp_path / "sites/t.npz", y=np.flip)
    run(keys, tmp_path / "shuffled")
    assert outputs(tmp_path / "shuffled") == outputs(tmp_path / "whole")
