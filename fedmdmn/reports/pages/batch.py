"""What the reports of a comparison and of a study share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.curves import learning_curves, weight_courses
from fedmdmn.reports.figures.graph import Graph
from fedmdmn.reports.page import Block, Finding
from fedmdmn.reports.pages import verdicts
from fedmdmn.reports.pages.ledger import ledger
from fedmdmn.reports.pages.relations import likeness, relations
from fedmdmn.reports.pages.run import confusions
from fedmdmn.reports.saved import harm_of, metrics_of, result_under, scenario_of
from fedmdmn.reports.words import joined
from fedmdmn.results.batch import BatchSummary
from fedmdmn.results.run import (
    RunResult,
)
from fedmdmn.results.study import (
    Fault,
)


@dataclass(frozen=True)
class Shared:
    cautions: list[str]
    warnings: list[str]
    result: RunResult | None = None
    """That of the representative run, which the rest is drawn from."""
    findings: list[Finding] = field(default_factory=list)
    sections: dict[str, list[Block]] = field(default_factory=dict)


def shared(saved: BatchSummary, canvas: Canvas, harm: Sequence[Fault] = ()) -> Shared:
    run = saved.representative_run or ""
    result = result_under(canvas.folder, run) if run else None
    scenario = scenario_of(canvas.folder / run) if result else {}
    cautions = verdicts.generated_caution(saved.generated, result.sites if result else ())
    cautions += verdicts.harm_caution(harm or harm_of(scenario))
    warnings = [f"A run failed ({f.run}): {f.message}" for f in saved.failed]
    if not result:
        return Shared(cautions, warnings)
    graph = Graph.of(result)
    metrics = metrics_of(canvas.folder / run)
    which = f"{result.method} for {joined(result.targets | result.unseen)}, seed {result.seed}"
    sections: dict[str, list[Block]] = {
        "Which sites are alike": relations(graph, canvas),
        "One run in detail": [
            f"This section, the one above and the one below come from a single run: {which}.",
            *confusions(result, canvas),
            *learning_curves(result, metrics, canvas),
            *weight_courses(result, metrics, canvas),
        ],
        "What left each site in that run": ledger(result, scenario.get("allow")),
    }
    return Shared(cautions, warnings, result, likeness(graph), sections)
