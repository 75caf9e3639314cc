import numpy as np
import pytest

from fedmdmn.errors import Notice
from fedmdmn.reports.figures.intervals import Gain, Scale
from fedmdmn.reports.pages import verdicts
from fedmdmn.results.run import RunResult
from fedmdmn.results.sites import Target
from fedmdmn.tasks.task import Labels, task_of

CLASSES = ["ill", "well", "unseen"]


def task_for(shares, **more):
    classes = CLASSES[: len(shares)]
    return task_of(Labels(task="classification", classes=classes, shares=shares, **more))


THREE = task_for((1, 0, 0))


def entry_of(task, y, predicted):
    return Target(n=len(y), scored=len(y), **task.score(y, predicted, None))


def classified(confusion, sources_commonest):
    cells = np.repeat(np.arange(4), np.ravel(confusion))
    return entry_of(task_for(np.eye(3)[sources_commonest]), cells // 2, np.eye(3)[cells % 2])


@pytest.mark.parametrize(
    ("confusion", "commonest", "tone", "words"),
    [
        ([[90, 10], [20, 80]], 0, "good", "the model does better than a simple guess"),
        ([[3, 2], [2, 3]], 0, "plain", "is not clearly better"),
        ([[20, 80], [80, 20]], 0, "bad", "does no better"),
        ([[0, 10], [0, 90]], 0, "plain", "is not clearly better"),
        ([[18, 2], [36, 144]], 1, "bad", "tells the classes apart, but"),
    ],
    ids=["clear", "few rows", "wrong", "one class for all", "rare class found"],
)
def test_the_verdict_follows_the_interval_and_the_guess(confusion, commonest, tone, words):
    finding = verdicts.target_finding("t", classified(confusion, commonest), THREE)
    assert finding.tone == tone
    assert words in finding.headline


def test_the_finding_gives_accuracy_and_each_class_recall():
    detail = verdicts.target_finding("t", classified([[90, 10], [20, 80]], 0), THREE).detail
    assert "right for 85% of 200 rows" in detail
    assert "90% of the “ill” rows and 80% of the “well” rows" in detail


@pytest.mark.parametrize(
    ("shift", "slope", "tone", "words"),
    [
        (0, 1, "good", "the model does better than a simple guess"),
        (1, 1, "plain", "but its risks are too high"),
        (-1, 1, "plain", "but its risks are too low"),
        (-1.15, 2, "plain", "but its risks are too extreme"),
        (0, -1, "bad", "does no better"),
    ],
)
def test_a_rare_outcome_is_judged_by_its_auc_and_calibration(shift, slope, tone, words):
    rng, task = np.random.default_rng(0), task_for((0.95, 0.05))
    x = rng.normal(size=3000)
    y = (rng.logistic(size=3000) < x - 3.3).astype(int)
    risk = 1 / (1 + np.exp(3.3 - shift - slope * x))
    finding = verdicts.target_finding("t", entry_of(task, y, np.c_[1 - risk, risk]), task)
    assert (finding.tone, words in finding.headline) == (tone, True)
    assert f"“well” is the label of {y.sum()} of its 3,000 scored rows" in finding.detail
    assert f"expected {risk.sum():.3g} such rows" in finding.detail


def test_a_target_with_no_events_gets_no_verdict():
    task = task_for((0.9, 0.1), threshold=0.2)
    entry = entry_of(task, np.zeros(30, int), np.tile([0.9, 0.1], (30, 1)))
    finding = verdicts.target_finding("t", entry, task)
    assert (finding.tone, "the AUC is not defined" in finding.headline) == ("plain", True)
    assert "from a risk of 20%, specificity is 100% (95% interval 88% to 100%)" in finding.detail


@pytest.mark.parametrize(("error", "tone"), [(1, "good"), (50, "bad")])
def test_in_regression_less_error_is_better(error, tone):
    y, task = np.arange(-50.0, 50), task_of(Labels(task="regression"))
    finding = verdicts.target_finding("t", entry_of(task, y, y + error), task)
    assert finding.tone == tone
    assert f"off by {error} on average" in finding.detail


def test_an_unlabelled_target_gets_no_verdict():
    entry = Target(n=9, predicted_shares=[0.25, 0.75], bound={"source_error": 0.1})
    finding = verdicts.target_finding("t", entry, task_for((0.5, 0.5)))
    assert "has no labels" in finding.headline
    assert "“well” for 75%" in finding.detail
    assert "may do much worse" in finding.detail


def test_of_many_targets_the_worst_is_named():
    targets = {f"t{i}": classified([[90, 10], [20, 80]], 0) for i in range(5)}
    targets["last"] = classified([[20, 80], [80, 20]], 0)
    result = RunResult.model_construct(targets=targets, task="classification", classes=CLASSES)
    count, worst = verdicts.target_findings(result)
    assert "at 5 of 6 targets" in count.headline
    assert worst.headline.startswith("At last,")


def test_sources_are_cleared_only_if_the_guard_looked():
    result = RunResult.model_construct(warnings=[], source_weights={"a": 1.0, "b": 0.0})
    assert "does not test" in verdicts.hurting(result).headline
    result.label_conflict = {"a": 0.1, "b": 0.9}
    assert "No source's labels" in verdicts.hurting(result).headline
    result.warnings = [Notice("b", "label-conflict", "")]
    assert "labels at b disagree" in verdicts.hurting(result).headline


def test_a_change_is_said_with_its_direction():
    said = Scale("accuracy").said
    assert said(Gain(0.03, [0.01, 0.05])) == "3.0 points better (95% interval 1.0 to 5.0)"
    assert (
        said(Gain(-0.01, [-0.04, 0.02]))
        == "1.0 points worse (95% interval 2.0 better to 4.0 worse)"
    )
