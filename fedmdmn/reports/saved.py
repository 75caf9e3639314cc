"""Reading what a run saved. Only its `result.json` is needed; the rest adds to the report."""

import json
from pathlib import Path

from fedmdmn.results.run import RunResult
from fedmdmn.results.sheet import SHEET, Sheet
from fedmdmn.results.study import Fault
from fedmdmn.scenario import files
from fedmdmn.values import Json


def scenario_of(run: Path) -> Json:
    path = run / "scenario.yaml"
    return files.read(path) if path.is_file() else {}


def metrics_of(run: Path) -> list[Json]:
    path = run / "metrics.jsonl"
    return list(map(json.loads, path.read_bytes().splitlines())) if path.is_file() else []


def result_under(folder: Path, run: str) -> RunResult | None:
    """The result of one of a comparison's or a study's runs, unless it failed or is deleted."""
    path = folder / run / "result.json"
    return RunResult.model_validate_json(path.read_bytes()) if path.is_file() else None


def harm_of(scenario: Json) -> list[Fault]:
    return list(map(Fault.model_validate, scenario.get("harm", ())))


def sheet_in(run: Path) -> Sheet | None:
    path = run / SHEET
    return Sheet.model_validate_json(path.read_bytes()) if path.is_file() else None
