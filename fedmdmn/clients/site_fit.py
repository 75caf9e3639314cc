"""One fit as a site holds it: the prepared rows, the method's parts, and their state."""

from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fedmdmn.clients import checksums, cohort, site_data
from fedmdmn.core.exchange import Handler, Inbox
from fedmdmn.core.method import Method, Part, handlers
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import SiteState
from fedmdmn.diagnostics.embedding import Embedding
from fedmdmn.diagnostics.survey import Survey
from fedmdmn.errors import UserError
from fedmdmn.methods import method_class, method_for
from fedmdmn.models.predictor import PREDICTORS, Model, Predictor
from fedmdmn.protocol.replies import Receipt
from fedmdmn.protocol.transport import Withheld
from fedmdmn.seeds import seed_of
from fedmdmn.training.absence import pace
from fedmdmn.values import Json

if TYPE_CHECKING:
    from fedmdmn.clients.node import Node

_plan_from = lru_cache(maxsize=1)(Plan.model_validate_json)
"""A plan grows with the sites, so those of one process share it."""


def device_for(asked: str, gpu: int) -> torch.device:
    """The device of the worker numbered `gpu`: workers take the GPUs in turn."""
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("device: cuda was asked for, and there is no GPU. Use auto or cpu.")
    return torch.device("cuda", gpu % torch.cuda.device_count())


class SiteFit:
    """The framework's exchanges are given this. A method's get only `site`, so no `answers`."""

    def __init__(self, node: "Node", plan_text: str) -> None:
        self.node, self.plan_text = node, plan_text
        self.states: defaultdict[str, SiteState] = defaultdict(SiteState)
        """The method's "state", and each scratch space."""

    @cached_property
    def plan(self) -> Plan:
        return _plan_from(self.plan_text)

    @cached_property
    def _prepared(self) -> tuple[Site, site_data.Answers]:
        node, scenario = self.node, self.plan.scenario
        reader, rows = node.rows(scenario)
        device = device_for(scenario.device, int(node.config.get("gpu", 0)))
        if scenario.privacy.epsilon:
            return cohort.prepare(reader, self.plan, node.name, rows, device, node.budget(scenario))
        oracle = method_class(scenario.method).sees_target_labels
        return site_data.prepare(reader, self.plan, node.name, rows, device, oracle)

    @property
    def site(self) -> Site:
        return self._prepared[0]

    @property
    def answers(self) -> site_data.Answers:
        return self._prepared[1]

    @property
    def folder(self) -> Path:
        """Where this site keeps its part of the run's checkpoints."""
        return self.node.folder(self.plan)

    @cached_property
    def receipt(self) -> Receipt:
        data = checksums.of_training(self.site)
        return Receipt(data=data, answers=checksums.of_answers(self.answers), state="")

    def predictor(self, inbox: Inbox) -> Predictor:
        """The model that the site was sent, as this site is to score it."""
        site, model = self.site, Model(inbox.predictor, inbox)
        own = self.method.for_validation(site, model) if isinstance(site, Source) else {}
        return PREDICTORS[model.kind](site.network, {**inbox, **own})

    @cached_property
    def method(self) -> Method[Any]:
        return method_for(self.plan, self.site.network)

    @cached_property
    def handlers(self) -> dict[str, Handler]:
        plan, network = self.plan, self.site.network
        opted = [Embedding(plan, network)] if plan.scenario.embedding else []
        return handlers(self.method, Survey(plan, network), *opted)

    def handler(self, note: Json) -> Handler:
        """The part's handler that a call asks for."""
        if note["exchange"] not in self.handlers:
            raise Withheld(
                f"it has no handler {note['exchange']}. A handler must be a method of the Method, "
                "or of a Part that is one of its attributes."
            )
        return self.handlers[note["exchange"]]

    def enter(self, note: Json) -> Site:
        """The site as it stands in a call of a part's handler, with its generator seeded."""
        site, part = self.site, self.handler(note).__self__  # type: ignore[attr-defined]
        assert isinstance(part, Part)
        site.progress, site.pace = note["progress"], pace(self.plan, site.name, note["round"])
        site.state, site.scratch = self.states["state"], self.states[part.scratch_space]
        seed = seed_of(self.plan.scenario.seed, site.name, note["turn"])
        torch.default_generator.manual_seed(seed)
        if site.network.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        return site
