from collections import Counter
from itertools import count
from unittest.mock import Mock

import numpy as np
import pytest
from federations import change, run, scenario, write_sites
from safetensors.torch import load_file

from fedmdmn.data.arrays.reader import ArraysReader
from fedmdmn.data.reader import Summary
from fedmdmn.engines.local import LocalTransport
from fedmdmn.engines.simulation import simulate
from fedmdmn.runs.resolve import resolve
from fedmdmn.scenario import Scenario
from fedmdmn.server.enrol import Agreements
from fedmdmn.server.federation import Federation

FITS = [("mdmn-plus", "a", "bct", 0), ("fada", "t", "abc", 1), ("mdmn", "b", "at", 2)]


@pytest.mark.parametrize("room", [2**29, 1], ids=["at once", "one at a time"])
def test_three_fits_read_the_data_once_and_equal_three_runs_bit_for_bit(
    tmp_path, monkeypatch, room
):
    monkeypatch.setattr("fedmdmn.server.room.MOST_BYTES", room)
    data = write_sites(tmp_path / "sites", {"a": 40, "b": 30, "c": 50, "t": 30})
    keys = scenario(data, harm=[{"site": "c", "kind": "label-noise", "strength": 0.2}])
    resolved, reads, read = resolve(keys), Counter(), ArraysReader.read
    held, deliver = [], LocalTransport.deliver

    def work(channel):
        federation = Federation(channel, resolved.scenario)
        fits = federation.fit_all(
            {"method": method, "targets": [target], "sources": list(sources), "seed": seed}
            for method, target, sources, seed in FITS
        )
        return [(fit.model, fit.score(fit.plan.sites)) for fit in fits]

    def counted(self, calls, timeout):
        replies = deliver(self, calls, timeout)
        held.append(len(self._nodes["a"].fits))
        return replies

    with monkeypatch.context() as patch:
        patch.setattr(ArraysReader, "read", lambda self, s: reads.update(s) or read(self, s))
        patch.setattr(LocalTransport, "deliver", counted)
        found = simulate("local", resolved.scenario, resolved.sites, None, work)
    assert reads == dict.fromkeys("abct", 1)
    assert max(held) == (1 if room == 1 else 3)

    for (method, target, sources, seed), (model, scores) in zip(FITS, found, strict=True):
        roles = {"targets": [target], "exclude": list(set("abct") - {target, *sources})}
        alone = run(keys | roles | {"method": method, "seed": seed}, tmp_path / method)
        stored = load_file(tmp_path / method / "model.safetensors")
        assert stored.keys() == model.shared.keys()
        assert all(stored[name].equal(model.shared[name]) for name in stored)
        assert scores[target].items() <= alone["targets"][target].items()
        assert {site: scores[site] for site in sources} == alone["sources"]


@pytest.mark.parametrize("sources", [3, 14])
def test_linear_with_its_survey_and_forecast_takes_few_exchanges(tmp_path, monkeypatch, sources):
    rows = {f"s{i}": 40 for i in range(sources)} | {"t": 40}
    keys = scenario(write_sites(tmp_path / "sites", rows, target="absent"), method="linear")
    trips, deliver = [], LocalTransport.deliver
    monkeypatch.setattr(
        LocalTransport, "deliver", lambda *given: trips.append(1) or deliver(*given)
    )
    result = run(keys | {"engine": {"checkpoint_seconds": 1e6}}, tmp_path / "run")
    assert len(result["rehearsals"]) == sources
    assert result["exchanges"] == len(trips) <= 50


def test_inputs_are_agreed_on_once_for_fits_that_differ_only_in_their_method():
    reader, agreements = Mock(pretrained=None, left_out=()), Agreements()
    base, sums = Scenario(data={}), {"a": Summary({"n": 1}), "b": Summary({"n": 2})}
    asked = [
        (base, sums, ["a"]),
        (Scenario(data={}, method="linear"), dict(sums), ["a"]),
        (base, sums, ["b"]),
        (base, sums | {"b": Summary({"n": 3})}, ["a"]),
        (Scenario(data={"scaling": "site"}), sums, ["a"]),
    ]
    reader.agree.side_effect = count()
    assert [agreements.by(reader, *each) for each in asked] == [0, 0, 1, 2, 3]


def test_a_site_is_described_again_for_a_fit_that_accepts_more(tmp_path):
    data = write_sites(tmp_path / "sites")
    change(tmp_path / "sites/a.npz", y=lambda y: np.where(np.arange(40) < 8, "unknown", y))
    resolved = resolve(scenario(data))

    def work(channel):
        federation = Federation(channel, resolved.scenario)
        plans = (federation.enrol(accept=accept).plan for accept in [(), ("unknown-label:*",)])
        return [len(plan.labels.classes) for plan in plans]

    assert simulate("local", resolved.scenario, resolved.sites, tmp_path / "own", work) == [2, 3]
