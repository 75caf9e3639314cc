"""From the sites' appraisals to `validation.json`."""

from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import version

from pydantic import BaseModel

from fedmdmn.data.outcome import outcome_words
from fedmdmn.errors import Notice, listing
from fedmdmn.forecast.validation.appraising import Appraisal, SiteAppraisal
from fedmdmn.forecast.validation.curves import calibration_curve, decision_curve
from fedmdmn.forecast.validation.pooling import Scale, pooled
from fedmdmn.forecast.validation.scores import scores_for
from fedmdmn.forecast.validation.subgroups import Divisions
from fedmdmn.methods import method_class
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.results.record import FORMAT
from fedmdmn.results.validation import Pooled, SitePerformance, Subgroup, Validation
from fedmdmn.server.enrol import Enrolment
from fedmdmn.tasks.intervals import Z
from fedmdmn.tasks.task import Score
from fedmdmn.values import Json


class LeftOut(BaseModel):
    """What came of leaving one site out."""

    appraisal: SiteAppraisal
    chosen: str | None = None
    notices: list[Notice] = []


def _entry(scores: Sequence[Score], own: Appraisal) -> Json:
    intervals = {}
    for score in (score for score in scores if score.name in own.scaled):
        (centre, error), value = own.scaled[score.name], own.values[score.name]
        low, high = Scale.of(score).around(centre, Z * error)
        intervals[score.name] = min(low, value), max(high, value)
    values = {score.name: own.values.get(score.name) for score in scores}
    said = {"intervals": intervals, "scaled": own.scaled, "undefined": own.undefined}
    return {"n": own.n, "events": own.events, **values, **said}


def _pooled(scores: Sequence[Score], sites: Collection[Appraisal]) -> dict[str, Pooled]:
    return {
        s.name: pooled(Scale.of(s), [own.scaled[s.name] for own in sites if s.name in own.scaled])
        for s in scores
    }


def _subgroup(scores: Sequence[Score], told: Collection[Appraisal | None]) -> Subgroup:
    sites = [own for own in told if own]
    events = [own.events for own in sites if own.events is not None]
    n = sum(own.n or 0 for own in sites)
    return Subgroup(n=n, events=sum(events) if events else None, pooled=_pooled(scores, sites))


def _site(scores: Sequence[Score], found: LeftOut, divisions: Divisions) -> SitePerformance:
    own, entry = found.appraisal, {"chosen": found.chosen} if found.chosen else {}
    subgroups = {
        each.column.name: {
            level: _entry(scores, part)
            for number, level in enumerate(each.levels)
            if (part := own.subgroups.get(key, {}).get(number))
        }
        for key, each in divisions.columns.items()
    }
    more = {"calibration": [each.model_dump() for each in own.calibration], "subgroups": subgroups}
    return SitePerformance.model_validate(_entry(scores, own.whole) | entry | more)


def _notices(lead: Score, sites: Mapping[str, LeftOut]) -> list[Notice]:
    found = [notice for own in sites.values() for notice in own.notices]
    reasons = {
        site: own.appraisal.whole.undefined.get(lead.name, "") for site, own in sites.items()
    }
    if hidden := [site for site, why in reasons.items() if why.startswith(WITHHELD)]:
        message = (
            f"The pooled scores are without {listing(hidden)}, where too few patients had one "
            "outcome or another. If those are sites with few events, the outcome is rarer than "
            "the pooled scores suggest."
        )
        found.append(Notice(None, "not-pooled", message))
    return found


def summary(
    method: str, everyone: Enrolment, sites: Mapping[str, LeftOut], divisions: Divisions
) -> Validation:
    """`everyone` is the enrolment with no site left out."""
    plan, appraisals = everyone.plan, [own.appraisal for own in sites.values()]
    labels = plan.labels
    scores = scores_for(labels)
    entries = {site: _site(scores, own, divisions) for site, own in sites.items()}
    bins = [each for entry in entries.values() for each in entry.calibration]
    subgroups = {
        each.column.name: {
            level: _subgroup(scores, [own.subgroups.get(key, {}).get(number) for own in appraisals])
            for number, level in enumerate(each.levels)
        }
        for key, each in divisions.columns.items()
    }
    return Validation(
        format=FORMAT,
        version=version("fedmdmn"),
        method=method,
        trained=method_class(method).learns,
        task=labels.task,
        classes=list(labels.classes),
        outcome=outcome_words(plan.scenario.data, labels),
        sites=entries,
        pooled=_pooled(scores, [own.whole for own in appraisals]),
        calibration=calibration_curve(bins),
        decision_curve=[] if labels.task == "regression" else decision_curve(bins),
        subgroups=subgroups,
        generated=everyone.generated,
        warnings=list(dict.fromkeys([*everyone.notices, *_notices(scores[0], sites)])),
    )
