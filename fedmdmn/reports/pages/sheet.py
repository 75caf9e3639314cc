"""The model sheet: the whole equation, who it was learnt from, and whether they were enough."""

import csv
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np

from fedmdmn.reports.figures.canvas import GREY, Canvas, panel
from fedmdmn.reports.page import COLOURS, Block, Finding, Page, Picture, Table
from fedmdmn.reports.words import amount, counted, joined, short
from fedmdmn.results.run import RunResult
from fedmdmn.results.sheet import Cohort, Described, Equation, Sheet, Sum, Variable


def _figure(value: float) -> str:
    return f"{value:z.7g}"


def _term_names(variable: Variable) -> list[str]:
    if variable.categories:
        return [f"1 if {word}" for word in variable.categories[1:]]
    return ["x", *(f"max(x - {_figure(k)}, 0)³".replace("- -", "+ ") for k in variable.knots)]


def _note(variable: Variable) -> str:
    if variable.categories:
        return f"The reference is {variable.categories[0]}."
    value = "the days since 1970-01-01" if variable.is_date else "the value"
    value += f" in {variable.unit}" * bool(variable.unit)
    value = f"arcsinh({value} / {variable.knee})" if variable.knee else value
    ends = " and ".join(map(_figure, variable.held or ()))
    return f"x is {value}{f', held between {ends}' * bool(ends)}."


def _coefficients(sheet: Sheet, sums: dict[str, Sum], caption: str, notes: bool) -> Table:
    """A row for each term, and a column for each of the `sums`."""
    rows = [["(intercept)", "1", *(_figure(own.intercept) for own in sums.values()), ""]]
    for variable in sheet.variables:
        parts = [own.parts.get(variable.name) for own in sums.values()]
        values = [[*part.terms, part.missing] if part else [] for part in parts]
        for number, term in enumerate([*_term_names(variable), "1 if missing"]):
            cells = (_figure(own[number]) if own else "" for own in values)
            rows.append([variable.name, term, *cells, _note(variable) * (not number)])
    heading = ["column", "term", *sums, "note"]
    width = len(heading) - (not notes)
    return Table(heading[:width], [row[:width] for row in rows], caption, folded=not notes)


def _formula(result: RunResult, equations: Sequence[Equation]) -> Iterator[Block]:
    yield "Multiply each term by its coefficient, and add them up. Call the sum S."
    yield "A column with no value adds only its row “1 if missing”, and any sum given for it below."
    hazards = [own.baseline for own in equations]
    if result.task == "regression":
        yield "The prediction is S."
    elif result.classes:
        yield "The risk is 1 / (1 + exp(-S))."
    elif not result.horizon:
        yield "The relative hazard is exp(S). For a risk, set data.horizon."
    elif len(hazards) == 1:
        yield f"The risk is 1 - exp(-{_figure(sum(hazards[0]))} exp(S))."
    else:
        yield (
            "Call that of the competing events C. Begin with a risk of 0 and a share free of 1. In "
            "each step, a is the first hazard times exp(S), and b the second times exp(C). Add "
            "free (1 - exp(-a - b)) a / (a + b) to the risk, and multiply free by exp(-a - b)."
        )
        step = result.horizon / len(hazards[0])
        rows = [
            (f"{step * (n + 1):.4g}", *map(_figure, own))
            for n, own in enumerate(zip(*hazards, strict=True))
        ]
        yield Table(("step ending at", "hazard of the event", "of competing events"), rows)


def _equation(result: RunResult, sheet: Sheet, canvas: Canvas) -> Iterator[Block]:
    if not (equations := sheet.equations):
        yield "Only a linear model with shared scaling, and no more than two classes, has one."
        return
    yield from _formula(result, equations)
    sums: dict[str, Sum] = dict(
        zip(("coefficient", "for competing events"), equations, strict=False)
    )
    caption = "coefficients.csv has their 95% confidence intervals."
    yield canvas.table("equation", _coefficients(sheet, sums, caption, notes=True))
    if sites := equations[0].sites:
        yield Table(
            ("site", "add to S"),
            [(site, _figure(value)) for site, value in sites.items()],
            "Each site of the run has its own intercept. For any other site, add nothing.",
        )


def _missing(result: RunResult, sheet: Sheet, canvas: Canvas) -> Iterator[Block]:
    if not sheet.equations:
        return
    gaps = sheet.equations[0].gaps
    if not gaps:
        yield "A missing number counts as the mean, and a missing category as none of them."
        return
    how = "the complete rows. It takes values to be missing at random, given those columns"
    if any(warning.kind == "few-complete-rows" for warning in result.warnings):
        how = "all rows, two columns at a time. It takes values to be missing completely at random"
    yield (
        f"A missing value of {joined(gaps, 24)} is predicted from the patient's other columns, in "
        "training and in use alike. This is single regression imputation, fitted without the "
        f"outcome to {how}. The intervals leave out the doubt in that regression. In any other "
        "column, a missing number counts as the mean, and a missing category as none of them."
    )
    sums = {
        f"{column} is missing{' (competing)' * number}": own
        for number, equation in enumerate(sheet.equations)
        for column, own in equation.gaps.items()
    }
    caption = "For each of these columns that is missing, work out its sum and add that to S too."
    yield canvas.table("missing-values", _coefficients(sheet, sums, caption, notes=False))


def _splines(result: RunResult, canvas: Canvas) -> Iterator[Picture]:
    if not (path := canvas.folder / "splines.csv").is_file():
        return
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    what = "odds ratio" if result.classes else "hazard ratio"
    for number, key in enumerate(dict.fromkeys((row[0], row[3]) for row in rows), 1):
        own = [row for row in rows if (row[0], row[3]) == key]
        x, *effects = np.array([[float(c or "nan") for c in (r[1], *r[-3:])] for r in own]).T
        (figure, axes), ratio = panel(3.2, 2.2), result.task != "regression"
        axes.axhline(int(ratio), color=GREY, linestyle="--", linewidth=0.8)
        axes.fill_between(x, *effects[1:], color=COLOURS[0], alpha=0.18, linewidth=0)
        axes.plot(x, effects[0], color=COLOURS[0])
        axes.set(xlabel=short(key[0], 32), ylabel=what if ratio else "change in the prediction")
        if ratio:
            axes.set_yscale("log", base=2)
            axes.set_ylim(min(axes.get_ylim()[0], 0.5), max(axes.get_ylim()[1], 2))
            axes.yaxis.set_major_formatter("{x:g}")
        of_class = f" on “{key[1]}”" * (key[1] not in ("", *result.classes[:2]))
        yield canvas.picture(
            f"spline-{number}",
            figure,
            f"The effect of {key[0]}{of_class}, "
            f"against its mean of {amount(float(own[0][2]))}, with a 95% confidence band.",
        )


def _share(count: int | None, whole: int) -> str:
    return f"{count:,} ({count / whole:.0%})" if count else ""


def _together(cohorts: Sequence[Cohort]) -> Cohort:
    columns = {}
    for name in cohorts[0].columns:
        parts = [cohort.columns[name] for cohort in cohorts]
        counts = {w: sum(p.counts.get(w, 0) for p in parts) for part in parts for w in part.counts}
        columns[name] = joint = Described(present=sum(p.present for p in parts), counts=counts)
        if known := [(p.present, p.mean, p.deviation) for p in parts if p.mean is not None]:
            rows, means, deviations = np.array(known).T
            joint.mean = float(np.average(means, weights=rows))
            squares = (rows - 1) @ deviations**2 + rows @ (means - joint.mean) ** 2
            joint.deviation = float(squares / max(rows.sum() - 1, 1)) ** 0.5
    return Cohort(rows=sum(cohort.rows for cohort in cohorts), events=None, columns=columns)


def _typical(variable: Variable, own: Described) -> str:
    if own.mean is None or own.deviation is None:
        return ""
    day = variable.is_date and date(1970, 1, 1) + timedelta(round(own.mean))
    return f"{day or amount(own.mean)} ({amount(own.deviation)})"


def table_one(sheet: Sheet) -> Table:
    cohorts = [_together(list(sheet.cohorts.values())), *sheet.cohorts.values()]
    known = [(own.events, own.rows) for own in cohorts if own.events is not None]
    events = _share(sum(count for count, _ in known), sum(rows for _, rows in known))
    rows = [
        ["rows", *(f"{own.rows:,}" for own in cohorts)],
        ["with the event", events, *(_share(own.events, own.rows) for own in cohorts[1:])],
    ]
    for variable in sheet.variables:
        name, parts = variable.name, [own.columns[variable.name] for own in cohorts]
        rows.append([f"{name}: mean (SD)", *(_typical(variable, own) for own in parts)])
        for word in variable.categories:
            rows.append(
                [f"{name}: {word}", *(_share(o.counts.get(word), o.present) for o in parts)]
            )
        lacking = (_share(own.rows - own.columns[name].present, own.rows) for own in cohorts)
        rows.append([f"{name}: missing", *lacking])
    return Table(
        ("characteristic", "all sites", *sheet.cohorts),
        [row for row in rows if any(row[1:])],
        "A blank is none, or too few patients to tell of. A target's events are not counted.",
        folded=False,
    )


def _enough(result: RunResult, sheet: Sheet) -> Finding:
    size, events = sheet.size, "of the rarer outcome" if result.classes else "events"
    has = f"{counted(size.parameters, 'parameter')} and {counted(size.rows, 'row')}"
    if size.events is None or size.needed is None:
        return Finding(f"The model has {has}.")
    enough = size.rows >= size.needed
    return Finding(
        f"There are {amount(size.events / size.parameters)} events for each parameter, which is "
        + ("enough." if enough else "too few."),
        f"A linear model has {has}, with {size.events:,} {events}. By Riley's criteria it "
        f"needs {size.needed:,} rows, if it explains 15% of what a perfect one would."
        + " Use fewer columns, or add sites."
        * (not enough),
        "good" if enough else "bad",
    )


def sheet_page(result: RunResult, sheet: Sheet, canvas: Canvas) -> Page:
    learnt, sources = result.method != "equation", counted(len(result.sources), "source")
    return Page(
        title=f"Model sheet: {result.outcome}",
        subtitle=f"{result.method} on {sources}. fedmdmn {result.version}.",
        findings=[_enough(result, sheet)] * learnt,
        sections={
            "The equation": list(_equation(result, sheet, canvas)),
            "Missing values": list(_missing(result, sheet, canvas)),
            "Effects that are not straight lines": list(_splines(result, canvas)),
            "The patients": [canvas.table("table-1", table_one(sheet))] if sheet.cohorts else [],
        },
    )
