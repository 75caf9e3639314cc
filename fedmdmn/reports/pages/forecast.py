"""The part of a report that shows a forecast, and the rehearsals behind it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mean

from fedmdmn.reports import expectations
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.rehearsals import rehearsal_forest
from fedmdmn.reports.page import Block, Table
from fedmdmn.results.run import Result
from fedmdmn.tasks.task import task_in

_MOST_DRAWN = 12


def _candidates(result: Result) -> Table:
    lead, found = task_in(result).scores[0], defaultdict(list)
    for rehearsal in result.rehearsals:
        if rehearsal.in_choice and (value := rehearsal.scores.get(lead.name)) is not None:
            found[rehearsal.variant, rehearsal.lopsided].append(value)
    rows = [
        (
            variant,
            *(lead.written(mean(v)) if (v := found[variant, s]) else "" for s in (False, True)),
        )
        for variant in dict.fromkeys(variant for variant, _ in list(found))
    ]
    return Table(
        ("candidate", "sources as they are", "made lopsided"),
        rows,
        f"Mean {lead.words} in rehearsal. The choice also counts their errors. "
        "Lopsided means resampled to another mix of classes. A candidate that fell far behind "
        "was tried at fewer sources.",
    )


def forecast_blocks(result: Result, canvas: Canvas) -> Iterator[Block]:
    task, rehearsals = task_in(result), expectations.behind_forecast(result)
    yield from expectations.forecast_table(result)
    drawn = dict(list(expectations.forecast_targets(result).items())[:_MOST_DRAWN])
    for score in task.foreseen if rehearsals else ():
        targets = {n: e for n, e in drawn.items() if score in expectations.foreseen_in(task, e)}
        if targets and (score == task.scores[0] or score.name == "prevalence"):
            yield canvas.picture(
                f"rehearsals-{score.name}",
                rehearsal_forest(score, rehearsals, targets),
                f"The {score.words} in each rehearsal: that source posed as the target, and the "
                "model was fitted without its labels. Its rows are in brackets, and its line is "
                "the 90% range that chance alone gives. The thick line is the forecast's range.",
            )
    if any(rehearsal.in_choice for rehearsal in result.rehearsals):
        yield _candidates(result)
