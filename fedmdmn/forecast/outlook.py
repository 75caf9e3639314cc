"""A fit's outlook at its targets: the rehearsals before it, and the forecast after it."""

from dataclasses import dataclass

from fedmdmn.forecast import asking
from fedmdmn.forecast.asking import StandIn
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Rehearsal, Rehearsed, Rehearser, schedule_of, unadapted
from fedmdmn.forecast.track_record import TrackRecord, rehearsal_entry
from fedmdmn.models.predictor import Model
from fedmdmn.server.federation import Fitted
from fedmdmn.values import Json


@dataclass(frozen=True)
class Findings:
    basis: TrackRecord
    targets: dict[str, Json]
    """What each target's entry in the result gains."""
    result: Json
    """What the result gains."""
    anchor: Model | None


class Outlook:
    """Making one settles the method. `rehearse` comes before the real fit, and `findings` after."""

    def __init__(self, rehearser: Rehearser, method: str, forecast: bool | None) -> None:
        self.rehearser, self.federation, self.method = rehearser, rehearser.federation, method
        self.choice = chosen(rehearser, method)
        self.keys = rehearser.keys(self.choice.candidate)
        """For the real fit."""
        self.enrolment = self.federation.enrol(**self.keys)
        described, targets = self.enrolment.descriptions, self.enrolment.plan.targets
        blind = any(not described[target].labelled for target in targets)
        self.wanted = blind or bool(self.choice.why) if forecast is None else forecast
        self._own = self._anchors = Rehearsed()

    def rehearse(self) -> None:
        if not self.wanted:
            return
        rehearser, candidate = self.rehearser, self.choice.candidate
        folds = rehearser.usual_folds(candidate)
        rehearser.expect(len(folds))
        self._own = rehearser.rehearse(candidate, folds)
        if anchor := unadapted(candidate):
            self._anchors = rehearser.made(anchor, folds)

    def findings(self, fitted: Fitted) -> Findings:
        """The sites may be left holding another fit."""
        federation, plan = self.federation, fitted.plan
        shifted, sources = asking.shifted(federation, fitted)
        targets: dict[str, Json] = {target: {"shifted": shifted[target]} for target in plan.targets}
        result: Json = (
            {"method": self.method, "chosen": self.choice.entry()} if self.choice.why else {}
        )
        anchor, believed = self._believed(fitted)
        basis = TrackRecord(spread=believed.spread, sources=sources)
        if self.wanted:
            taught = asking.taught(fitted)
            basis.rehearsals = [r for r in self._own.rehearsals if r.site in taught]
            basis.anchor_rehearsals = [r for r in self._anchors.rehearsals if r.site in taught]
            basis.shortage = (
                self._own.refused or "each source gives one, if another is left to train."
            )
            for target, own in asking.expectations(
                federation, fitted, believed, posing=False
            ).items():
                targets[target]["forecast"] = basis.forecast(plan.task, own.n, own.implied)
        if self.wanted or self.choice.why:
            result["rehearsals"] = self._entries(basis.rehearsals)
        return Findings(basis, targets, result, anchor)

    def _believed(self, fitted: Fitted) -> tuple[Model | None, StandIn]:
        candidate = unadapted(self.choice.candidate) if self.wanted else None
        if not candidate:
            return None, StandIn(asking.spread_of(self.federation, fitted))
        anchor = self.federation.fit(**self.rehearser.keys(candidate) | schedule_of(fitted.plan))
        return anchor.model, StandIn(asking.spread_of(self.federation, anchor), anchor.model.shared)

    def _entries(self, used: list[Rehearsal]) -> list[Json]:
        """Those behind the forecast, and then the rest."""
        task, choosing = self.enrolment.plan.task, self.choice.rehearsals
        every = [*used, *self._own.rehearsals, *choosing]
        return [
            rehearsal_entry(task, each)
            | {"in_forecast": each in used, "in_choice": each in choosing}
            for number, each in enumerate(every)
            if each not in every[:number]
        ]
