"""What a few labels say of a model's offsets and slope, where those are known."""

import numpy as np
import pytest
import torch

from fedmdmn.forecast.implied import Belief
from fedmdmn.forecast.labelled import Sample
from fedmdmn.forecast.recalibration import Prior, miscalibration, recalibrated
from fedmdmn.tasks.task import Labels, task_of

NUMBERS = task_of(Labels(task="regression"))
CLASSES = task_of(Labels(task="classification", classes=("no", "yes"), shares=(0.5, 0.5)))


def test_plenty_of_labels_give_the_true_slope_and_offset():
    belief = Belief(torch.linspace(0, 8, 200).double()[:, None], 0.1)
    y = 0.5 * belief.outputs[:, 0] + 1
    found = recalibrated(NUMBERS, belief, y, belief.outputs.mean(dim=0), Prior(1, 1))
    assert (found.slope, float(found.offsets)) == pytest.approx((0.5, 1), abs=1e-3)
    assert found.of(belief).outputs[:, 0].tolist() == pytest.approx(y.tolist(), abs=1e-2)


@pytest.mark.parametrize("patients", [8, 2])
def test_the_offset_is_the_posterior_mean_and_a_patients_rows_count_as_one(patients):
    sample, belief = Sample(np.arange(8), np.ones(8), patients), Belief(torch.zeros(20, 1), 2.0)
    found = sample.recalibration(NUMBERS, belief, Prior(offset=0.5, slope=1))
    assert float(found.offsets) == pytest.approx(patients / (patients + 2**2 / 0.5**2), abs=1e-4)


def test_an_offset_that_chance_alone_gives_is_no_miscalibration():
    belief = Belief(torch.zeros(4, 1).double(), 1.0)
    found = miscalibration(NUMBERS, belief, torch.full((4,), 0.5))
    assert found.offset == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("events", "false"), [(80, 0), (50, 1)])
def test_a_drift_in_predicted_shares_is_false_if_the_labels_did_not_drift(events, false):
    belief = Belief(torch.tensor([[0.2, 0.8]]).log().double().repeat(100, 1), 1.0)
    found = miscalibration(CLASSES, belief, (torch.arange(100) < events).long())
    assert found.drift == pytest.approx(2 * 0.3**2)
    assert found.false_drift == pytest.approx(false * found.drift, abs=1e-6)
