"""A finished fit of a table as a paper gives it. It takes no exchange: all is known already."""

from math import exp, sinh
from typing import Any

import numpy as np

from fedmdmn.checks import Accepted
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.data.codebook import Range
from fedmdmn.data.reader import Input
from fedmdmn.data.tables.plans import ColumnPlan, plans_of
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.reconcile import Reconciled
from fedmdmn.data.tables.sums import ColumnSums, TableSums
from fedmdmn.diagnostics.sample_size import rows_needed
from fedmdmn.models.predictor import Model
from fedmdmn.models.terms import Contrast, knots_of, places_of, terms_of
from fedmdmn.names import fold
from fedmdmn.results import sheet
from fedmdmn.server.enrol import Enrolment
from fedmdmn.tasks.incidence import BASELINE
from fedmdmn.values import Floats

MOST_INPUTS, MOST_CELLS = 300, 5_000
"""Past these, in inputs or in columns times sites, no one would read a sheet."""
_USUAL, _FARTHEST = 6, 10
"""In standard deviations: how far a value may lie from the mean, and that of a long tail."""


def _possible(plan: ColumnPlan, public: Any) -> tuple[float, float]:
    """The codebook's range or, since no site tells its extremes, one from the mean and spread."""
    if isinstance(public, Range):
        return public.min, public.max
    (mean, scale), usual = plan.shared, plan.usual
    low, high = mean - _USUAL * scale, mean + _USUAL * scale
    if plan.knee:
        low, high = (plan.knee * sinh(end) for end in (low, high))
    elif usual and usual.size:
        high = max(high, min(exp(usual.size[0] + 4 * usual.size[1]), mean + _FARTHEST * scale))
    if plan.kind == "number" and ((usual and usual.natural) or mean > 2 * scale):
        low = max(low, 0)
    return (
        (round(low), round(high))
        if high - low > 20
        else (float(f"{low:.3g}"), float(f"{high:.3g}"))
    )


def _variable(plan: ColumnPlan, knots: list[float], public: Any) -> sheet.Variable:
    if plan.categories:
        return sheet.Variable(name=plan.name, categories=plan.categories)
    mean, scale = plan.shared
    return sheet.Variable(
        name=plan.name,
        is_date=plan.kind == "date",
        unit=plan.style.unit,
        knee=plan.knee,
        held=(mean - plan.clip * scale, mean + plan.clip * scale) if plan.clip < 100 else None,
        knots=knots,
        possible=_possible(plan, public),
        levels=plan.usual.levels if plan.usual else [],
    )


def _sum(inputs: list[Input], weights: Floats, bias: float, but: str | None = None) -> sheet.Sum:
    """A missing value leaves all of its column's inputs at 0."""

    def of(contrast: Contrast) -> float:
        return float(sum(share * weights[place] for place, share in contrast.items()))

    columns = {c: terms_of(inputs, own) for c, own in places_of(inputs).items() if c != but}
    parts = {
        column: sheet.Part(terms=[*map(of, own.coefficients.values())], missing=-of(own.constant))
        for column, own in columns.items()
    }
    return sheet.Sum(intercept=bias - sum(part.missing for part in parts.values()), parts=parts)


def _equations(plan: Plan, model: Model, inputs: list[Input]) -> list[sheet.Equation]:
    labels, found = plan.labels, []
    tensors = {name: value.double().numpy() for name, value in model.shared.items()}
    outputs = labels.scale * np.eye(labels.outputs)
    if labels.classes:
        outputs = np.array([[1, -1] if labels.positive == labels.classes[0] else [-1, 1]])
    gappy = [place for place, each in enumerate(inputs) if each.gaps and "fill.bias" in tensors]
    for number, output in enumerate(outputs):
        weights, bias = output @ tensors["linear.weight"], float(output @ tensors["linear.bias"])
        gaps = {}
        for column in dict.fromkeys(inputs[place].column for place in gappy):
            own = weights[gappy] * [inputs[place].column == column for place in gappy]
            guess = own @ tensors["fill.weight"], float(own @ tensors["fill.bias"])
            gaps[column] = _sum(inputs, *guess, but=column)
        sites = {
            site: float(output @ own["linear.bias"].double().numpy()) - bias
            for site, own in model.own.items()
        }
        baseline = tensors[BASELINE][number].tolist() if BASELINE in tensors else []
        whole = _sum(inputs, weights, bias + labels.mean)
        found.append(sheet.Equation(**dict(whole), gaps=gaps, sites=sites, baseline=baseline))
    return found


def _described(plan: ColumnPlan, sums: ColumnSums) -> sheet.Described:
    if plan.categories or not sums.moments:
        return sheet.Described(present=sums.present, counts=sums.categories)
    (count,), (mean,), (squares,) = (sums.moments[key] for key in ("count", "mean", "squares"))
    deviation = (squares / max(count - 1, 1)) ** 0.5
    return sheet.Described(present=sums.present, mean=mean, deviation=deviation)


def _cohorts(enrolment: Enrolment, plans: list[ColumnPlan]) -> dict[str, sheet.Cohort]:
    plan, described, labels = enrolment.plan, enrolment.descriptions, enrolment.plan.labels
    sums = {site: TableSums.model_validate(own.summary.sums) for site, own in described.items()}
    event = fold(labels.positive or labels.classes[1]) if len(labels.classes) == 2 else "events"
    found = {}
    for site, own in Reconciled(sums, plan.sources, Accepted(plan.scenario.accept)).sites.items():
        counts = {fold(name): n for name, n in (described[site].labels or {}).items()}
        events = counts.get(event) if len(labels.classes) in (0, 2) else None
        columns = {each.name: _described(each, own.columns[fold(each.name)]) for each in plans}
        found[site] = sheet.Cohort(rows=own.rows, events=events, columns=columns)
    return found


def _size(plan: Plan, plans: list[ColumnPlan]) -> sheet.SampleSize:
    labels, rows = plan.labels, sum(plan.rows[plan.index[site]] for site in plan.sources)
    parameters = sum(each.width - bool(each.categories) for each in plans)
    size = sheet.SampleSize(rows=rows, events=None, parameters=parameters, needed=None)
    if len(labels.shares) == 2 and parameters:
        timed = labels.task == "survival"
        share = labels.shares[1] if timed else min(labels.shares)
        size.events, size.needed = round(share * rows), rows_needed(parameters, share, timed)
    return size


def sheet_of(enrolment: Enrolment, model: Model) -> sheet.Sheet | None:
    """None unless the data is a table that is not too wide."""
    plan, reader = enrolment.plan, open_reader(enrolment.plan.scenario.data)
    if not isinstance(reader, TableReader) or plan.inputs.shape[0] > MOST_INPUTS:
        return None
    inputs, known = reader.explain(plan.inputs, None), plans_of(plan.inputs)
    plans, places = [known[fold(n)] for n in plan.inputs.preprocessing["needs"]], places_of(inputs)
    written = model.kind == "linear" and len(plan.labels.classes) <= 2 and not plan.scales_sites
    public = reader.layout.public
    return sheet.Sheet(
        variables=[
            _variable(each, knots_of(inputs, places[each.name]), public.get(fold(each.name)))
            for each in plans
        ],
        equations=_equations(plan, model, inputs) if written else [],
        default_site=plan.card().default_site,
        cohorts=_cohorts(enrolment, plans) if len(plans) * len(plan.sites) <= MOST_CELLS else {},
        size=_size(plan, plans),
    )
