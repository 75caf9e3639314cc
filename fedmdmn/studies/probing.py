"""What a comparison measures of a fit at its targets. None of it reaches the method."""

from dataclasses import dataclass, replace

from fedmdmn.core.plan import Plan
from fedmdmn.forecast import asking, lessons
from fedmdmn.methods import UNADAPTED
from fedmdmn.results.run import LabelsPoint, RoundPoint, RunResult
from fedmdmn.results.sites import Target
from fedmdmn.runs.resolve import Resolved
from fedmdmn.runs.run import Watcher
from fedmdmn.server.enrol import Enrolment
from fedmdmn.server.federation import Federation
from fedmdmn.server.fit import Fit
from fedmdmn.studies.trials import Trial

_CURVE = "round_curve"


def is_point(done: int) -> bool:
    """After 1, 2, 3, 4, 6, 8, 12, 16, 24... rounds: the same in runs of any length."""
    return done // (done & -done) in (1, 3)


def to_train(trial: Trial) -> Resolved:
    """Unseen targets are excluded, so that not even the scaling knows of them."""
    resolved, scenario = trial.resolved, trial.resolved.scenario
    if not trial.probes.unseen:
        return resolved
    roles = {"targets": (), "exclude": tuple(sorted({*scenario.exclude, *scenario.targets}))}
    sources = [site for site in resolved.sites if site not in scenario.targets]
    return replace(resolved, scenario=scenario.model_copy(update=roles), sites=sources)


@dataclass
class Probing(Watcher):
    """`federation` has every site, and so any target that the fit itself lacks."""

    trial: Trial
    federation: Federation
    _visit: Fit | None = None

    def at_targets(self, fit: Fit) -> Fit:
        """A fit that can score this one's models. Unseen targets get its preprocessing as it is."""
        if not self.trial.probes.unseen:
            return fit
        if not self._visit:
            targets = self.trial.resolved.scenario.targets
            scenario = fit.plan.scenario.model_copy(
                update={"method": UNADAPTED, "targets": targets}
            )
            plan = Plan(
                scenario=scenario,
                sites=targets,
                rows=(1,) * len(targets),
                inputs=fit.plan.inputs,
                labels=fit.plan.labels,
            )
            self._visit = self.federation.begin(Enrolment(plan, {}, [], [], []))
        return self._visit

    def scores(self, fit: Fit) -> dict[str, Target]:
        there, model = self.at_targets(fit), fit.model
        model = replace(model, shared=model.shared | fit.baseline_of(model))
        scores = there.score(there.plan.targets, model=model)
        return {site: Target.model_validate(own) for site, own in scores.items()}

    def _point(self, fit: Fit) -> RoundPoint:
        traffic, names = fit.server.usage.traffic, [score.name for score in fit.plan.task.scores]
        scores = {t: {n: own.scores[n] for n in names} for t, own in self.scores(fit).items()}
        return RoundPoint(round=fit.done, bytes=traffic.up + traffic.down, scores=scores)

    def after_round(self, fit: Fit) -> None:
        if self.trial.probes.curves and is_point(fit.done) and fit.done < fit.rounds:
            so_far = fit.server.findings.get(_CURVE, [])
            fit.server.record(**{_CURVE: [*so_far, self._point(fit).plain()]})

    def add_to(self, result: RunResult, fit: Fit) -> None:
        probes, there = self.trial.probes, self.at_targets(fit)
        result.jackknife = there.jackknife(fit.model)
        if probes.unseen:
            result.unseen = self.scores(fit)
        if probes.curves:
            result.round_curve = [*result.round_curve, self._point(fit)]
        if probes.labels and "target labels" not in result.uses:
            spread, model, points = asking.spread_of(fit, fit.model), fit.model, []
            for count in probes.labels:
                found = there.read(
                    lessons.lesson, there.plan.targets, model, labels=count, spread=spread
                )
                scores = {target: own.scores for target, own in found.items()}
                points.append(LabelsPoint(labels=count, scores=scores))
            result.label_curve = points
