"""What a run would send, found by a brief trial on this machine that keeps nothing."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fedmdmn.clients.log import SENT
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import Resolved
from fedmdmn.values import Json

ROUNDS = 4
"""Enough to reach each stage of a method that has several."""


def sends(resolved: Resolved) -> dict[str, list[Json]]:
    """By site, the first line of its log for each exchange. Later ones differ only in values."""
    scenario = resolved.scenario
    brief = scenario.model_copy(update={"rounds": min(scenario.rounds or ROUNDS, ROUNDS)})
    with TemporaryDirectory() as folder:
        run_into(out := Path(folder, "trial"), replace(resolved, scenario=brief), "local", False)
        lines = map(json.loads, (out / SENT).read_bytes().splitlines())
    firsts: dict[str, dict[str, Json]] = {site: {} for site in resolved.sites}
    for line in lines:
        shown = {key: value for key, value in line.items() if key not in ("site", "fit", "round")}
        firsts[line["site"]].setdefault(line["exchange"], shown)
    return {site: list(own.values()) for site, own in firsts.items()}
