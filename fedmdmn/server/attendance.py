"""Which sites take part in a fit, and what the coordinator says of the codes that they sent."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from fedmdmn.errors import NothingToLearn, Notice, listing
from fedmdmn.methods import UNADAPTED, method_class
from fedmdmn.privacy.warnings import worded
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Scenario
from fedmdmn.server.enrol import Enrolment, Refuse, enrol


def enrol_those_present(
    refuse: Refuse,
    scenario: Scenario,
    described: Mapping[str, Description],
    lopsided: tuple[str, ...] = (),
    left_out: Collection[str] = (),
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
    found = enrol(refuse, method, scenario, present, lopsided, left_out)
    gated = any(own.least > 1 for own in present.values())
    plan = found.plan.model_copy(update={"gated": gated})
    return replace(found, plan=plan, notices=[*notices, *found.notices])


def _sits_out(site: str, least: int, target: bool) -> Notice:
    what = f"{2 * least} labelled patients, or fewer than {least} of each class but one"
    if target:
        what = f"{least} patients. It gets its predictions, but no scores and no forecast"
    return Notice(site, "sits-out", f'"{site}" sits out, since it has fewer than {what}.')
