"""What `check` and `run` print."""

from collections.abc import Iterator

from rich.text import Text

from fedmdmn.cli.tables import show_table, show_warnings
from fedmdmn.errors import Notice, listing
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.reports import expectations
from fedmdmn.reports.figures.graph import Graph
from fedmdmn.results.record import BySite
from fedmdmn.results.run import AdaptedResult, Result, RunResult
from fedmdmn.results.sites import Target
from fedmdmn.studies.markup import figure
from fedmdmn.tasks.task import Task, task_in
from fedmdmn.terminal import out
from fedmdmn.values import Json


def show_check(found: Json) -> None:
    def counts(values: Json | None) -> str:
        return listing((f"{name}: {n:,}" for name, n in (values or {}).items()), 10)

    show_table(
        [
            ("site", "role", "rows", "labelled", "classes", "missing values"),
            *(
                (
                    name + " (generated)" * site["generated"],
                    site["role"],
                    f"{site['rows']:,}",
                    f"{site['labelled']:,}",
                    counts(dict(sorted((site["classes"] or {}).items()))),
                    counts(site["missing"]),
                )
                for name, site in found["sites"].items()
            ),
        ]
    )
    scenario, shape = found["scenario"], " x ".join(map(str, found["shape"]))
    method, rounds = scenario["method"], scenario["rounds"]
    fewest = scenario["train"]["fewest_rounds"]
    length = f"{rounds} round{'s' * (rounds != 1)}" if rounds else f"{fewest} rounds or more"
    network = f", {scenario['model']['encoder']} encoder, {length}"
    plan = method if method in ("linear", "auto") else method + network
    out.print(f"{found['task'].capitalize()} from {shape} inputs. The method is {plan}.")
    show_warnings(Notice(**warning) for warning in found["warnings"])


def _score_rows(task: Task, name: str, target: Target) -> Iterator[tuple[str, ...]]:
    for score in task.scores_in(target):
        if own := target.measure(score.name):
            span = " to ".join(map(figure, own.interval or ()))
            yield name, score.brief, figure(own.value), span, figure(own.trivial)
        else:
            yield name, score.brief, f"not defined: {target.undefined[score.name]}", "", ""
        name = ""


def show_expectations(result: Result) -> None:
    for finding in expectations.findings(result):
        out.print(Text(finding.headline, "bold"), finding.detail)
    for table in expectations.forecast_table(result):
        show_table([table.columns, *table.rows])
    for finding in expectations.shifts(result):
        out.print(finding.headline, finding.detail)


def show_adapted(saved: Json) -> None:
    result = AdaptedResult.model_validate(saved)
    show_expectations(result)
    show_warnings(result.warnings)
    out.print(f"Saved in {saved['folder']}: open report.html, or predictions.csv.", soft_wrap=True)


def _show_weights(result: RunResult) -> None:
    def largest(weights: BySite) -> str:
        order = sorted(weights, key=lambda site: -weights[site])
        return ", ".join(f"{site} {weights[site]:.2f}" for site in order[:5])

    shown = result.sites if len(result.sites) <= 8 else result.targets
    if Graph.of(result).all_alike:
        out.print("The sites cannot be told apart: chance alone could give their distances.")
    else:
        alike = ((site, largest(result.matching_weights[site])) for site in shown)
        show_table([("site", "likeness weights, before training"), *alike])
    if trained := result.trained_weights:
        kind = "matching weights" if result.trained_by == "matching" else "shares of the labels"
        rows = ((target, largest(weights)) for target, weights in trained.items())
        show_table([("target", f"trained weights: mean {kind}"), *rows])


def show_result(saved: Json) -> None:
    result = RunResult.model_validate(saved)
    targets, task = result.targets, task_in(result)
    if result.validation:
        from fedmdmn.cli.validation import show_validation  # which needs Matplotlib

        show_validation(result.validation)
    show_expectations(result)
    if scored := {name: target for name, target in targets.items() if target.scored}:
        show_table(
            [
                ("target", "score", result.method, "95% interval", "trivial"),
                *(
                    row
                    for name, target in scored.items()
                    for row in _score_rows(task, name, target)
                ),
            ]
        )
    for name, target in targets.items():
        if not target.scored:
            few = any(why.startswith(WITHHELD) for why in target.undefined.values())
            lacks = "too few patients" if few else "no labels"
            out.print(f"{name} has {lacks} to score against; its {target.n:,} rows are predicted.")
        else:
            which = "also its" if target.scored_rows_were_adapted_to else "kept apart from its"
            out.print(f"{name}: the {target.scored:,} scored rows were {which} unlabelled rows.")
    if result.reference:
        out.print(f"A reference only: {result.reference}.")
    if result.generated:
        out.print(f"Generated data: {listing(result.generated, 6)}.")

    if result.matching_weights:
        _show_weights(result)
    show_warnings(result.warnings)
    graph = ", or graph.png" * bool(result.matching_weights and not Graph.of(result).all_alike)
    out.print(f"Saved in {saved['folder']}: open report.html{graph}.", soft_wrap=True)
