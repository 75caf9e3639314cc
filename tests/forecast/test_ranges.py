import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from fedmdmn.forecast.contest import first_unbeaten
from fedmdmn.forecast.implied import Belief, Implied, implied, misfits, spread_from
from fedmdmn.forecast.labelled import Sample, narrowed
from fedmdmn.forecast.ranges import Link, Mixture, expected
from fedmdmn.forecast.recalibration import Miscalibration, miscalibration
from fedmdmn.forecast.rehearsals import Rehearsal
from fedmdmn.forecast.replies import Truth
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.tasks.class_scores import ACCURACY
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


def test_rehearsals_of_two_recordings_each_still_teach_the_forecast():
    rehearsals = [rehearsal(site, 0.95, mean=0.7) for site in range(8)]
    for each in rehearsals:
        each.truth.intervals["accuracy"] = 0.17, 0.99
        each.truth.by_row["accuracy"] = 0.92, 0.97
    low, _, high = forecast(rehearsals, 0.7)
    assert 0.85 < low < 0.95 < high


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
    assert first_unbeaten(TASK, tried) == kept


def test_a_rehearsal_with_no_events_counts_as_half_of_one():
    score = next(score for score in TASK.foreseen if score.name == "observed_expected")
    four_expected = Implied(mean=1, deviation=0.5, usual=1)
    assert np.exp(Link(score, 40).seen(0, four_expected)) == pytest.approx(0.5 / 4)


def test_a_seen_score_updates_the_mixture_by_bayes_rule():
    found = Mixture(np.array([0.5, 0.5]), np.array([0.0, 4]), np.array([3.0, 3])).given(4, 1)
    assert (*found.means, *found.variances) == pytest.approx((3, 4, 0.75, 0.75))
    assert found.weights[1] == pytest.approx(expit(2))


def test_the_forecast_believes_a_drift_in_shares_only_as_far_as_rehearsals_bore_theirs_out():
    def estimate(false_drift):
        record = [rehearsal(site, 0.8) for site in range(6)]
        for each in record:
            each.truth.miscalibration.drift, each.truth.miscalibration.false_drift = 1, false_drift
        link, own = Link(ACCURACY, ROWS), implying(0.8).model_copy(update={"usual": 0.6})
        return link.back(expected(link, own, record).quantile(0.5))

    assert (estimate(0), estimate(1)) == pytest.approx((0.8, 0.6), abs=0.01)


def test_a_target_of_few_rows_gets_the_range_that_chance_gives_them():
    link, alike = Link(ACCURACY, 25), [rehearsal(site, 0.5, 0.5) for site in range(12)]
    mixture = expected(link, Implied(mean=0.5, deviation=0.1, usual=0.5), alike)
    assert link.back(mixture.quantile(0.95)) == pytest.approx(0.5 + 1.645 * 0.1, abs=0.01)


@pytest.mark.parametrize("count", [2, 3])
def test_a_forecast_has_a_90_percent_range_from_three_rehearsals_on(count):
    record = TrackRecord(rehearsals=[rehearsal(site, 0.8) for site in range(count)])
    found = dict(record.forecast(TASK, ROWS, {"accuracy": implying(0.8)})["accuracy"])
    low, estimate, high = forecast(record.rehearsals, 0.8)
    assert found["estimate"] == pytest.approx(estimate, abs=1e-6)
    ends = pytest.approx((low, high), abs=1e-6) if count == 3 else (None, None)
    assert (found["low"], found["high"]) == ends


def test_the_prior_for_recalibrating_is_how_far_off_the_rehearsals_were():
    record = TrackRecord(rehearsals=[rehearsal(site, 0.8) for site in range(99)])
    for each in record.rehearsals:
        each.truth.miscalibration.offset, each.truth.miscalibration.log_slope = 4, -0.5
    assert (record.prior().offset, record.prior().slope) == pytest.approx((2, 0.5), rel=0.01)


def test_a_gap_that_every_rehearsal_shows_is_expected_at_the_target():
    low, estimate, high = forecast([rehearsal(site, 0.6) for site in range(8)], 0.8)
    assert estimate == pytest.approx(0.6, abs=0.01)
    assert high - low < 0.12


def posing(task, site, outputs, y):
    """A rehearsal of a model with these outputs."""
    belief, predicted = Belief.calibrated(task, outputs, 1), task.decode(outputs)
    scores = {k: v for k, v in task.measure(y, predicted).items() if np.isfinite(v)}
    off = miscalibration(task, belief, torch.from_numpy(y))
    truth = Truth(scores=scores, intervals=task.intervals(y, predicted, None), miscalibration=off)
    named = {"site": str(site), "method": "", "variant": "", "lopsided": False}
    return Rehearsal(**named, n=len(y), implied=implied(task, belief, predicted), truth=truth)


def ward(rng, older=0.0, rows=ROWS):
    odds = rng.normal(older, 1, rows)
    y = (rng.random(rows) < expit(odds)).astype(int)
    return torch.tensor(np.stack([0 * odds, odds], axis=1)), y


@pytest.mark.parametrize("seed", range(3))
def test_the_prevalence_of_an_older_site_follows_its_case_mix(seed):
    rng = np.random.default_rng(seed)
    record = TrackRecord(rehearsals=[posing(TASK, site, *ward(rng)) for site in range(5)])
    older = posing(TASK, "t", *ward(rng, older=1.4))
    found = record.forecast(TASK, ROWS, older.implied)["prevalence"]
    assert found.estimate == pytest.approx(0.764, abs=0.04)
    assert found.high - found.low < 0.2


def test_a_rehearsal_with_a_few_events_hardly_widens_the_range():
    task, rng = task_of(Labels(task="survival", shares=(0.5, 0.5))), np.random.default_rng(0)

    def followed(site, events):
        x = rng.normal(size=ROWS)
        order = rng.exponential(np.exp(-x)).argsort().argsort()
        x[order < events] *= -1 if events < 10 else 1
        y = np.stack([order.clip(max=events), order < events], axis=1).astype(np.float32)
        return posing(task, site, torch.tensor(x)[:, None], y)

    *usual, own = (followed(site, 200) for site in range(5))
    found = TrackRecord(rehearsals=[*usual, followed("few", 3)]).forecast(task, ROWS, own.implied)
    assert found["c_index"].high - found["c_index"].low < 0.2


def test_with_every_row_labelled_the_range_is_that_of_so_many_patients():
    outputs, y = ward(np.random.default_rng(0))
    belief, predicted = Belief.calibrated(TASK, outputs, 1), TASK.decode(outputs)
    sample, blind = Sample(np.arange(ROWS), y, ROWS), implied(TASK, belief, predicted)
    found = narrowed(TASK, TrackRecord(), blind, predicted, predicted, belief, sample)["prevalence"]
    assert found.estimate == pytest.approx(y.mean(), abs=0.005)
    assert found.high - found.low == pytest.approx(2 * 1.645 * 0.5 / ROWS**0.5, rel=0.12)
