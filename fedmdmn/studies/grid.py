"""A grid over scenario keys, and the rules that choose a point of it without a target's labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from statistics import fmean
from typing import Any

from fedmdmn.errors import UserError, suggestion
from fedmdmn.results.run import RunResult
from fedmdmn.scenario.files import assignments
from fedmdmn.studies.trials import Template
from fedmdmn.tasks import task_class
from fedmdmn.tasks.task import task_in

Grid = Mapping[str, Sequence[Any]]
Rule = Callable[[RunResult, str], float]
"""The merit of a run at a target, from its `result.json`. Higher is better."""

MAX_POINTS = 1_000
_FIXED = (
    "method",
    "seed",
    "targets",
    "exclude",
    "harm",
    "engine",
    "train.holdout",
    "data.task",
    "data.label",
)


def source_error(result: RunResult, source: str) -> float | None:
    """A source's error on its validation rows."""
    return task_class(result.task).error(result.sources[source].scores)


def _source_validation(result: RunResult, target: str) -> float:
    """The leading score or, where the privacy gate withholds it at every source, less error."""
    lead = task_in(result).scores[0]
    scores = [own.value for e in result.sources.values() if (own := e.measure(lead.name))]
    if scores:
        return lead.sign * fmean(scores)
    errors = [e for source in result.sources if (e := source_error(result, source)) is not None]
    return -fmean(errors) if errors else float("nan")


def _target_confidence(result: RunResult, target: str) -> float:
    return result.targets[target].confidence or float("nan")


RULES: dict[str, Rule] = {
    "source-validation": _source_validation,
    "target-confidence": _target_confidence,
}


def rule_named(name: str) -> Rule:
    if name not in RULES:
        raise UserError(f'--select: "{name}" is unknown. {suggestion(name, RULES, "Rules")}')
    return RULES[name]


def check_rule(name: str, template: Template) -> None:
    """Refuse, before any run, a rule that would have nothing to go on."""
    if name == "target-confidence" and task_class(template.inventory.task).numeric:
        raise UserError("--select: target-confidence needs classes. Use source-validation.")
    if name == "source-validation" and not template.resolved.scenario.train.validation:
        raise UserError("--select: source-validation needs rows. Set train.validation above 0.")


def read_grid(pairs: Iterable[str], flag: str = "--grid") -> dict[str, list[Any]]:
    """Read `--grid key=v1,v2` arguments; each value is YAML."""
    grid: dict[str, list[Any]] = {}
    for pair in pairs:
        key, _, values = pair.partition("=")
        try:
            grid.setdefault(key.strip(), []).extend(*assignments([f"{key}=[{values}]"]).values())
        except UserError:
            raise UserError(f"{flag} {pair}: write key=v1,v2, such as rounds=20,50.") from None
    return grid


def points(grid: Grid, method: str, flag: str = "--grid") -> list[dict[str, Any]]:
    """Every combination of the values that concern the method of this name."""
    for key, values in grid.items():
        if isinstance(values, str) or not values:
            raise UserError(f"{flag} {key}: list some values, such as rounds=20,50.")
        if any(f"{key}.".startswith(f"{fixed}.") for fixed in _FIXED):
            raise UserError(f"{flag} {key}: this key cannot be tuned. Give it once, with --set.")
    own = {
        key: values
        for key, values in grid.items()
        if not key.startswith("options.") or f"{key}.".startswith(f"options.{method}.")
    }
    if (count := prod(map(len, own.values()))) > MAX_POINTS:
        raise UserError(f"{flag}: {count:,} points is over the limit of {MAX_POINTS:,}.")
    return [dict(zip(own, values, strict=True)) for values in product(*own.values())]


def described(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())
