"""One fit: its rounds, what its sites can be asked, and the means to save it and carry it on."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from fedmdmn.clients import baseline, enrolling, saving, scoring
from fedmdmn.core.exchange import Declared, Inbox, Payload
from fedmdmn.core.method import handlers
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import LOSSES, MODEL
from fedmdmn.core.sums import Sums
from fedmdmn.diagnostics.trained_weights import tally
from fedmdmn.errors import NothingToLearn, Notice, RunError
from fedmdmn.methods import method_for
from fedmdmn.models.predictor import Model
from fedmdmn.plugins import stamps
from fedmdmn.privacy.warnings import worded
from fedmdmn.protocol.replies import Ready, Receipt
from fedmdmn.protocol.transport import Failure
from fedmdmn.results.run import Use
from fedmdmn.server.aggregate import add_up
from fedmdmn.server.channel import Channel
from fedmdmn.server.enrol import Enrolment
from fedmdmn.server.room import bytes_of
from fedmdmn.server.rounds import Rounds
from fedmdmn.tasks.incidence import BASELINE
from fedmdmn.training.server_optimiser import optimised
from fedmdmn.values import Json

P = ParamSpec("P")
R = TypeVar("R", bound=BaseModel)
_OF_SOURCES = "sources."
"""Marks what a model keeps of each source, to fit a new site by. No site is sent it."""
_USAGE = "usage"


@dataclass(frozen=True)
class Snapshot:
    """A fit between two rounds. Each site keeps its own state, and gives a receipt for it."""

    done: int
    plan: Plan
    state: Payload
    framework: Payload
    findings: Json
    notices: list[Notice]
    receipts: dict[str, Receipt]
    site_states: dict[str, Payload] = field(default_factory=dict)
    """Only from a checkpoint of format 1, which held them."""


class Fit:
    """It gives the same bits alone or beside other fits. `number` tells it from them."""

    def __init__(self, channel: Channel, number: int, enrolment: Enrolment) -> None:
        self.channel, self.number, self.enrolment = channel, number, enrolment
        self.plan = plan = enrolment.plan
        network = plan.network()
        self.method = method_for(plan, network)
        handlers(self.method)  # which refuses a size that is not declared
        self.server = Rounds(channel, number, plan, network, enrolment.notices)
        self.done = 0
        self.devices: set[str] = set()
        self.slot = 0
        """Names its checkpoints at the sites, among those of one run."""
        self._bytes = bytes_of(plan, len(network.flat.values))
        self._saved: list[int] = []
        self._baseline: Payload = {}

    @property
    def model(self) -> Model:
        """What predicts, as things stand."""
        model = self.method.model(self.server)
        return replace(model, shared=model.shared | self._baseline) if self._baseline else model

    @property
    def rounds(self) -> int:
        """How many it takes. This grows for as long as it waits for the loss to level off."""
        return self.server.schedule.rounds

    @property
    def uses(self) -> list[Use]:
        """What the method has asked of the targets, or been given by them."""
        method, usage = self.method, self.server.usage
        used: dict[Use, int] = {
            "target rows": usage.asks_targets or usage.reads_survey,
            "target labels": method.sees_target_labels or method.labels_asked(self.plan.scenario),
        }
        return [use for use, so in used.items() if so and self.plan.targets]

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within this, the sites keep the fit's rows and state. It may first wait for room."""
        with self.channel.room.using(self.number, self._bytes) as new:
            if new:
                self._prepare()
            yield

    def _prepare(self) -> None:
        plan, first = self.plan, not self.devices
        own = {"method": plan.scenario.method, "model.encoder": plan.scenario.model.encoder}
        given: Json = {"fit": self.number, "plugins": stamps(own)}
        given["beside"] = list(self.channel.room.held)

        def prepare(sites: Sequence[str]) -> dict[str, Ready]:
            return self.read(enrolling.prepare, sites, None, plan=plan.text_for(sites[0]), **given)

        apart = [(site,) for site in plan.sites] if plan.scales_sites else [plan.sites]
        for replies in self.channel.lockstep.together(*(partial(prepare, each) for each in apart)):
            for site, ready in replies.items():
                self.devices.add(ready.device)
                told = (worded(Notice(site, *each)) for each in ready.warnings.items())
                self.server.notices += list(told) * first

    def read(
        self,
        handler: Callable[Concatenate[Any, Inbox, P], R],
        sites: Iterable[str],
        model: Model | None,
        /,
        *none: P.args,
        **arguments: P.kwargs,
    ) -> dict[str, R]:
        """One of the framework's exchanges. With a model, each site is sent its predictor."""
        note = {"arguments": to_jsonable_python(arguments)}
        if model:
            note["predictor"] = model.kind
        shared, own = (model.shared, model.own) if model else ({}, {})
        shared = {name: value for name, value in shared.items() if not name.startswith(_OF_SOURCES)}
        with self.held():
            return self.channel.exchange(self.server.caller, handler, sites, note, shared, own)

    def sum(
        self, handler: Callable[[Any, Inbox], Payload], sites: Iterable[str], model: Model
    ) -> Sums:
        """The same, for a handler that declares totals."""
        replies: Any = self.read(handler, sites, model)
        return add_up(self.plan, Declared.by(handler), replies, None)

    def train(self, on_round: Callable[["Fit"], None] = lambda fit: None) -> None:
        """Run the rounds that are left. `on_round` is also called before the first of them."""
        with self.held():
            if not self._saved:
                self.server.enter(-1)
                self._call(self.method.start)
                self._watch_loss()
            on_round(self)
            while self.done < self.rounds:
                self.step()
                on_round(self)
            self.server.enter(self.plan.schedule.most_rounds)
            self._call(self.method.finish)
            self._baseline = self.baseline_of(self.method.model(self.server))

    def baseline_of(self, model: Model) -> Payload:
        """The tensor that a finished model needs to give risks, if there is a horizon."""
        labels = self.plan.labels
        if not labels.horizon or BASELINE in model.shared:
            return {}
        sums = self.sum(baseline.at_risk, self.plan.sources, model)
        events, time = (sums[name][: labels.outputs] for name in ("events", "time"))
        if not time[0, -1] > 0:
            raise NothingToLearn(
                f"data.horizon: too few of the sources' patients were followed for about "
                f"{labels.horizon:g}. Lower it. It is in the unit of data.time."
            )
        return {BASELINE: events.clamp(min=0) / time}

    def step(self) -> None:
        """Run the next round."""
        server = self.server
        server.enter(self.done)
        with optimised(self.method, server, MODEL):
            self._call(self.method.round)
        tally(server.framework, server.source_weights(), self.plan.among(server.present))
        self.done += 1
        if not server[MODEL].isfinite().all():
            raise RunError(
                f"round {self.done}: the model is not finite. Lower train.learning_rate."
            )
        self._watch_loss()

    def _watch_loss(self) -> None:
        """Take the sources' loss, if the schedule is waiting for it to level off."""
        server, before = self.server, self.server.schedule
        if not before.wants_loss(self.done):
            return
        loss = float(self.sum(scoring.source_loss, self.plan.sources, self.model)["loss"])
        server[LOSSES] = torch.tensor([*before.losses, loss])
        if not (server.schedule.waiting or server.schedule.level):
            message = (
                f"The sources' loss was still falling after {self.done} rounds, so the model may "
                "be short of its best. Raise train.fewest_rounds or train.learning_rate."
            )
            server.warn(Notice(None, "not-converged", message))

    def _call(self, stage: Callable[[Rounds], None]) -> None:
        self.server.in_method = True
        try:
            stage(self.server)
        except LookupError as error:
            if ":" not in self.plan.scenario.method:
                raise
            raise self.server.mistake(Failure.of(error).reason) from error
        finally:
            self.server.in_method = False

    def validation(self) -> Json:
        """Each site's point on the learning curve."""
        points = self.read(scoring.validate, self.plan.sites, self.model)
        return {site: point.model_dump(exclude_none=True) for site, point in points.items()}

    def score(
        self, sites: Iterable[str], keep: bool = False, model: Model | None = None
    ) -> dict[str, Json]:
        """Each site's entry in a result. With `keep`, a target writes its own predictions."""
        replies = self.read(scoring.score, sites, model or self.model, keep=keep)
        return {site: reply.model_dump(exclude_unset=True) for site, reply in replies.items()}

    def see_off(self, sites: Iterable[str]) -> None:
        """Send the shared model to sites that sat out. A target there writes its predictions."""
        self.read(scoring.at_home, sites, self.model, plan=self.plan.text_for(None))

    def jackknife(self, model: Model) -> dict[str, Json]:
        """By target and score, its change as each part of the scored rows is left out."""
        replies = self.read(scoring.jackknife, self.plan.targets, model)
        return {site: reply.changes for site, reply in replies.items()}

    def checksums(self) -> dict[str, int]:
        """Of each source's rows and labels."""
        return {
            s: own.data for s, own in self.read(saving.checksum, self.plan.sources, None).items()
        }

    def snapshot(self) -> Snapshot:
        """Have the sites save their state. They keep that of the snapshot before, too."""
        stale, self._saved = self._saved[:-1], [*self._saved[-1:], self.done]
        plan, server = self.plan, self.server
        receipts = self.read(
            saving.save, plan.sites, None, slot=self.slot, round=self.done, stale=stale
        )
        return Snapshot(
            self.done,
            plan,
            server.state,
            server.framework | {_USAGE: server.usage.tensor()},
            server.findings,
            server.notices,
            receipts,
        )

    def confirm(self, snapshot: Snapshot) -> None:
        """Raise `UserError` unless each site's data is as it was when `snapshot` was taken."""
        self.read(saving.confirm, self.plan.sites, None, receipts=snapshot.receipts)

    def restore(self, snapshot: Snapshot) -> None:
        """Carry on from `snapshot`, while `held`. If a site has lost its state, begin again."""
        replies = self.read(
            saving.restore,
            self.plan.sites,
            Model("", {}, snapshot.site_states),
            slot=self.slot,
            round=snapshot.done,
            receipts=snapshot.receipts,
        )
        if lost := [site for site, reply in replies.items() if not reply.found]:
            logging.getLogger("fedmdmn").warning('"%s" lacks its part of the checkpoint.', lost[0])
            self._prepare()
            return
        server = self.server
        server.state.update(snapshot.state)
        server.framework = dict(snapshot.framework)
        if _USAGE in server.framework:  # a stored checkpoint may have no count
            server.usage.restore(server.framework.pop(_USAGE))
        server.findings, server.notices = dict(snapshot.findings), list(snapshot.notices)
        self.done, self._saved = snapshot.done, [snapshot.done]

    def forget(self) -> None:
        """Have the sites delete what they saved, if anything."""
        if self._saved:
            self.read(saving.forget, self.plan.sites, None, slot=self.slot, stale=self._saved)
