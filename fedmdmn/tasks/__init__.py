"""What a model predicts: its labels, its loss, its outputs and its scores. One file a task."""

from typing import TYPE_CHECKING, Literal

from fedmdmn.plugins import lookup

if TYPE_CHECKING:
    from fedmdmn.tasks.task import Score, Task

TaskName = Literal["classification", "regression", "survival"]
TASKS: dict[str, str] = {
    "classification": "fedmdmn.tasks.classification:Classification",
    "regression": "fedmdmn.tasks.regression:Regression",
    "survival": "fedmdmn.tasks.survival:Survival",
}


def task_class(name: str) -> "type[Task]":
    found: type[Task] = lookup(name, TASKS, "data.task", "Tasks")
    return found


def score_named(name: str) -> "Score":
    """Any task's score, by the name that it has in a result. Of two, the earlier task's."""
    return {s.name: s for task in reversed(TASKS) for s in task_class(task).SCORES}[name]
