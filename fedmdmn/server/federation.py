"""Enrolled sites on a live engine, which serve any number of fits. It knows no folder."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

from fedmdmn.clients.enrolling import describe
from fedmdmn.core.defaults import schedule_of
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Scenario
from fedmdmn.server.attendance import enrol_those_present
from fedmdmn.server.channel import Caller, Channel
from fedmdmn.server.enrol import Agreements, Enrolment
from fedmdmn.server.fit import Fit, Snapshot
from fedmdmn.server.usage import Usage

T = TypeVar("T")


class Federation:
    """Each site reads its data once. Roles belong to a fit, so a source can pose as a target.

    A fit equals, bit for bit, a run of the scenario with its method, roles and seed, whatever other
    fits advance beside it.
    """

    def __init__(self, channel: Channel, scenario: Scenario) -> None:
        self.channel, self.scenario = channel, scenario
        self._described: dict[tuple[object, ...], Description] = {}
        self._describing: set[tuple[object, ...]] = set()
        self._agreements = Agreements()
        self._numbers = count()
        self.usages: list[Usage] = []
        """Of every fit that has been begun."""

    def enrol(
        self,
        method: str | None = None,
        *,
        sources: Collection[str] | None = None,
        targets: Sequence[str] | None = None,
        lopsided: bool = False,
        left_out: Collection[str] = (),
        **keys: Any,
    ) -> Enrolment:
        """Settle a fit's plan. What is not given is as the scenario has it.

        `keys` replace the scenario's, as `seed=1` does. With `lopsided`, the targets, which must
        have labels, drop most rows of some classes. `left_out` are columns that a rehearsal does
        without, as its real fit does.
        """
        base, everyone = self.scenario, self.channel.sites
        targets = tuple(base.targets if targets is None else targets)
        sites = [s for s in everyone if s in targets or sources is None or s in sources]
        absent = tuple(site for site in everyone if site not in sites)
        roles = {
            "method": method or base.method,
            "targets": targets,
            "exclude": base.exclude + absent,
        }
        scenario, resampled = base.model_copy(update=roles | keys), targets * lopsided
        described = self._describe(scenario, sites, resampled)
        return enrol_those_present(
            Caller().refuse, scenario, described, resampled, left_out, self._agreements
        )

    def _describe(
        self, scenario: Scenario, sites: list[str], lopsided: tuple[str, ...]
    ) -> dict[str, Description]:
        """A site is asked again only if its role, or something that changes its rows, is new."""
        data = json.dumps([scenario.data, scenario.model.pretrained], default=str)

        def key(site: str) -> tuple[object, ...]:
            harm = tuple(each for each in scenario.harm if each.site == site)
            drawn = (scenario.seed, harm, site in lopsided) if harm or site in lopsided else None
            return site, site in scenario.targets, drawn, data, scenario.privacy, scenario.accept

        keys = {site: key(site) for site in sites}
        self.channel.lockstep.wait_until(lambda: self._describing.isdisjoint(keys.values()))
        if new := {site: own for site, own in keys.items() if own not in self._described}:
            note = {"arguments": {"scenario": scenario.model_dump_json(), "lopsided": lopsided}}
            self._describing.update(new.values())
            try:
                replies = self.channel.exchange(Caller(), describe, new, note)
            finally:
                self._describing.difference_update(new.values())
            self._described |= {new[site]: reply for site, reply in replies.items()}
        return {site: self._described[own] for site, own in keys.items()}

    def begin(self, enrolment: Enrolment, resume: Snapshot | None = None) -> Fit:
        """A fit that is yet to train. One that is to resume keeps its snapshot's plan."""
        if resume:
            scenario = enrolment.plan.scenario.model_copy(update=schedule_of(resume.plan.scenario))
            plan = resume.plan.model_copy(update={"scenario": scenario})
            enrolment = replace(enrolment, plan=plan)
        fit = Fit(self.channel, next(self._numbers), enrolment)
        self.usages.append(fit.server.usage)
        return fit

    def fit(self, method: str | None = None, **roles: Any) -> Fit:
        """A trained fit. `roles` are as for `enrol`."""
        fit = self.begin(self.enrol(method, **roles))
        fit.train()
        return fit

    def fit_all(self, fits: Iterable[Mapping[str, Any]]) -> list[Fit]:
        """Train fits together, each given by the keywords of `fit`."""
        return self.together(*(partial(self.fit, **roles) for roles in fits))

    def together(self, *works: Callable[[], T]) -> list[T]:
        """Do any work with the sites, such that one message carries a step of each."""
        return self.channel.lockstep.together(*works)
