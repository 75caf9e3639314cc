import numpy as np
import pytest
from patients import patients

from fedmdmn.clients.site_data import lopsided_rows
from fedmdmn.data.partition import cut


def visits():
    """Twenty patients a site, with five visits each."""
    return patients(300).assign(patient=[f"P{n % 60}" for n in range(300)])


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.99])
def test_a_split_never_parts_a_patient(load, share):
    rows = load(visits(), group="patient").rows["bern"]
    patient, asides = visits().patient[::3].to_numpy(), set()
    for seed in range(5):
        kept, aside = cut(rows, np.arange(100), share, seed)
        assert not set(patient[kept]) & set(patient[aside])
        assert sorted([*kept, *aside]) == list(range(100))
        assert len(aside) == np.clip(100 * share, 5, 95)
        asides.add(tuple(aside))
    assert len(asides) > 1


def test_a_resample_keeps_or_drops_a_patient_whole():
    group, strata = np.arange(400) // 4, np.arange(400) // 10 % 2
    kept = lopsided_rows(strata, 0, group).reshape(100, 4)
    assert (kept == kept[:, :1]).all()
    assert 50 < kept[:, 0].sum() < 75


def test_the_group_is_no_input_and_an_empty_one_stands_alone(load):
    frame = visits()
    frame.loc[[0, 60], "patient"] = ""
    got = load(frame, group="patient")
    assert (got.inputs.shape, got.notices) == ((4,), set())
    assert len(set(got.rows["bern"].group)) == 22


@pytest.mark.parametrize("keys", [{}, {"id": "patient"}])
def test_repeat_visits_with_no_group_are_warned_of(load, keys):
    assert ("repeated-id", "patient") in load(visits(), **keys).notices


def test_a_patient_at_two_sites_is_warned_of(load):
    frame = visits()
    frame.loc[1, "patient"] = "P0"
    assert "at bern, zurich" in load(frame, group="patient").messages["shared-group"]
