"""The report of a validation. It comes before that of the run which made it."""

from collections.abc import Iterator
from dataclasses import replace

from fedmdmn.reports import validated
from fedmdmn.reports.figures import validation as figures
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.page import Block, Page, Picture
from fedmdmn.reports.words import counted
from fedmdmn.results.validation import Validation


def _forests(validation: Validation, canvas: Canvas) -> Iterator[Picture]:
    for score in validated.scores_in(validation):
        lines = [
            figures.Line(name, value, own.intervals[score.name], own.n or 0)
            for name, own in validation.sites.items()
            if (value := own.scores[score.name]) is not None and score.name in own.intervals
        ]
        largest = sorted(lines, key=lambda line: -line.rows)[: figures.MOST_SITES]
        which = "each site" if len(largest) == len(lines) else f"the {len(largest)} largest sites"
        if lines:
            yield canvas.picture(
                f"forest-{score.name}",
                figures.forest(score, largest, validation.pooled[score.name]),
                f"The {score.words} at {which}, from the most rows to the fewest, with 95% "
                "confidence intervals. The diamond is the pooled score, and the thick line its 95% "
                "prediction interval.",
            )


def _curves(validation: Validation, canvas: Canvas) -> Iterator[Block]:
    if validation.calibration:
        yield canvas.picture(
            "validation-calibration",
            figures.calibration(validation),
            "Predictions against what happened, in bins of 20 patients or more. Above the dashed "
            "line the predictions are too low, and below it too high. In the line for all sites, "
            "large sites count for more than they do in the pooled scores.",
        )
    if validation.decision_curve:
        yield canvas.picture(
            "decision-curve",
            figures.decisions(validation.decision_curve),
            "Net benefit over all sites: true positives for each patient, less false ones weighed "
            "by the odds of the threshold. Higher is better.",
        )


def validation_page(validation: Validation, run: Page, canvas: Canvas) -> Page:
    """`run` is the page of the model that was fitted to all the sources."""
    how = "An external validation of a given equation at"
    how = (
        f"Internal-external cross-validation of {validation.method} over"
        if validation.trained
        else how
    )
    subgroups = (
        [canvas.table("subgroups", validated.subgroup_table(validation))]
        if validation.subgroups
        else []
    )
    sections: dict[str, list[Block]] = {
        "Scores over all sites": [canvas.table("pooled", validated.pooled_table(validation))],
        "Site by site": [
            *_forests(validation, canvas),
            canvas.table("sites", validated.site_table(validation)),
        ],
        "Calibration and decisions": list(_curves(validation, canvas)),
        "Subgroups": [*subgroups],
        "The model fitted to all the sources": [*run.findings],
    }
    warnings = [*run.warnings, *(each.message for each in validation.warnings)]
    return replace(
        run,
        title=f"How well does the model predict “{validation.outcome}”?",
        subtitle=f"{how} {counted(len(validation.sites), 'site')}. fedmdmn {validation.version}.",
        outcome=None,
        findings=validated.findings(validation),
        warnings=list(dict.fromkeys(warnings)),
        sections=sections | run.sections,
    )
