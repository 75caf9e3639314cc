"""The scores that a validation gives."""

from fedmdmn.tasks import score_named
from fedmdmn.tasks.task import Labels, Score

MEAN_ERROR = Score("mean_error", "mean error", "mean error", 0, "number")
"""Observed less predicted."""
_OF_RISKS = ("calibration_slope", "observed_expected", "brier")


def scores_of(task: str, classes: int, by_a_time: bool = False) -> list[Score]:
    """Those that a validation gives. The first leads."""
    if task == "regression":
        return [*map(score_named, ("mae", "rmse", "calibration_slope")), MEAN_ERROR]
    if task == "survival":
        return [*map(score_named, ("c_index", *_OF_RISKS[: 3 if by_a_time else 1]))]
    names = ("auc", *_OF_RISKS) if classes == 2 else ("accuracy", "balanced_accuracy", "auc")
    return [*map(score_named, names)]


def scores_for(labels: Labels) -> list[Score]:
    return scores_of(labels.task, len(labels.classes), bool(labels.horizon))
