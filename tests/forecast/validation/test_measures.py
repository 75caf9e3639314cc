import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from statsmodels.duration.hazard_regression import PHReg

from fedmdmn.forecast.validation import curves
from fedmdmn.forecast.validation.appraising import appraisal
from fedmdmn.forecast.validation.measures import Sample
from fedmdmn.forecast.validation.subgroups import Told
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.results.validation import RiskBin
from fedmdmn.tasks.task import Labels, task_of

GATE = Patients(None, 5)
TWO = task_of(Labels(task="classification", classes=("0", "1"), shares=(0.5, 0.5)))
THREE = task_of(Labels(task="classification", classes=tuple("abc"), shares=(0.3, 0.3, 0.4)))
TIMES = task_of(Labels(task="survival", shares=(0.5, 0.5)))


def of_risks(risk, y, groups=None):
    return Sample(TWO, np.asarray(y, int), np.stack([1 - risk, risk], axis=1), groups)


def drawn(task, rng, rows=200):
    x = np.random.default_rng(1).normal(size=(rows, 3))
    if task is TWO:
        return of_risks(expit(x[:, 0]), rng.random(rows) < expit(0.8 * x[:, 0] + 0.4))
    x = rng.normal(size=(rows, 3))
    if task is THREE:
        y = (x + rng.gumbel(size=x.shape)).argmax(axis=1)
        return Sample(task, y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), None)
    if task is TIMES:
        time, end = rng.exponential(np.exp(-x[:, 0])), rng.uniform(0, 3, rows)
        return Sample(task, np.stack([time.clip(max=end), time < end], axis=1), x[:, 0], None)
    return Sample(task, 0.8 * x[:, 0] + x[:, 1], x[:, 0], None)


def test_the_errors_of_two_classes_are_delongs_and_walds():
    sample = drawn(TWO, np.random.default_rng(0), rows=80)
    found, risk, y = sample.measures(), sample.predicted[:, 1], sample.y
    wins = risk[y == 1, None] > risk[y == 0]
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert (found["auc"].value, found["auc"].error) == pytest.approx((wins.mean(), variance**0.5))
    line, slope = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=0), found["calibration_slope"]
    assert (slope.value, slope.error) == pytest.approx((line.params[1], line.bse[1]), rel=1e-5)


def test_the_slope_of_times_is_a_cox_models():
    sample = drawn(TIMES, np.random.default_rng(0))
    line = PHReg(sample.y[:, 0], sample.predicted[:, None], sample.y[:, 1], ties="efron").fit()
    slope = sample.measures()["calibration_slope"]
    assert (slope.value, slope.error) == pytest.approx((line.params[0], line.bse[0]), rel=1e-5)


@pytest.mark.parametrize("task", [TWO, THREE, TIMES, task_of(Labels(task="regression"))])
def test_each_error_is_the_spread_of_its_score_over_new_patients(task):
    rng = np.random.default_rng(0)
    found = [drawn(task, rng).measures() for _ in range(70)]
    for name in (name for name, own in found[0].items() if not isinstance(own, str)):
        values, errors = np.array([(each[name].value, each[name].error) for each in found]).T
        assert errors.mean() == pytest.approx(values.std(), rel=0.25), name


def test_a_patients_repeated_rows_do_not_shrink_the_errors():
    once = drawn(TWO, np.random.default_rng(0))
    again = np.arange(len(once.y)).repeat(4)
    repeated = of_risks(once.predicted[again, 1], once.y[again], again).measures()
    for name, measure in once.measures().items():
        assert repeated[name].error == pytest.approx(measure.error, rel=0.12), name


def test_a_perfect_score_and_a_site_with_no_events_can_be_pooled():
    risk = np.linspace(0.05, 0.6, 30)
    perfect, none = (appraisal(of_risks(risk, y), GATE) for y in (risk > 0.4, risk > 1))
    assert perfect.values["auc"] == 1 and 2 < perfect.scaled["auc"][0] < 5
    assert none.values["observed_expected"] == 0 and "auc" in none.undefined
    assert none.scaled["observed_expected"][0] == pytest.approx(np.log(0.5 / risk.sum()))


def test_a_site_with_a_few_events_sends_no_score():
    risk = np.linspace(0.05, 0.6, 30)
    found = appraisal(sample := of_risks(risk, risk > 0.55), GATE)
    assert (found.n, found.events, found.values, found.scaled) == (30, None, {}, {})
    assert appraisal(sample, UNGATED).events == 3


def test_no_bin_has_a_few_patients_of_either_outcome():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        risk = expit(rng.normal(-1.5, 1.5, rng.integers(60, 900)))
        events = rng.random(len(risk)) < risk
        bins = curves.binned(risk, [events], GATE)
        cells = np.bincount(2 * bins + events)
        assert cells[cells > 0].min() >= 5 and np.bincount(bins).min() >= 20


def test_the_decision_curve_from_bins_is_that_of_the_rows():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-1, 1.3, 5000))
    events = rng.random(5000) < risk
    bins = curves.binned(risk, [events], GATE)
    parts = (bins == number for number in range(bins.max() + 1))
    sent = [
        RiskBin(rows=p.sum(), expected=risk[p].mean(), observed=events[p].mean()) for p in parts
    ]
    for point in curves.decision_curve(sent):
        treated, odds = risk >= point.threshold, point.threshold / (1 - point.threshold)
        exact = (treated & events).mean() - odds * (treated & ~events).mean()
        assert point.model == pytest.approx(exact, abs=0.004)


def test_no_subgroup_can_be_had_by_subtraction():
    rows = np.arange(100)
    told = Told(GATE, [rows % 2 == 0], [rows >= 0])

    def shown(slots):
        return [number for number, _ in told.levels(np.asarray(slots, int))]

    # The last level has 3 patients, so the one beside it is held back too.
    assert shown(np.digitize(rows, [60, 97])) == [0]
    assert shown(rows >= 58) == []
    assert shown(rows % 10 < 4) == [0, 1]
