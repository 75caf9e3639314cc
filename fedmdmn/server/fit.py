"""One fit in progress: its rounds, and the means to save it and carry it on."""

import logging
from dataclasses import dataclass, field

from fedmdmn.core.exchange import Payload
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import MODEL
from fedmdmn.diagnostics.trained_weights import tally
from fedmdmn.errors import Notice, RunError
from fedmdmn.methods import method_for
from fedmdmn.protocol.replies import Receipt, Restored, Validation
from fedmdmn.server.channel import Channel
from fedmdmn.server.enrol import Enrolment
from fedmdmn.server.rounds import Rounds
from fedmdmn.values import Json


@dataclass(frozen=True)
class Snapshot:
    """A fit between two rounds. Each site keeps its own state, and gives a receipt for it."""

    done: int
    plan: Plan
    state: Payload
    framework: Payload
    findings: Json
    notices: list[Notice]
    receipts: dict[str, Json]
    site_states: dict[str, Payload] = field(default_factory=dict)
    """Only from a checkpoint of format 1, which held them."""


class Fit:
    """Its sites must have been prepared for its plan."""

    def __init__(self, channel: Channel, enrolment: Enrolment) -> None:
        self.channel, self.enrolment, self.plan = channel, enrolment, enrolment.plan
        network = self.plan.network()
        self.method = method_for(self.plan, network)
        self.server = Rounds(channel, self.plan, network, enrolment.notices)
        self.done = 0
        self._saved: list[int] = []

    def step(self) -> None:
        """Run the next round."""
        self.server.enter(self.done)
        self.method.round(self.server)
        tally(
            self.server.framework,
            self.server.source_weights(),
            self.plan.among(self.server.present),
        )
        self.done += 1
        if not self.server[MODEL].isfinite().all():
            raise RunError(
                f"round {self.done}: the model is not finite. Lower train.learning_rate."
            )

    def validation(self) -> Json:
        """Each site's point on the learning curve."""
        model, plan = self.method.model(self.server), self.plan
        note = {"exchange": "validate", "predictor": model.kind}
        points = self.channel.typed(Validation, note, plan.sites, model.shared, model.own, plan)
        return {site: point.model_dump(exclude_none=True) for site, point in points.items()}

    def snapshot(self) -> Snapshot:
        """Have the sites save their state. They keep that of the snapshot before, too."""
        stale, self._saved = self._saved[:-1], [*self._saved[-1:], self.done]
        note = {"exchange": "save", "round": self.done, "stale": stale}
        replies, server = self.channel.typed(Receipt, note, self.plan.sites), self.server
        receipts = {site: receipt.model_dump() for site, receipt in replies.items()}
        return Snapshot(
            self.done,
            self.plan,
            server.state,
            server.framework,
            server.findings,
            server.notices,
            receipts,
        )

    def restore(self, snapshot: Snapshot) -> bool:
        """Carry on from `snapshot`. False if some site no longer has its state."""
        note = {"exchange": "restore", "round": snapshot.done, "receipts": snapshot.receipts}
        replies = self.channel.typed(Restored, note, self.plan.sites, each=snapshot.site_states)
        if lost := [site for site, reply in replies.items() if not reply.found]:
            logging.getLogger("fedmdmn").warning('"%s" lacks its part of the checkpoint.', lost[0])
            return False
        server = self.server
        server.state.update(snapshot.state)
        server.framework = dict(snapshot.framework)
        server.findings, server.notices = dict(snapshot.findings), list(snapshot.notices)
        self.done, self._saved = snapshot.done, [snapshot.done]
        return True

    def forget(self) -> None:
        """Have the sites delete what they saved."""
        self.channel.exchange({"exchange": "forget", "stale": self._saved}, sites=self.plan.sites)
