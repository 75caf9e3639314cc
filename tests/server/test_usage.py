"""What a method uses and sends is seen from what it does."""

import pytest
from federations import run, scenario, write_sites

from fedmdmn.methods.base import DISTANCES, Method
from fedmdmn.methods.fedavg import FedAvg

pytestmark = pytest.mark.usefixtures("brief_survey")
MODEL = 4 * (5 * 8 + 9 * 2)  # bytes, for four inputs, eight features and two classes


class Nosy(FedAvg):
    name = "nosy"

    def start(self, server):
        server[DISTANCES]


@pytest.fixture
def result_of(tmp_path):
    data = write_sites(tmp_path / "sites")
    return lambda method: run(scenario(data, method=method), tmp_path / method[-4:])


def test_traffic_is_the_methods_own_and_has_the_survey_only_if_the_method_reads_it(result_of):
    plain, nosy = result_of("fedavg"), result_of(f"{__name__}:Nosy")
    # Three rounds at two sources: the model and the progress go down, an update and a loss come up.
    assert plain["traffic"] == {"down": 6 * (MODEL + 8), "up": 6 * (MODEL + 4)}
    assert all(nosy["traffic"][way] > plain["traffic"][way] for way in ("up", "down"))
    assert (plain["uses"], nosy["uses"]) == ([], ["target rows"])


def test_auto_pays_for_the_fits_by_which_it_chose(tmp_path):
    keys = scenario(write_sites(tmp_path / "sites"), method="auto", forecast=False)
    chose = run(keys | {"options": {"auto": {"candidates": ["fedavg"]}}}, tmp_path / "run")
    assert chose["traffic"]["up"] > 6 * (MODEL + 4)


def test_a_method_that_sees_the_targets_labels_is_a_reference():
    class Peeks(Method):
        sees_target_labels = True

    assert "targets' labels" in Peeks.reference and not FedAvg.reference
