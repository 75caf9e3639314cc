"""One site's answers to the server's messages."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch

from fedmdmn import plugins
from fedmdmn.clients import checksums, scoring, site_data
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.saved_state import SavedStates
from fedmdmn.core.exchange import Handler, Payload, forbidden
from fedmdmn.core.method import handlers
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import SiteState
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.diagnostics.embedding import Embedding
from fedmdmn.diagnostics.survey import Survey
from fedmdmn.errors import Refusal, RunError, UserError
from fedmdmn.methods import method_class, method_for
from fedmdmn.models.predictor import PREDICTORS, Predictor
from fedmdmn.protocol.replies import Receipt
from fedmdmn.protocol.transport import CONTROL
from fedmdmn.scenario import Scenario
from fedmdmn.seeds import seed_of
from fedmdmn.training.absence import pace
from fedmdmn.values import Json

FEWEST_STACKED = 4
"""Fewer sites are quicker one by one."""
Reply = tuple[Json, Payload]
NodeConfig = Mapping[str, str | int | float]
"""Its `site`, and in a simulation its `folder` and the number of its `gpu`."""
_plan_from = lru_cache(maxsize=1)(Plan.model_validate_json)
"""A plan grows with the sites, so those of one process share it."""


def device_for(asked: str, gpu: int) -> torch.device:
    """The device of the worker numbered `gpu`: workers take the GPUs in turn."""
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("device: cuda was asked for, and there is no GPU. Use auto or cpu.")
    return torch.device("cuda", gpu % torch.cuda.device_count())


def _seed(site: Site, note: Json) -> None:
    seed = seed_of(site.plan.scenario.seed, site.name, note["turn"])
    torch.default_generator.manual_seed(seed)
    if site.network.device.type == "cuda":
        torch.cuda.manual_seed_all(seed)


def answer_stacked(
    nodes: Sequence["Node"], note: Json, shared: Payload, own: Sequence[Payload]
) -> dict[int, Payload]:
    """Step together the nodes that are sources at full pace. Their replies, by position."""
    entered = [node.enter(note) for node in nodes]
    chosen = {i: s for i, (s, _) in enumerate(entered) if isinstance(s, Source) and s.pace == 1}
    if len(chosen) < FEWEST_STACKED:
        return {}
    handler: Any = entered[0][1]
    sites = list(chosen.values())
    _seed(sites[0], note)
    replies = handler.stacked(handler.__self__, sites, shared, [own[i] for i in chosen])
    return dict(zip(chosen, replies, strict=True))


class Node:
    """One site. It holds one fit at a time: the last that it was asked to `prepare`."""

    def __init__(self, config: NodeConfig, cache: RowCache) -> None:
        self.config, self._cache = config, cache
        self.name = str(config["site"])
        self.plan_text = ""
        self.states = {kind: SiteState() for kind in ("state", "scratch", "survey")}
        """The method's two, and the survey's scratch space."""

    def answer(self, note: Json, inbox: Payload) -> Reply:
        name = note["exchange"]
        probes = plugins.lookup("probes", {"probes": "fedmdmn.forecast.probes:PROBES"}, "", "")
        if name in probes:
            return probes[name](*self._prepared, note, inbox), {}
        if name in CONTROL:
            reply: Reply = getattr(self, f"_{name}")(note, inbox)
            return reply
        site, handler = self.enter(note)
        _seed(site, note)
        return {}, handler(site, inbox)

    def enter(self, note: Json) -> tuple[Site, Handler]:
        """The site as it stands in a method's exchange, and the handler asked for."""
        site = self._site
        handler: Any = self._handlers[note["exchange"]]
        if why := forbidden(handler):
            raise RunError(why)
        site.progress, site.pace = note["progress"], pace(site.plan, self.name, note["round"])
        scratch = "survey" if isinstance(handler.__self__, Survey) else "scratch"
        site.state, site.scratch = self.states["state"], self.states[scratch]
        return site, handler

    def _own(self, scenario: Scenario) -> Scenario:
        """The scenario as this site reads its data by it."""
        return scenario

    def _folder(self) -> Path:
        """Where this site keeps its part of the run's checkpoints."""
        return Path(str(self.config["folder"]))

    def _predictions_file(self) -> Path:
        return self._folder() / f"{self._site.index}.csv"

    def _rows(self, scenario: Scenario) -> tuple[Reader[Any], Rows]:
        own = self._own(scenario)
        reader, rows = self._cache.reader(own), self._cache.rows(own, self.name)
        return reader, site_data.read(reader, scenario, self.name, rows)

    @cached_property
    def _prepared(self) -> tuple[Site, site_data.Answers]:
        plan = _plan_from(self.plan_text)
        reader, rows = self._rows(plan.scenario)
        device = device_for(plan.scenario.device, int(self.config.get("gpu", 0)))
        oracle = method_class(plan.scenario.method).sees_target_labels
        return site_data.prepare(reader, plan, self.name, rows, device, oracle)

    @property
    def _site(self) -> Site:
        return self._prepared[0]

    @cached_property
    def _receipt(self) -> Receipt:
        site, answers = self._prepared
        data = checksums.of_training(site)
        return Receipt(data=data, answers=checksums.of_answers(answers), state="")

    @cached_property
    def _handlers(self) -> dict[str, Handler]:
        plan, network = self._site.plan, self._site.network
        method = method_for(plan, network)
        opted = [Embedding(plan, network)] if plan.scenario.embedding else []
        return handlers(method, Survey(plan, network), *opted)

    def _predictor(self, note: Json, inbox: Payload) -> Predictor:
        return PREDICTORS[note["predictor"]](self._site.network, inbox)

    def _describe(self, note: Json, inbox: Payload) -> Reply:
        scenario = Scenario.model_validate_json(note["scenario"])
        reader, rows = self._rows(scenario)
        lopsided = self.name in note["lopsided"]
        return site_data.describe(reader, scenario, self.name, rows, lopsided).model_dump(), {}

    def _prepare(self, note: Json, inbox: Payload) -> Reply:
        for cached in ("_prepared", "_receipt", "_handlers"):
            vars(self).pop(cached, None)
        for state in self.states.values():
            state.clear()
        plugins.require_same(note["plugins"])
        self.plan_text = note["plan"]
        site, answers = self._prepared
        return {"device": site.network.device.type, "warnings": answers.warnings}, {}

    def _validate(self, note: Json, inbox: Payload) -> Reply:
        point = scoring.validate(self._site, self._predictor(note, inbox))
        return point.model_dump(exclude_none=True), {}

    def _score(self, note: Json, inbox: Payload) -> Reply:
        site, answers = self._prepared
        file = self._predictions_file() if note["keep"] else None
        return scoring.score(site, self._predictor(note, inbox), answers, file), {}

    def _saved(self) -> SavedStates:
        return SavedStates(self._folder(), self._site.index)

    def _checksum(self, note: Json, inbox: Payload) -> Reply:
        return self._receipt.model_dump(), {}

    def _save(self, note: Json, inbox: Payload) -> Reply:
        checksum = self._saved().write(note["round"], self.states["state"])
        self._saved().remove(note["stale"])
        return self._receipt.model_dump() | {"state": checksum}, {}

    def _unchanged(self, note: Json, finished: bool) -> Receipt:
        """This site's receipt, if its data fits. Until the end, a target's labels are free."""
        then = Receipt(**note["receipts"][self.name])
        if then.answers is None:
            same = then.data == checksums.of_a_sample(self._site)
        else:
            now = self._receipt
            same = then.data == now.data and (then.answers == now.answers or not finished)
        if not same:
            raise Refusal(
                f'the data of "{self.name}" has changed since the checkpoint. Put it back, or '
                "start a new run with another --out."
            )
        return then

    def _confirm(self, note: Json, inbox: Payload) -> Reply:
        self._unchanged(note, finished=True)
        return {}, {}

    def _restore(self, note: Json, inbox: Payload) -> Reply:
        """`inbox` has the state only if the checkpoint held it, as those of format 1 do."""
        receipt = self._unchanged(note, finished=False)
        state = self._saved().read(note["round"], receipt.state)
        self.states["state"].update((state or {}) | inbox)
        return {"found": state is not None}, {}

    def _forget(self, note: Json, inbox: Payload) -> Reply:
        self._saved().remove(note["stale"])
        return {}, {}
