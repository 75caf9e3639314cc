"""Which sites take part in a fit, and what the coordinator says of the codes that they sent."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import gammaln, softmax, xlog1py, xlogy

from fedmdmn.checks import Accepted, Stop, stop
from fedmdmn.errors import NothingToLearn, Notice, listing
from fedmdmn.methods import UNADAPTED, method_class
from fedmdmn.privacy.warnings import worded
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Scenario
from fedmdmn.server.enrol import Agreements, Enrolment, Refuse, enrol

_TOLERATED = 1.25
"""Risks that are off by less than this factor usually count as calibrated."""


def enrol_those_present(
    refuse: Refuse,
    scenario: Scenario,
    described: Mapping[str, Description],
    lopsided: tuple[str, ...] = (),
    left_out: Collection[str] = (),
    agreements: Agreements | None = None,
) -> Enrolment:
    """`enrol`, without the sites that sit out. With no target left, nothing can adapt."""
    present = {
        site: own.model_copy(
            update={"summary": replace(own.summary, notices=[*map(worded, own.summary.notices)])}
        )
        for site, own in described.items()
        if not own.sits_out
    }
    absent = {site: own.least for site, own in described.items() if own.sits_out}
    if present.keys() <= set(scenario.targets):
        raise NothingToLearn(
            "data: every source has too few patients, or too few of each class but one, and "
            f"sits out: {listing(absent)}. If the label is a quantity, set data.task to "
            "regression. If the data is public, set privacy.min_count to 1."
        )
    notices = [_sits_out(site, least, site in scenario.targets) for site, least in absent.items()]
    method = method_class(scenario.method)
    if present.keys().isdisjoint(scenario.targets) and method.adapts and method.needs_a_target:
        method.require(scenario.data.get("task", "classification"))
        message = f"{method.name} has no target to adapt to, so {UNADAPTED} is trained instead."
        notices.append(Notice(None, "sits-out", message))
        scenario, method = (
            scenario.model_copy(update={"method": UNADAPTED}),
            method_class(UNADAPTED),
        )
    found = enrol(refuse, method, scenario, present, lopsided, left_out, agreements or Agreements())
    gated = any(own.least > 1 for own in present.values())
    plan = found.plan.model_copy(update={"gated": gated})
    stops = Accepted(scenario.accept).sort(_selection(found, described))[0]
    return replace(
        found, plan=plan, notices=[*notices, *found.notices], stops=[*found.stops, *stops]
    )


def _selection(found: Enrolment, described: Mapping[str, Description]) -> Iterator[Stop]:
    """Sources that sit out for their few events leave others whose outcomes are not typical.

    How many events each of them has is estimated, as in EM, from its size and the share at all.
    """
    plan, labels = found.plan, found.plan.labels
    absent = {site: own for site, own in described.items() if own.sits_out and own.labelled}
    if len(absent) < 2 or not (len(labels.classes) == 2 or labels.horizon):
        return
    rows = sum(described[site].labelled for site in plan.sources)
    overall = seen = labels.shares[1] if labels.horizon else min(labels.shares)
    everyone = rows + sum(own.labelled for own in absent.values())
    for _ in range(20):
        events = sum(_events(own, overall, bool(labels.classes)) for own in absent.values())
        overall = (seen * rows + events) / everyone
    if not 1 / _TOLERATED <= seen / overall <= _TOLERATED:
        facts = {"count": len(absent), "least": max(own.least for own in absent.values())}
        shares = {"seen": f"{seen:.1%}", "all": f"{overall:.1%}"}
        name, way = plan.scenario.data.get("label", "label"), "high" if seen > overall else "low"
        yield stop("rare-outcome", name, list(absent), **facts, **shares, way=way)


def _events(site: Description, share: float, either_way: bool) -> float:
    """Those to expect at a site that has too few, or else too few patients without one."""
    size, few = site.labelled, np.arange(1, site.least)
    counts = np.append(few, size - few) if either_way else few
    chances = xlogy(counts, share) + xlog1py(size - counts, -share)
    return float(softmax(chances - gammaln(counts + 1) - gammaln(size - counts + 1)) @ counts)


def _sits_out(site: str, least: int, target: bool) -> Notice:
    what = f"{2 * least} labelled patients, or fewer than {least} with one outcome"
    if target:
        what = f"{least} patients. It gets its predictions, but no scores and no forecast"
    return Notice(site, "sits-out", f'"{site}" sits out, since it has fewer than {what}.')
