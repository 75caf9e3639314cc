"""The report of one run."""

from collections.abc import Iterator

import numpy as np

from fedmdmn.reports import expectations, words
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.curves import MOST_TARGETS, learning_curves, weight_courses
from fedmdmn.reports.figures.embedding import embedding
from fedmdmn.reports.figures.graph import Graph
from fedmdmn.reports.figures.heat import heat_map
from fedmdmn.reports.figures.risks import calibration_plots, survival_curves
from fedmdmn.reports.page import Block, Command, Page, Picture, Table
from fedmdmn.reports.pages import verdicts
from fedmdmn.reports.pages.forecast import forecast_blocks
from fedmdmn.reports.pages.ledger import ledger
from fedmdmn.reports.pages.relations import likeness, relations
from fedmdmn.reports.pages.reliance import reliance
from fedmdmn.reports.saved import harm_of, metrics_of, scenario_of, sheet_in
from fedmdmn.reports.words import counted, joined, short
from fedmdmn.results.run import (
    RunResult,
)
from fedmdmn.results.sheet import Sheet
from fedmdmn.tasks import score_named, task_class
from fedmdmn.tasks.task import task_in


def run_page(result: RunResult, canvas: Canvas) -> Page:
    metrics, scenario = metrics_of(canvas.folder), scenario_of(canvas.folder)
    named, targets = list(result.targets), result.targets.items()
    result = result.model_copy(update={"targets": {n: e for n, e in targets if not e.sits_out}})
    graph = Graph.of(result)
    cautions = verdicts.generated_caution(result.generated, result.sites)
    cautions += verdicts.harm_caution(harm_of(scenario))
    if result.reference:
        cautions.append(f"{result.method} is a reference only: {result.reference}.")
    findings = [*expectations.findings(result), *verdicts.target_findings(result)]
    findings += [verdicts.sat_out(name) for name in named if name not in result.targets]
    findings += [*expectations.shifts(result), *likeness(graph)]
    if len(result.sources) > 1:
        findings.append(verdicts.hurting(result))
    return Page(
        title=f"Does the model work at {joined(named, 3)}?" if named else "How does the model do?",
        outcome=result.outcome,
        subtitle=(
            f"One run of {result.method} on {counted(len(result.sources), 'source')} (sites "
            f"whose labels it learns from) for {counted(len(named), 'target')} (where "
            f"it is to be used). {counted(result.rounds, 'round')}, seed {result.seed}, "
            f"fedmdmn {result.version}."
        ),
        cautions=cautions,
        findings=findings,
        warnings=[warning.message for warning in result.warnings],
        sections={
            "What to expect": list(forecast_blocks(result, canvas)),
            "Scores at the targets": [
                *_scores(result),
                *calibration_plots(result, canvas),
                *survival_curves(result, canvas),
                *confusions(result, canvas),
            ],
            "Using the model": list(_using(sheet_in(canvas.folder))),
            "Columns that differ": list(expectations.shift_table(result)),
            "Which sites are alike": relations(graph, canvas),
            "How the model was adapted": list(_adaptation(result)),
            "The sources": [*reliance(result, canvas), _sources(result)],
            "How training went": [
                *learning_curves(result, metrics, canvas),
                *weight_courses(result, metrics, canvas),
            ],
            "How the model sees the rows": list(embedding(result, graph, canvas)),
            "What left each site": ledger(result, scenario.get("allow")),
            "What one run cannot say": list(_next_steps(result)),
        },
    )


def _scores(result: RunResult) -> Iterator[Block]:
    scored = {name: entry for name, entry in result.targets.items() if entry.scored}
    if not scored:
        return
    yield Table(
        ("target", "score", "model", "95% interval", "simple guess"),
        [
            (
                name,
                score_named(key).words,
                words.score(key, entry.scores[key]),
                words.span(key, entry.intervals[key]) or entry.undefined.get(key, ""),
                "" if entry.trivial[key] is None else words.score(key, entry.trivial[key]),
            )
            for name, entry in scored.items()
            for key in (score.name for score in task_in(result).scores_in(entry))
        ],
        f"The simple guess is always {task_class(result.task).trivial}. "
        "Intervals allow for which rows were scored, not for chance in training.",
    )
    if seen := [name for name, entry in scored.items() if entry.scored_rows_were_adapted_to]:
        yield (
            f"The rows scored at {joined(seen)} were also open to the method during training"
            + ("" if result.reference else ", without their labels")
            + ". Scores on new rows may be lower."
        )


def _using(sheet: Sheet | None) -> Iterator[Block]:
    yield "To predict new rows, and to recalibrate the model with a few of a site's labels:"
    yield Command("fedmdmn predict RUN_DIR new.csv")
    yield Command("fedmdmn adapt RUN_DIR site.csv --out DIR")
    if sheet:
        yield "Beside this report, model-sheet.html describes the patients" + (
            " and gives the whole equation, and calculator.html works it out for one patient."
            if sheet.equations
            else "."
        )


def _adaptation(result: RunResult) -> Iterator[Block]:
    if own := result.own_models:
        yield (
            f"{joined(own)} {'has' if len(own) == 1 else 'each have'} a model that other sites do "
            "not share. New rows get it if they name the site, or if the run has no other target."
        )
    if checked := result.adaptation:
        yield Table(
            ("target", "adaptation kept", "agreement", "coherence", "shares forced"),
            [
                (
                    name,
                    f"{e.kept:.0%}",
                    f"{e.agreement:.2f}",
                    f"{e.coherence:.2f}",
                    "" if e.forced is None else f"{max(e.forced, 0):.0%}",
                )
                for name, e in checked.items()
            ],
            "An unadapted model was trained too, and a target falls back on it if adapting went "
            "wrong. Agreement is between the two models' predictions, beyond chance. Coherence is "
            "how alike the unadapted model's predictions are for rows that are alike. Both run "
            "from 0 to 1, and should not be low. The last column is how far adapting moved the "
            "class shares beyond what the rows bear out. None uses the target's labels.",
        )


def confusions(result: RunResult, canvas: Canvas) -> Iterator[Picture]:
    targets = [(name, e) for name, e in result.targets.items() if any(map(any, e.confusion))]
    for number, (name, entry) in enumerate(targets[:MOST_TARGETS], 1):
        counts = np.array(entry.confusion, float)
        totals = np.nansum(counts, axis=1, keepdims=True)
        figure, axes = heat_map(
            counts / totals.clip(min=1),
            [short(c) for c in result.classes],
            [[f"{count:,}" if count else "" for count in row] for row in entry.confusion],
            "share of the true class",
            top=1,
        )
        axes.set(xlabel="predicted class", ylabel="true class", title=short(name))
        yield canvas.picture(
            f"confusion-{number}",
            figure,
            f"Rows at {name} by true and predicted class. The diagonal is right; darker is "
            "a larger share of the true class."
            + " White cells are withheld: most describe too few patients."
            * (not entry.class_rows),
        )


def _sources(result: RunResult) -> Table:
    key = task_in(result).scores[0].name
    sources, first = result.sources, next(iter(result.targets), "")
    alike, trained = result.matching_weights.get(first), result.trained_weights.get(first)
    columns: dict[str, list[str]] = {
        "source": list(sources),
        "rows": [f"{entry.n:,}" for entry in sources.values()],
        f"likeness to {short(first)}": [words.weight(alike[site]) for site in sources if alike],
        "trained weight": [words.weight(trained[site]) for site in sources if trained],
        "share of the labels": [f"{result.source_weights[site]:.1%}" for site in sources],
        score_named(key).words: [
            words.score(key, entry.scores.get(key)) for entry in sources.values()
        ],
        "rows scored": [f"{entry.scored:,}" for entry in sources.values()],
    }
    caption = (
        "Share of the labels is the source's final share of the labelled loss. Scores are on "
    ) + ("the rows that it taught." if result.every_row else "rows kept out of training.")
    if conflict := result.label_conflict:
        columns["label conflict"] = [f"{conflict[s]:.2f}" if s in conflict else "" for s in sources]
        caption += " Label conflict runs from 0 (agrees with the other sources) to 1."
    columns = {heading: cells for heading, cells in columns.items() if cells}
    return Table(list(columns), list(zip(*columns.values(), strict=True)), caption)


def _next_steps(result: RunResult) -> Iterator[Block]:
    if result.privacy and result.privacy.epsilon:
        yield "Another run on the same patients adds to the epsilon that is spent."
        return
    if result.method != "fedavg":
        yield "For each site's change against fedavg, which does not adapt, over several seeds:"
        command = f"fedmdmn compare SCENARIO --methods fedavg,{result.method} --seeds 5"
        scored = any(entry.scored for entry in result.targets.values())
        yield Command(command if scored else f"{command} --targets all")
    if len(result.sources) > 1:
        yield "For which source helps and which hurts:"
        yield Command("fedmdmn study SCENARIO")
