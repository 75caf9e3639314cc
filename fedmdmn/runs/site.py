"""`site`: check a real site's rows at home, then join its coordinator and answer it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict

from fedmdmn.checks import Accepted, Stop
from fedmdmn.clients.deployed import SPENT
from fedmdmn.clients.deployed_app import SETTINGS, DeployedSiteApp
from fedmdmn.clients.describing import as_sent, described
from fedmdmn.clients.peers import keyring_in
from fedmdmn.engines.flower.certificate import fingerprint_of, key_in
from fedmdmn.engines.flower.connection import Connection
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import Notice, RunError
from fedmdmn.folders.state import state_in
from fedmdmn.plugins import stamps
from fedmdmn.privacy.budget import answers_in
from fedmdmn.protocol.invitation import fingerprint
from fedmdmn.protocol.replies import Description
from fedmdmn.protocol.turns import FAILED, FINISHED, Turn
from fedmdmn.runs.kinds_sent import kinds_sent
from fedmdmn.scenario import Scenario
from fedmdmn.terminal import say


@dataclass(frozen=True)
class AtHome:
    """What a site's operator is shown before anything is sent."""

    site: str
    scenario: Scenario
    rows: int
    patients: int
    first_reply: Description | None
    """None under `privacy.epsilon`, where only noised sums leave."""
    stops: list[Stop]
    warnings: list[Notice]
    kinds: list[str]
    """What the run may send."""
    keys: dict[str, str]


class Member:
    """A site in a federation. It is quiet until it is told to `serve`."""

    def __init__(self, file: Path) -> None:
        self._app = DeployedSiteApp()
        self._context = Context(0, 0, {SETTINGS: str(file)}, RecordDict(), {})
        self._site = self._app.site(self._context)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        settings = self._site.settings
        os.environ["FEDMDMN_CACHE"] = str(settings.out / "cache")  # which can hold rows' features
        with state_in(settings.state, "site"), one_thread():
            yield

    def _connection(self) -> Connection:
        settings, invitation = self._site.settings, self._site.invitation
        reached = invitation.model_copy(update={"address": settings.address or invitation.address})
        spent = partial(answers_in, settings.state / SPENT)
        return Connection(reached, key_in(settings.state / "key.pem"), spent)

    def check(self) -> AtHome:
        """Read the rows as the invitation's scenario does."""
        site, node, asked = self._site, self._site.new_node(), self._site.invitation.scenario
        with site.confined():
            scenario = node.own(asked)
            stamps({"model.encoder": scenario.model.encoder})
            reader, rows = node.rows(asked)
            own = None if scenario.privacy.epsilon else described(reader, asked, node.name, rows)
            kinds = kinds_sent(scenario)
        told = list(own.summary.notices) if own else []
        with self._connection() as connection:
            keys = {
                "The coordinator's certificate": fingerprint_of(site.invitation.certificate),
                "This site's key": fingerprint(connection.key),
                "Its key for secure sums": keyring_in(site.settings.state, node.name).offer.key,
            }
        stops, warnings = Accepted(scenario.accept).sort(told)
        patients = rows.patients.headcount(np.arange(len(rows)))
        first = as_sent(own) if own else None
        return AtHome(node.name, scenario, len(rows), patients, first, stops, warnings, kinds, keys)

    def serve(self, once: bool) -> None:
        """Answer run after run or, with `once`, until one ends."""
        connection = self._connection()
        with connection.kept_alive():
            while True:
                message = connection.receive()
                connection.send(self._app(message, self._context))
                if (end := Turn.of(message).attempt) == FAILED:
                    why = "The run has failed. The coordinator's terminal says why."
                    if once:
                        raise RunError(why)
                    say(why)
                elif end == FINISHED:
                    say("The run has finished." + " Ready for another; Ctrl-C stops." * (not once))
                    if once:
                        return
