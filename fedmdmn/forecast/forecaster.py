"""A run's forecast: the rehearsals beside its fit, and what they say once it is trained."""

from dataclasses import dataclass, field

from fedmdmn.errors import Notice
from fedmdmn.forecast import asking
from fedmdmn.forecast.auto import BLEND, Auto
from fedmdmn.forecast.choice import as_chosen, blend_entry, chosen
from fedmdmn.forecast.rehearsals import Rehearsal, Rehearsed, Rehearser, anchor_of, unadapted
from fedmdmn.forecast.track_record import TrackRecord, rehearsal_entry
from fedmdmn.methods.blend import Blended
from fedmdmn.models.predictor import Model
from fedmdmn.results.run import Chosen, Member, RehearsalScores, RunResult
from fedmdmn.results.sites import Forecast, ShiftedColumn
from fedmdmn.scenario import Scenario
from fedmdmn.server.fit import Fit


@dataclass
class Findings:
    """What `adapt` will need, and what the result gains. It gains no key for a None."""

    basis: TrackRecord
    anchor: Model | None
    shifted: dict[str, list[ShiftedColumn]]
    forecasts: dict[str, dict[str, Forecast]] = field(default_factory=dict)
    chosen: Chosen | None = None
    blend: dict[str, list[Member]] | None = None
    rehearsals: list[RehearsalScores] | None = None

    def add_to(self, result: RunResult) -> None:
        for target, columns in self.shifted.items():
            result.targets[target].shifted = columns
        for target, forecast in self.forecasts.items():
            result.targets[target].forecast = forecast
        if self.chosen:
            result.method, result.chosen = Auto.name, self.chosen
        if self.blend is not None:
            result.blend = self.blend
        if self.rehearsals is not None:
            result.rehearsals = self.rehearsals


class Forecaster:
    """Making one settles the method. `rehearse` runs beside the real fit, and `findings` after.

    `begun` is the fit's scenario, if other code began it and might have chosen otherwise.
    """

    def __init__(
        self,
        rehearser: Rehearser,
        method: str,
        forecast: bool | None,
        begun: Scenario | None = None,
    ) -> None:
        self.rehearser, self.federation, self.method = rehearser, rehearser.federation, method
        if begun and method == Auto.name:
            self.choice = as_chosen(self.federation.scenario, begun)
        else:
            self.choice = chosen(rehearser, method)
        self.keys = rehearser.keys(self.choice.candidate)
        """For the real fit."""
        self.enrolment = self.federation.enrol(**self.keys)
        described, targets = self.enrolment.descriptions, self.enrolment.plan.targets
        blind = any(described[target].labelled < described[target].rows for target in targets)
        self.wanted = blind or bool(self.choice.why) if forecast is None else forecast
        self._own = self._anchors = Rehearsed()
        self._separate: Model | None = None

    def rehearse(self, fit: Fit) -> None:
        if not self.wanted:
            return
        rehearser, candidate = self.rehearser, self.choice.stand_in or self.choice.candidate
        folds = self.choice.folds or rehearser.usual_folds(candidate)

        def anchor() -> None:
            self._separate = rehearser.separate_anchor(fit, self.keys, "real")

        rehearser.expect(len(folds))
        rehearser.memory.recall()
        self.federation.together(anchor, lambda: rehearser.rehearse(candidate, folds))
        self._own = rehearser.made(candidate, folds)
        if plain := unadapted(candidate):
            self._anchors = rehearser.made(plain, folds)

    def findings(self, fit: Fit) -> Findings:
        plan, model = fit.plan, fit.model
        if Blended.labels_asked(plan.scenario) and not any(
            own.get("own.share") for own in model.own.values()
        ):
            message = (
                "options.blend.target_labels trains a target's own class means, and this model has "
                "none. To use the labels, give the target's rows to adapt."
            )
            fit.server.warn(Notice(None, "labels-unused", message))
        shifted, sources = asking.shifted(fit)
        anchor = anchor_of(fit, self._separate) if self.wanted else None
        basis = TrackRecord(spread=asking.spread_of(fit, anchor or model), sources=sources)
        found = Findings(basis, anchor, shifted, chosen=self.choice.entry())
        if self.method == Auto.name or model.kind == BLEND:
            method, scaling = plan.scenario.method, plan.scenario.data.get("scaling", "shared")
            found.blend = {t: blend_entry(model, t, method, scaling) for t in plan.targets}
        if self.wanted:
            taught = asking.taught(fit)
            basis.rehearsals = [r for r in self._own.rehearsals if r.site in taught]
            basis.anchor_rehearsals = [r for r in self._anchors.rehearsals if r.site in taught]
            basis.shortage = (
                self._own.refused or "each source gives one, if another is left to train."
            )
            expected = asking.expectations(fit, model, anchor, basis.spread, posing=False)
            for target, own in expected.items():
                found.forecasts[target] = basis.forecast(plan.task, own.n, own.implied)
        if self.wanted or self.choice.why:
            found.rehearsals = self._entries(basis.rehearsals)
        return found

    def _entries(self, used: list[Rehearsal]) -> list[RehearsalScores]:
        """Those behind the forecast, and then the rest."""
        task, choosing = self.enrolment.plan.task, self.choice.rehearsals
        every = [*used, *self._own.rehearsals, *choosing]
        return [
            rehearsal_entry(task, each, in_forecast=each in used, in_choice=each in choosing)
            for number, each in enumerate(every)
            if each not in every[:number]
        ]
