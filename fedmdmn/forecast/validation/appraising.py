"""What a site says of a model that never saw its labels."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fedmdmn.clients.scoring import groups_of
from fedmdmn.clients.site_data import features_of
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.data.features import Index
from fedmdmn.data.labels import is_labelled
from fedmdmn.forecast.validation import curves
from fedmdmn.forecast.validation.measures import Sample
from fedmdmn.forecast.validation.pooling import Scale
from fedmdmn.forecast.validation.scores import scores_for
from fedmdmn.forecast.validation.subgroups import Divisions, Told
from fedmdmn.privacy.counts import Patients
from fedmdmn.protocol.replies import Reply
from fedmdmn.tasks import timed_risks
from fedmdmn.tasks.intervals import unscorable
from fedmdmn.tasks.risks import FEWEST_IN_A_BIN
from fedmdmn.tasks.survival import too_few_by
from fedmdmn.tasks.task import Score
from fedmdmn.values import Ints


class Bin(Reply):
    rows: int = Field(ge=FEWEST_IN_A_BIN)
    expected: float
    observed: float


class Appraisal(Reply):
    """Of some rows. Each score has a value, or is `undefined` for a reason."""

    n: PositiveInt | None = None
    events: NonNegativeInt | None = None
    values: dict[str, float] = Field(default_factory=dict)
    scaled: dict[str, tuple[float, PositiveFloat]] = Field(default_factory=dict)
    undefined: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def refused(cls, scores: Iterable[Score], why: str, n: int | None = None) -> "Appraisal":
        return cls(n=n, undefined={score.name: why for score in scores})


class SiteAppraisal(Reply):
    whole: Appraisal
    calibration: list[Bin] = Field(default_factory=list, max_length=len(curves.THRESHOLDS) + 1)
    subgroups: dict[str, dict[int, Appraisal]] = Field(default_factory=dict)
    """By folded column and then by the number of its level."""


def appraisal(sample: Sample, patients: Patients) -> Appraisal:
    task, count, events = sample.task, len(sample.y), sample.events
    scores = scores_for(task.labels)
    if patients.few(np.ones(count, bool)):
        return Appraisal.refused(scores, patients.withheld("have a label"))
    if events is not None and (patients.few(events) or patients.few(~events)):
        return Appraisal.refused(scores, patients.withheld("had the event, or did not"), count)
    found = Appraisal(n=count, events=None if events is None else int(events.sum()))
    known, measures = sample.y >= 0, sample.measures()
    if task.labels.classes and events is None:
        measures |= task.withheld(sample.y[known], sample.predicted[known], patients.of(known))
    if (horizon := task.labels.horizon) and (why := too_few_by(sample.y, horizon, patients)):
        measures |= dict.fromkeys(timed_risks.NAMES, why)
    values, scaled, undefined = {}, {}, {}
    for score in scores:
        if isinstance(measure := measures[score.name], str):
            undefined[score.name] = measure
            continue
        values[score.name] = measure.value
        if on_scale := measure.on(Scale.of(score)):
            scaled[score.name] = on_scale
    return found.model_copy(update={"values": values, "scaled": scaled, "undefined": undefined})


def _bins(sample: Sample, told: Told) -> list[Bin]:
    paired = sample.paired()
    if not paired or (bins := curves.binned(paired[0], told.kinds, told.patients)) is None:
        return []
    found = []
    for number in range(bins.max() + 1):
        told.sets += [bins == number, bins >= number]
        if own := sample[bins == number].paired():
            found.append(Bin(rows=len(own[0]), expected=own[0].mean(), observed=own[1].mean()))
    return found


def _levels(fit: SiteFit, divisions: Divisions, scored: Index) -> dict[str, Ints]:
    """From the rows as the gate leaves them, so that no count differs from one sent before."""
    if not divisions.columns:
        return {}
    scenario = fit.plan.scenario
    reader, rows = fit.node.rows(
        scenario.model_copy(update={"data": scenario.data | divisions.data})
    )
    columns = (reader.blanked(rows, np.ones(len(rows), bool)) if rows.least > 1 else rows).x.columns
    return {key: each.slots(columns[key])[scored] for key, each in divisions.columns.items()}


@record("scores")
def appraise(fit: SiteFit, inbox: Inbox, divisions: Divisions) -> SiteAppraisal:
    """At a target, or at any site for a model that was trained at none."""
    plan, answers, task = fit.plan, fit.answers, fit.plan.task.given(inbox)
    rows, y, scored = answers.rows, answers.y.copy(), answers.scored
    if fit.site.name not in plan.targets:
        scored = np.flatnonzero(is_labelled(rows, plan.labels.task))
    elif len(plan.labels.classes) > 2:  # a class that no other site has is always missed
        y[answers.unknown], scored = -1, np.append(scored, answers.unknown)
    reader, site = fit.node.rows(plan.scenario)[0], fit.site
    unblanked = features_of(reader, plan, site.name, rows, site.network)
    predicted = task.decode(fit.predictor(inbox).outputs(unblanked, np.arange(len(rows))))[scored]
    if why := unscorable(predicted):
        return SiteAppraisal(whole=Appraisal.refused(scores_for(plan.labels), why))
    sample = Sample(task, y[scored], predicted, groups_of(rows, scored))
    patients = rows.patients.of(scored)
    if not (whole := appraisal(sample, patients)).values:
        return SiteAppraisal(whole=whole)
    told = Told(patients, sample.kinds, [np.ones(len(scored), bool)])
    bins = [] if "brier" in whole.undefined else _bins(sample, told)
    subgroups = {
        key: {n: appraisal(sample[own], patients.of(own)) for n, own in told.levels(slots)}
        for key, slots in _levels(fit, divisions, scored).items()
    }
    return SiteAppraisal(whole=whole, calibration=bins, subgroups=subgroups)
