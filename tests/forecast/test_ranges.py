import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from fedmdmn.forecast.choice import simplest_unbeaten
from fedmdmn.forecast.implied import Belief, Implied, implied, misfits, spread_from
from fedmdmn.forecast.ranges import Link, expected
from fedmdmn.forecast.recalibration import Miscalibration
from fedmdmn.forecast.rehearsals import Rehearsal
from fedmdmn.forecast.replies import Truth
from fedmdmn.tasks.classification import ACCURACY
from fedmdmn.tasks.task import Labels, task_of

TASK = task_of(Labels(task="classification", classes=("no", "yes"), shares=(0.5, 0.5)))
ROWS = 400


def implying(mean):
    return Implied(mean=mean, deviation=(mean * (1 - mean) / ROWS) ** 0.5, usual=mean)


def rehearsal(site, true, mean=0.8):
    off = Miscalibration(offset=0, log_slope=0, drift=0, false_drift=0)
    truth = Truth(scores={"accuracy": true, "auc": true}, miscalibration=off)
    named = {"site": str(site), "method": "", "variant": "", "lopsided": False}
    return Rehearsal(**named, n=ROWS, implied={"accuracy": implying(mean)}, truth=truth)


def forecast(rehearsals, mean):
    link = Link(ACCURACY, ROWS)
    mixture = expected(link, implying(mean), rehearsals)
    return [link.back(mixture.quantile(share)) for share in (0.05, 0.5, 0.95)]


@pytest.mark.parametrize("count", [3, 12])
def test_the_range_holds_a_new_site_nine_times_in_ten_though_confidence_is_too_high(count):
    rng, inside = np.random.default_rng(0), []
    for _ in range(40):
        means = rng.uniform(0.8, 0.9, count + 1)
        true = rng.binomial(ROWS, expit(logit(means) - rng.normal(0.8, 0.3, count + 1))) / ROWS
        low, _, high = forecast(list(map(rehearsal, range(count), true, means)), means[-1])
        inside.append(low < true[-1] < high)
    assert 0.83 <= np.mean(inside) < 1


def test_the_range_widens_with_fewer_rehearsals_and_beyond_them_all():
    alike = [rehearsal(site, 0.8 + 0.02 * (-1) ** site) for site in range(12)]
    many, few, beyond = forecast(alike, 0.8), forecast(alike[:3], 0.8), forecast(alike, 0.99)
    assert many[2] - many[0] < 0.09 < few[2] - few[0]
    assert beyond[0] < 0.8


def test_calibration_finds_the_temperature_and_imagined_labels_the_accuracy():
    odds = torch.randn(2000, generator=torch.Generator().manual_seed(0)).double()
    y = (torch.rand(2000, generator=torch.Generator().manual_seed(1)) < odds.sigmoid()).long()
    outputs = torch.stack([0 * odds, 3 * odds], dim=1)
    spread = spread_from(np.array(misfits(TASK, outputs, y)), doubt=1)
    assert spread == pytest.approx(3, rel=0.12)
    found = implied(TASK, Belief.calibrated(TASK, outputs, 3), TASK.decode(outputs))["accuracy"]
    assert found.mean == pytest.approx(float(odds.abs().sigmoid().mean()), abs=0.005)
    assert found.deviation == pytest.approx(0.0102, rel=0.3)


def test_a_model_that_names_one_class_is_implied_half_right_at_the_sources_shares():
    outputs = torch.tensor([[0.0, 4.0]]).repeat(500, 1)
    found = implied(TASK, Belief.calibrated(TASK, outputs, 1), TASK.decode(outputs))["accuracy"]
    assert (found.mean, found.usual) == pytest.approx((0.982, 0.5), abs=0.02)


@pytest.mark.parametrize(
    ("gains", "kept"),
    [([0.03] * 4, "rival"), ([0.003] * 4, "simple"), ([0.2, -0.15, 0.1, -0.05], "simple")],
)
def test_the_simpler_candidate_stays_unless_the_gain_is_steady_and_worth_it(gains, kept):
    tried = {
        "simple": [rehearsal(site, 0.7) for site in range(4)],
        "rival": [rehearsal(site, 0.7 + gain) for site, gain in enumerate(gains)],
    }
    assert simplest_unbeaten(TASK, tried) == kept


def test_a_rehearsal_with_no_events_counts_as_half_of_one():
    score = next(score for score in TASK.foreseen if score.name == "observed_expected")
    four_expected = Implied(mean=1, deviation=0.5, usual=1)
    assert np.exp(Link(score, 40).seen(0, four_expected)) == pytest.approx(0.5 / 4)
