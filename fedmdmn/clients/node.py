"""One site: its rows, the fits that it holds, and its answer to a call."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from fedmdmn.clients import cohort
from fedmdmn.clients.gate import let_out, require_noised
from fedmdmn.clients.log import Log, file_of
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Declared, Inbox, NotSent, Payload, handler_name
from fedmdmn.core.plan import Plan
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import UserError
from fedmdmn.models.predictor import Model
from fedmdmn.privacy.budget import Budget
from fedmdmn.privacy.masks import Keyring, Offer
from fedmdmn.protocol.transport import Answer, Failure, Withheld
from fedmdmn.scenario import Scenario
from fedmdmn.seeds import seed_of
from fedmdmn.values import Json

EXCHANGES = (
    "fedmdmn.clients.enrolling",
    "fedmdmn.clients.scoring",
    "fedmdmn.clients.saving",
    "fedmdmn.clients.baseline",
    "fedmdmn.forecast.lessons",
    "fedmdmn.forecast.probes",
    "fedmdmn.forecast.validation.appraising",
)
"""The modules of the framework's own handlers. A site runs those and its fits' parts', no others.

Each takes the `node` or the site's `fit`, then its `inbox`, then arguments, which are validated.
It must not change them, since the sites of a process share them.
"""
_MILESTONES = ("save", "score", "jackknife", "at_home", "appraise")
"""The exchanges at which a simulated site writes its log out."""
NodeConfig = Mapping[str, str | int | float]
"""Its `site`, and in a simulation its `folder` and the number of its `gpu`."""


@cache
def framework() -> dict[str, Callable[..., Any]]:
    """Those handlers, by name."""
    found = (value for module in EXCHANGES for value in vars(import_module(module)).values())
    return {handler_name(value): value for value in found if hasattr(value, "reply")}


@cache
def _checker(handler: Callable[..., Any], argument: str) -> TypeAdapter[Any]:
    return TypeAdapter(handler.__annotations__[argument])


class Node:
    """It reads its rows once, and holds any number of fits on them."""

    def __init__(self, config: NodeConfig, cache: RowCache) -> None:
        self.config, self._cache = config, cache
        self.name = str(config["site"])
        self.fits: dict[int, SiteFit] = {}
        self.private = False
        """Whether it has read its rows under `privacy.epsilon`."""
        self.keyring: Keyring | None = None
        self.log = Log(self.name, kept="folder" in config)

    def answer(self, note: Json, tensors: Payload) -> Answer:
        inbox = Inbox(tensors)
        if handler := framework().get(note["exchange"]):
            inbox.predictor, given = note.get("predictor", ""), note.get("arguments", {})
            arguments = {k: _checker(handler, k).validate_python(v) for k, v in given.items()}
            note["arguments"] = arguments  # so that the sites of a process share one copy
            if "node" in handler.__annotations__:
                return self.send(note, handler, handler(self, inbox, **arguments), None)
            fit = self.fits[note["fit"]]
            return self.send(note, handler, handler(fit, inbox, **arguments), fit.plan)
        fit = self.fits[note["fit"]]
        handler = fit.handler(note)
        try:
            return self.send(note, handler, handler(fit.enter(note), inbox), fit.plan)
        except NotSent as error:
            raise Withheld(
                f"in {handler.__name__}, {error.args[0]}. Send it from the server, or keep it in "
                "site.state or site.scratch."
            ) from error

    def send(self, note: Json, handler: Any, reply: Any, plan: Plan | None) -> Answer:
        """Put a reply through the gate, and into the site's log."""
        if self.private:
            require_noised(handler, reply)
        answer = let_out(handler, reply, plan, note, self.keyring)
        self.log.add(note, Declared.by(handler), answer)
        if note["exchange"] in _MILESTONES and "folder" in self.config:
            self.log.write(file_of(self.name, Path(str(self.config["folder"]))))
        return answer

    def failure(self, error: Exception) -> Failure:
        """What the server is told of an error here."""
        fault = Failure.of(error)
        if isinstance(error, UserError) and "apart" in self.config:  # a path does not say whose
            return Failure(fault.code, f'site "{self.name}": {fault.reason}')
        return fault

    def rows(self, scenario: Scenario) -> tuple[Reader[Any], Rows]:
        own = self.own(scenario)
        self.private |= bool(own.privacy.epsilon)
        reader, rows = self._cache.reader(own), self._cache.rows(own, self.name)
        if own.privacy.epsilon:
            return reader, cohort.read(reader, own, self.name, rows)
        return reader, self._cache.mended(own, self.name)

    def own(self, scenario: Scenario) -> Scenario:
        """The scenario as this site reads its data by it."""
        return scenario

    def budget(self, scenario: Scenario) -> Budget:
        """A simulated site has a budget for each run."""
        assert scenario.privacy.epsilon
        file = Path(str(self.config["folder"]), f"{seed_of(self.name):016x}.spent")
        return Budget(file, scenario.privacy.epsilon, scenario.privacy.delta, durable=False)

    def new_keyring(self) -> Keyring:
        return Keyring(self.name)

    def trust(self, peers: Mapping[str, Offer]) -> None:
        """Take in the other sites' offers for secure sums."""
        assert self.keyring
        self.keyring.peers = dict(peers)

    def folder(self, plan: Plan) -> Path:
        """Where this site keeps its own files of a run."""
        return Path(str(self.config["folder"]))

    def keep(self, plan: Plan, model: Model, lines: Path) -> None:
        """Keep the finished model and a target's predictions. In a simulation, the server does."""
