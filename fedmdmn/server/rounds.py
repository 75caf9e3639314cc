"""The server as a method sees it: checked exchanges, state, metrics and warnings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fedmdmn.core.exchange import Declared, Handler, Payload
from fedmdmn.core.plan import Plan
from fedmdmn.core.schedule import Schedule
from fedmdmn.core.state import LOSSES, MODEL, SOURCE_WEIGHTS, SURVEYED, Key
from fedmdmn.core.sums import Sums, Weights
from fedmdmn.diagnostics.survey import Survey
from fedmdmn.errors import Notice, RunError, suggestion
from fedmdmn.models.network import Network
from fedmdmn.seeds import seed_of
from fedmdmn.server.aggregate import add_up
from fedmdmn.server.channel import Caller, Channel
from fedmdmn.server.usage import Usage
from fedmdmn.training.absence import present
from fedmdmn.values import Json


class Rounds:
    """One fit's `core.method.Server`. `fit` is its number at the sites."""

    def __init__(
        self,
        channel: Channel,
        fit: int,
        plan: Plan,
        network: Network,
        notices: Iterable[Notice] = (),
    ) -> None:
        self.channel, self.plan, self.notices = channel, plan, list(notices)
        self.caller = Caller(fit=fit, plan=plan)
        self.state: dict[str, Tensor] = {MODEL.name: network.flat.copy()}
        self.framework: dict[str, Tensor] = {}
        self.findings: Json = {}
        self.usage = Usage()
        self.in_method = False
        """Whether the method's own code is under way, and so what is asked goes into `usage`."""
        self._fit, self._network, self._untrained = fit, network, network.flat.copy()
        self._surveying = False
        self.enter(-1)

    def __getitem__(self, key: Key) -> Tensor:
        if not key.framework:
            return self.state[key.name]
        if key in SURVEYED:
            self.usage.reads_survey |= self.in_method
            if key.name not in self.framework:
                self.survey()
        return self.framework[key.name]

    def __setitem__(self, key: Key, value: Tensor) -> None:
        (self.framework if key.framework else self.state)[key.name] = value

    def survey(self) -> None:
        """Measure the sites' distances, once. It is the same whenever it runs, and beside what."""
        self.channel.lockstep.wait_until(lambda: not self._surveying)
        if all(key.name in self.framework for key in SURVEYED):
            return
        self._surveying = True
        with torch.random.fork_rng(devices=[]):
            own = Rounds(self.channel, self._fit, self.plan, self._network)
            own[MODEL], own.caller = self._untrained, replace(self.caller, when="in the survey")
            own.in_method = True
            Survey(self.plan, self._network).run(own).keep(self)
        self.usage.survey_up, self.usage.survey_down = own.usage.up, own.usage.down
        self._surveying = False

    def source_weights(self) -> Tensor:
        """Each site's share of the labelled loss. A plug-in may give them as `state["shares"]`."""
        if SOURCE_WEIGHTS.name in self.framework:
            return self[SOURCE_WEIGHTS]
        usual = self.plan.shares()
        given = self.state.get("shares", usual)
        if given.shape != usual.shape or given[usual == 0].any() or not given.min() >= 0:
            return usual  # the method keeps something else under that name
        return given if 0 < given.sum() < torch.inf else usual

    @property
    def schedule(self) -> Schedule:
        """As far as the losses so far have settled it."""
        losses = self.framework.get(LOSSES.name, torch.zeros(0))
        return replace(self.plan.schedule, losses=losses.tolist())

    def enter(self, round: int) -> None:
        """Begin a round; -1 is the work before the first, and `most_rounds` that after the last."""
        rounds = self.plan.schedule.most_rounds
        self.round, self.stage = round, self.schedule.stage(max(round, 0))
        self.progress = self.stage / self.plan.rounds
        self.present = present(self.plan, round)
        self.metrics: Json = {}
        if not self.plan.scenario.participation.full:
            self.log(present=self.present)
        self._turns: Counter[str] = Counter()
        when = {-1: "before training", rounds: "after training"}.get(round, f"round {round + 1}")
        self.caller = Caller(when, self._fit, self.plan)
        torch.default_generator.manual_seed(seed_of(self.plan.scenario.seed, "server", round))

    def ask(
        self,
        handler: Handler,
        shared: Payload,
        each: Mapping[str, Payload] | None = None,
        sites: Iterable[str] | None = None,
    ) -> dict[str, Payload]:
        if totals := self._declared(handler).totals:
            raise self.mistake(f"it asks for each site's {totals[0]}, a Total. Use server.sum.")
        return self.sum(handler, shared, each, sites).replies

    def sum(
        self,
        handler: Handler,
        shared: Payload,
        each: Mapping[str, Payload] | None = None,
        sites: Iterable[str] | None = None,
        weights: Weights = None,
    ) -> Sums:
        declared, name = self._declared(handler), vars(handler)["exchange"]
        # The turn seeds the site. It leaves out the method's name, so that two methods' `train`
        # handlers draw the same batches and their comparison is paired.
        self._turns[name] += 1
        turn = f"{self.round} {name} {self._turns[name]}"
        note = {"turn": turn, "round": self.round, "progress": self.progress}
        asked = set(sites if sites is not None else each if each is not None else self.present)
        if unknown := asked.union(each or ()).difference(self.plan.index):
            site = str(min(unknown, key=str))
            known = suggestion(site, self.plan.sites, "Sites")
            raise self.mistake(f'it asks "{site}", which is no site. {known}')
        here = asked.intersection(self.present)
        replies = self.channel.exchange(self.caller, handler, here, note, shared, each, weights)
        if self.in_method:
            self.usage.add(shared, each or {}, replies)
            self.usage.asks_targets |= not here.isdisjoint(self.plan.targets)
        return add_up(self.plan, declared, replies, weights)

    def _declared(self, handler: Handler) -> Declared:
        if not hasattr(handler, "reply"):
            name = getattr(handler, "__name__", handler)
            raise self.mistake(f"it asks the sites to run {name}, which is not marked @exchange.")
        return Declared.by(handler)

    def mistake(self, what: str) -> RunError:
        """Of the method's own code."""
        return RunError(f'the method "{self.plan.scenario.method}", {self.caller.when}: {what}')

    def log(self, **metrics: Any) -> None:
        self.metrics.update(metrics)

    def record(self, **findings: Any) -> None:
        self.findings.update(findings)

    def warn(self, notice: Notice) -> None:
        same = notice.site, notice.kind
        self.notices = [n for n in self.notices if (n.site, n.kind) != same] + [notice]
