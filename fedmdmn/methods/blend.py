"""A blend round MDMN: the network, and linear heads that are fitted after its last round."""

from math import prod

import torch
from pydantic import Field

from fedmdmn.core.defaults import filled
from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.data.reader import Inputs
from fedmdmn.errors import UserError
from fedmdmn.methods.linear import Linear
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.models.blend.module import Blend, Families
from fedmdmn.models.blend.own_means import Known
from fedmdmn.models.blend.site import FITTED, own_tensors
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model, Tensors
from fedmdmn.scenario import Scenario, Settings
from fedmdmn.training.class_sums import ClassSums

APART = 2.0
"""Two normal classes fewer standard deviations apart make one bump, with no gap to find."""
WIDEST = 8192
"""Wider rows are too costly to sum, so the heads sit on the network's features."""
_OWN = "a target's own heads"


class BlendOptions(Settings):
    network: bool = True
    site_views: bool = True
    own_means: bool | None = None
    """By default, if the classes are `APART`."""
    features: bool | None = None
    """Whether the heads sit on the network's features. By default, unless rows are vectors."""
    target_labels: int = Field(default=0, ge=0)
    """How many labels a class a target's own means may use."""


def sits_on_rows(scenario: Scenario, inputs: Inputs) -> bool:
    """Whether the heads read the rows as they are, or as a frozen encoder gives them."""
    if (features := scenario.options.get("blend", {}).get("features")) is not None:
        return not features
    if scenario.model.pretrained:
        return scenario.model.freeze == "all"
    return inputs.modality == "vector" and prod(inputs.shape) <= WIDEST


class Blended(Method[BlendOptions]):
    name = "blend"
    Options = BlendOptions
    regression = needs_a_target = False
    allows_absence = True

    @classmethod
    def suit(cls, scenario: Scenario) -> Scenario:
        with_network = scenario.options.get(cls.name, {}).get("network", True)
        return Mdmn.suit(scenario) if with_network else filled(scenario, rounds=1)

    @classmethod
    def labels_asked(cls, scenario: Scenario) -> int:
        return int(scenario.options.get(cls.name, {}).get("target_labels", 0))

    @classmethod
    def sums_every_row(cls, plan: Plan, rows: int) -> bool:
        """As `linear` does. Under `auto`, their sums would else differ by a few patients."""
        return sits_on_rows(plan.scenario, plan.inputs) and Linear.may_sum_exactly(plan, rows)

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.mdmn = Mdmn(plan, network) if self.options.network else None
        on_features = not sits_on_rows(plan.scenario, plan.inputs)
        if on_features and not self.mdmn:
            raise UserError("options.blend.network: these heads sit on its features, so keep it.")
        self.sums = ClassSums(plan, network, on_features)
        self.sizes |= self.sums.sizes
        self.separation = 0.0
        self._shared: Tensors = {}
        self._own: dict[str, Payload] = {}

    def start(self, server: Server) -> None:
        if self.mdmn:
            self.mdmn.start(server)

    def round(self, server: Server) -> None:
        if self.mdmn:
            self.mdmn.round(server)

    def finish(self, server: Server) -> None:
        sums, plan, network = self.sums, self.plan, {}
        if self.mdmn:
            self.mdmn.finish(server)
            network = self.mdmn.model(server).shared
        heads, self.separation = sums.heads(server, self.sums_every_row(plan, max(plan.rows)))
        self._shared = network | heads | {"on_features": torch.tensor(float(sums.on_features))}
        if plan.targets and (self.options.site_views or self.options.own_means is not False):
            replies = server.ask(self.own, self.model(server).shared, sites=plan.targets)
            self._own = {site: reply for site, reply in replies.items() if reply.pop("fitted")}

    def model(self, server: Server) -> Model:
        return self.model_with(self.options) if self._shared else super().model(server)

    def for_validation(self, site: Source, model: Model) -> Tensors:
        return self.sums.without_validation(site, model.shared) if model.kind == "blend" else {}

    def model_with(self, options: BlendOptions) -> Model:
        """The finished model, less any members that other options would have left out."""
        own_means = self.separation >= APART if options.own_means is None else options.own_means
        weights = Families(options.network, options.site_views, own_means).weights()
        shared = self._shared | Families(options.network, False, False).weights()
        shared |= {f"offered.{name}": tensor for name, tensor in weights.items()}
        own = {
            site: {f"own.{name}": tensor for name, tensor in reply.items()} | weights
            for site, reply in self._own.items()
        }
        return Model("blend", shared, own)

    @exchange(
        scaling=PerSite(_OWN, (2, "width")),
        weight=PerSite(_OWN, ("views", "outputs", "width")),
        bias=PerSite(_OWN, ("views", "outputs")),
        centres=PerSite(_OWN, ("views", "outputs", "width")),
        distance=PerSite(_OWN, ("views",)),
        kept=PerSite(_OWN),
        fitted=PerSite(_OWN, (), torch.int64),
    )
    def own(self, site: Site, inbox: Payload) -> Payload:
        blend = Blend(site.network, inbox).to(site.network.device)
        rows, classes = torch.tensor([*site.handed_over.items()], dtype=torch.int64).view(-1, 2).T
        known = Known(rows, classes)
        found = own_tensors(blend, inbox, site.features, site.training, known, site.patients)
        reply = {name.removeprefix("own."): (found or inbox)[name] for name in FITTED}
        return reply | {"fitted": torch.tensor(int(bool(found)))}
