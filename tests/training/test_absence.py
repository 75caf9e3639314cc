import json

import numpy as np
import pytest
import torch
from direct import Direct
from federations import crash_after, outputs, run, scenario, write_sites

from fedmdmn import UserError
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.training.absence import aged_distances, pace, present, shares_among

pytestmark = pytest.mark.usefixtures("brief_survey")
ROWS = dict.fromkeys("abcdeft", 60)


def federation(sources=10, **keys):
    x, y = torch.randn(8, 2), torch.arange(8) % 2
    data = {f"s{i}": (x, y) for i in range(sources)} | {"t": (x, None)}
    return Direct(data, FedAvg, rounds=400, **keys)


def test_sources_are_sampled_drop_out_and_lag_at_the_stated_rates():
    plan = federation(participation={"fraction": 0.5, "dropout": 0.2, "stragglers": 0.3}).plan
    rounds = [present(plan, round) for round in range(400)]
    assert all("t" in sites and 2 <= len(sites) <= 6 for sites in rounds)
    assert np.mean([len(sites) - 1 for sites in rounds]) == pytest.approx(4, abs=0.15)
    assert present(plan, -1) == present(plan, 400) == plan.sites
    paces = np.array([pace(plan, site, round) for site in plan.sources for round in range(400)])
    assert (paces < 1).mean() == pytest.approx(0.3, abs=0.03)
    assert paces[paces < 1].mean() == pytest.approx(0.5, abs=0.03)


def test_a_straggler_takes_fewer_steps():
    site, steps = federation(train={"local_steps": 10}).sites["s0"], []
    site.pace = 0.25
    site.descend(lambda: steps.append(1) or site.network(site.batch()).sum())
    assert len(steps) == 3


def test_those_present_divide_an_absent_sources_share_in_proportion():
    shares = shares_among(torch.tensor([0.1, 0.6, 0.3, 0]), torch.arange(4) != 1)
    assert shares.tolist() == pytest.approx([0.25, 0.75, 0])


def test_an_old_distance_counts_for_less_and_an_unknown_one_is_the_rows_mean():
    smoothed, heard = torch.zeros(4, 4), torch.zeros(4, 4)
    for other, distance in ((1, 2.0), (2, 5.0), (1, 4.0)):
        smoothed, heard = 0.9 * smoothed, 0.9 * heard
        smoothed[0, other] += 0.1 * distance
        heard[0, other] += 0.1
    twice = (0.81 * 2 + 4) / 1.81
    found = aged_distances(smoothed, heard)[0] / heard.max()
    assert found.tolist() == pytest.approx([0, twice, 5, (twice + 5) / 2])


@pytest.mark.parametrize("method", ["fedavg", "mdmn", "mdmn-plus"])
def test_a_partial_federation_learns_and_its_seed_settles_every_bit(tmp_path, method):
    absent = {"fraction": 0.5, "dropout": 0.3, "stragglers": 0.5}
    data = write_sites(tmp_path / "sites", ROWS)
    keys = scenario(data, method=method, rounds=20, participation=absent)
    result = run(keys, tmp_path / "run")
    assert result["targets"]["t"]["auc"] > 0.9
    crash_after(7, keys, tmp_path / "again")
    run(keys, tmp_path / "again", resume=True)
    assert outputs(tmp_path / "again") == outputs(tmp_path / "run")

    lines = (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    rounds = [json.loads(line)["present"] for line in lines]
    if method == "fedavg":
        sent = [result["sent"][site]["model updates"] for site in "abcdef"]
        update = 4 * (5 * 8 + 9 * 2)  # bytes, for four inputs, eight features and two classes
        assert sent == [update * sum(site in sites for sites in rounds) for site in "abcdef"]
    assert len(set(map(tuple, rounds))) > 5


@pytest.mark.parametrize("method", ["dann", "linear"])
def test_a_method_that_needs_every_source_says_so(tmp_path, method):
    keys = scenario(write_sites(tmp_path / "sites"), method=method, participation={"dropout": 0.1})
    with pytest.raises(UserError, match=f"{method} needs every source"):
        run(keys, tmp_path / "run")


def test_the_default_chooses_a_method_that_can_do_without_some_sources(tmp_path):
    data = write_sites(tmp_path / "sites", task="regression")
    keys = scenario(data, method="auto", forecast=False, participation={"fraction": 0.5})
    assert run(keys, tmp_path / "run")["chosen"]["method"] == "fedavg"
