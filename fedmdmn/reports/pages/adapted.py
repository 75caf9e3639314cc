"""The report of a run that `adapt` fitted to a new site."""

from fedmdmn.reports import expectations
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.page import Page
from fedmdmn.reports.pages.forecast import forecast_blocks
from fedmdmn.reports.pages.verdicts import generated_caution
from fedmdmn.results.run import AdaptedResult


def adapted_page(result: AdaptedResult, canvas: Canvas) -> Page:
    site, run = result.adapted.site, result.adapted.run
    return Page(
        title=f"Does the model work at {site}?",
        subtitle=f"The run in {run}, fitted to {site}. fedmdmn {result.version}.",
        cautions=generated_caution(result.generated, ()),
        findings=[*expectations.findings(result), *expectations.shifts(result)],
        warnings=[warning.message for warning in result.warnings],
        sections={
            "What to expect": list(forecast_blocks(result, canvas)),
            "Columns that differ": list(expectations.shift_table(result)),
        },
    )
