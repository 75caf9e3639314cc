from collections import Counter

import pytest

import fedmdmn
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.data.sets.hospitals import HospitalsReader
from fedmdmn.scenario import Scenario

KEYS = {
    "data": {"kind": "hospitals", "sites": 3, "clusters": 1},
    "targets": ["h01"],
    "method": "fedavg",
    "rounds": 2,
}


@pytest.fixture
def reads(monkeypatch):
    counts, read = Counter(), HospitalsReader.read

    def counted(self, site):
        counts[site] += 1
        return read(self, site)

    monkeypatch.setattr(HospitalsReader, "read", counted)
    return counts


def test_a_comparison_shares_its_rows_between_runs_and_trains_the_same_models(tmp_path, reads):
    keys = KEYS | {"harm": [{"site": "h02", "kind": "unit-mix-up", "column": "age"}]}
    found = fedmdmn.compare(keys, tmp_path / "many", seeds=2, engine="local", report=False)
    assert reads == {"h01": 3, "h02": 3, "h03": 3}  # to name the runs, to check, and for both runs

    fedmdmn.run(keys | {"seed": 1}, tmp_path / "one", engine="local", report=False)
    second = tmp_path / "many" / found["methods"]["fedavg"]["targets"]["h01"]["runs"][1]
    for name in ("model.safetensors", "predictions.csv"):
        assert (second / name).read_bytes() == (tmp_path / "one" / name).read_bytes()


def test_it_holds_the_rows_of_one_data_block_only(reads):
    cache, first = RowCache(), Scenario(**KEYS)
    other = Scenario(**KEYS | {"data": {"kind": "hospitals", "sites": 4}})
    for scenario in (first, first, other, first):
        cache.rows(scenario, "h01")
    assert reads == {"h01": 3}
