"""The server's side of a validation: one fit for each site that is left out, all in one batch."""

from collections.abc import Callable
from functools import partial

from fedmdmn.errors import NothingToLearn, Notice, UserError, listing
from fedmdmn.forecast.auto import Auto
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Memory, Rehearser, lots_of
from fedmdmn.forecast.validation.appraising import Appraisal, SiteAppraisal, appraise
from fedmdmn.forecast.validation.scores import scores_for
from fedmdmn.forecast.validation.subgroups import divisions
from fedmdmn.forecast.validation.summary import LeftOut, summary
from fedmdmn.methods import method_class
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.results.validation import Validation
from fedmdmn.server.federation import Federation


def wanted(federation: Federation) -> bool:
    """Whether a run validates: if asked to, or if it has no target and can leave a site out."""
    scenario = federation.scenario
    if scenario.validation or scenario.targets:
        return scenario.validation is not None
    return len(federation.enrol().plan.sites) > method_class(scenario.method).learns


class Validator:
    """Making one checks that the sites can be validated. Nothing is trained until `validated`.

    A target of the scenario takes part if it has labels, and teaches too if every row has one.
    `on_site` hears how many sites are done, and how many there are.
    """

    def __init__(
        self,
        federation: Federation,
        memory: Memory,
        on_site: Callable[[int, int], None] = lambda done, sites: None,
    ) -> None:
        self.federation, self.memory, self.on_site = federation, memory, on_site
        scenario, described = federation.scenario, federation.enrol().descriptions
        self.method, self.learns = scenario.method, method_class(scenario.method).learns
        targets = {site: own for site, own in described.items() if site in scenario.targets}
        blind = {site for site, own in targets.items() if not own.labelled}
        masks = scenario.privacy.masks  # totals with and without one target could be subtracted
        apart = {site for site, own in targets.items() if own.labelled < own.rows or masks}
        self.sites = [site for site in federation.channel.sites if site not in blind]
        self.teachers = [site for site in described if site not in apart]
        self.everyone = federation.enrol(targets=(), sources=self.teachers)
        self.everyone.refuse_stops()
        self.present = described.keys()
        if self.learns and len(self.everyone.plan.sites) < 2:
            raise UserError(
                "validation: a site can only be left out if another is left to learn from, and "
                f"there is just {listing(self.everyone.plan.sites)}. Add a site with labels."
            )
        asked = scenario.validation.subgroups if scenario.validation else {}
        self.divisions = divisions(federation, self.everyone, asked)
        self._done = 0
        if masks and self.method == Auto.name:
            message = (
                "auto rehearses anew for each site that is left out. By subtracting totals, the "
                "coordinator can then work out a source's own sums. To prevent that, name a method."
            )
            self.everyone.notices.append(Notice(None, "masks-subtractable", message))

    def validated(self) -> Validation:
        self.memory.recall()
        self.on_site(0, len(self.sites))
        found = self.federation.together(*(partial(self._counted, site) for site in self.sites))
        sites = dict(zip(self.sites, found, strict=True))
        return summary(self.method, self.everyone, sites, self.divisions)

    def _counted(self, site: str) -> LeftOut:
        found = self.memory.once(f"without {site}", LeftOut, partial(self._without, site))
        self._done += 1
        self.on_site(self._done, len(self.sites))
        return found

    def _refused(self, why: str) -> LeftOut:
        scores = scores_for(self.everyone.plan.labels)
        return LeftOut(appraisal=SiteAppraisal(whole=Appraisal.refused(scores, why)))

    def _without(self, site: str) -> LeftOut:
        """The site's labels have no say in the fit, nor in which fit `auto` makes.

        Under masks, the other sites of its lot are left out with it.
        """
        if site not in self.present:
            return self._refused(f"{WITHHELD}, since the site has too few patients.")
        federation = self.federation
        alone = self.teachers == [site] and not self.learns
        out = next((lot for lot in lots_of(self.everyone.plan) if site in lot), ())
        sources = [other for other in self.teachers if other not in out]
        roles = {"sources": sources, "targets": () if alone else (site,)}
        rehearser = Rehearser(federation, roles)
        try:
            choice = chosen(rehearser, self.method)
            fit = federation.begin(federation.enrol(**rehearser.keys(choice.candidate)))
            with fit.held():
                self.memory.train(fit, f"without {site}")
                reply = fit.read(appraise, [site], fit.model, divisions=self.divisions)[site]
                fit.forget()
        except NothingToLearn:
            return self._refused("the other sites have too few outcomes to learn from.")
        return LeftOut(
            appraisal=reply,
            chosen=choice.candidate.words if choice.why else None,
            notices=[notice for notice in fit.server.notices if notice.site == site],
        )
