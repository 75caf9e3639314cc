"""MDMN in which near sources count for more and targets train themselves, held by an anchor."""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.defaults import filled
from fedmdmn.core.exchange import Payload
from fedmdmn.core.method import Anchored, Method, Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.schedule import PAUSE
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import MODEL, SOURCE_WEIGHTS, Key
from fedmdmn.data.features import Index
from fedmdmn.diagnostics.guard import Guard
from fedmdmn.methods.mdmn import SMOOTHING, MdmnOptions
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.training import self_training
from fedmdmn.training.absence import SmoothedDistances
from fedmdmn.training.anchor import ANCHOR, Anchor
from fedmdmn.training.calibration import Calibration
from fedmdmn.training.clustering import CLUSTERING
from fedmdmn.training.domain_loss import DomainLoss
from fedmdmn.training.focus import Focus, near_shares
from fedmdmn.training.harm_check import HarmCheck
from fedmdmn.training.local_steps import LocalSteps
from fedmdmn.training.matching import among, distances_from, matching_weights
from fedmdmn.training.trainer import Objective

MEASURED_EVERY = 10
"""Rounds between looks at what near rows say, which changes slowly."""
TRUST, KEPT, BACKING = Key("trust"), Key("kept"), Key("backing")

_BY_MODALITY = {
    "vector": {"information": 1.0, "pseudo_labels": 0.0, "confidence": 0.9, "teacher": 0.0},
    "counts": {"information": 0.0, "pseudo_labels": 1.0, "confidence": 0.6, "teacher": 0.8},
    "image": {"information": 1.0, "pseudo_labels": 1.0, "confidence": 0.9, "teacher": 0.0},
}


class MdmnPlusOptions(MdmnOptions):
    guard: bool = True
    fall_back: bool = True
    focus: float | None = Field(default=None, ge=0, le=1)
    information: float | None = Field(default=None, ge=0)
    pseudo_labels: float | None = Field(default=None, ge=0)
    confidence: float | None = Field(default=None, ge=0, lt=1)
    teacher: float | None = Field(default=None, ge=0, lt=1)


class MdmnPlus(Method[MdmnPlusOptions], Anchored):
    name = "mdmn-plus"
    shares_models = True
    survival = True
    Options = MdmnPlusOptions
    allows_absence = True
    self_trains = True

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        defaults = _BY_MODALITY.get(plan.inputs.modality, _BY_MODALITY["vector"])
        self.options = filled(self.options, **defaults)
        self.critic = DomainLoss(plan, network, self.options)
        self.distances = SmoothedDistances(plan, SMOOTHING)
        self.steps = LocalSteps(plan, network, self.objective)
        self.guard, self.calibration = Guard(plan, network), Calibration(plan, network)
        self.anchor, self.focus = Anchor(plan, network), Focus(plan)
        self.check = HarmCheck(plan, network, self.options.fall_back)

    def start(self, server: Server) -> None:
        self.critic.start(server)
        self.distances.start(server)
        guarded, everyone = self.options.guard, torch.ones(len(self.plan.sites))
        server[TRUST] = self.guard.trust(server) if guarded else everyone

    def round(self, server: Server) -> None:
        usual = self._usual(server)
        if ANCHOR.name not in server.state:  # or a stored checkpoint that has none
            server[ANCHOR], server[CLUSTERING] = server[MODEL].clone(), torch.zeros(())
            self.focus.start(server)
        if BACKING.name not in server.state or not server.round % MEASURED_EVERY:
            self._look_at_neighbours(server)
        # 1. The critic finds which sites are near, as in `mdmn`.
        means = self.critic.ascend(server, self.weights(server))
        self.distances.add(server, distances_from(means))
        weights = self.weights(server)
        # 2. The anchor takes a round of FedAvg, which shows whether nearness is worth following.
        self.focus.add(server, self.anchor.advance(server, usual), weights)
        server[SOURCE_WEIGHTS] = shares = self.source_weights(server, weights)
        # 3. It also says how far to adapt, and to which class shares.
        steadiness = self_training.steadiness(float(server[CLUSTERING]))
        rho, told = self.options.rho * ramp(server.progress) * steadiness, {}
        if self.plan.labels.classes:
            sources = torch.tensor(self.plan.labels.shares)
            mean, predicted, doubt = self.anchor.predictions(server)
            predicted = mean.lerp(predicted, steadiness)
            reach = self_training.reach(doubt, len(sources)) + server[BACKING]
            expected = self_training.expected_shares(sources, predicted, steadiness * reach)
            rho *= self_training.overlap(sources, expected)
            told = {"expected": expected, "steadiness": torch.tensor(steadiness)}
        server.record(steadiness=round(steadiness, 3))
        # 4. The adapted model lowers L_Y + rho L_D, and the targets' own losses.
        self.steps.descend(server, shares, self.critic.pull(server, weights, means, rho), **told)

    def _look_at_neighbours(self, server: Server) -> None:
        clustering = self.check.clustering
        if not (clustering.as_they_are and server[CLUSTERING]):
            clustering.measure(server, server[ANCHOR], self._usual(server))
        server[BACKING] = torch.zeros(len(self.plan.targets))
        if self.plan.labels.classes:
            server[BACKING] = server[CLUSTERING] * clustering.backing(server, server[ANCHOR])

    def finish(self, server: Server) -> None:
        if self.plan.labels.classes:  # self-training leaves a model too sure of itself
            self.calibration.run(server, self._trusted(server))
        if ANCHOR.name not in server.state:
            return
        adapted = dict.fromkeys(self.plan.targets, server[MODEL])
        if passed := self.check.passed(server, server[ANCHOR], adapted, self._usual(server)):
            server[KEPT] = torch.tensor([target in passed for target in self.plan.targets])
        else:
            server[MODEL] = server[ANCHOR].clone()

    def model(self, server: Server) -> Model:
        """A target that falls back, where others do not, has the anchor as a model of its own."""
        named = self.network.flat.named
        kept = zip(self.plan.targets, server.state.get(KEPT.name, ()), strict=False)
        own = {target: named(server[ANCHOR]) for target, passed in kept if not passed}
        return Model("network", named(server[MODEL]), own)

    def unadapted(self, server: Server) -> Model:
        return Model("network", self.network.flat.named(server[ANCHOR]))

    def weights(self, server: Server) -> Tensor:
        """No site is drawn towards a flagged one, whose features no label keeps in place."""
        options = self.options
        weights = matching_weights(self.distances.now(server), options.kappa, options.relative)
        return among(weights, server[TRUST])

    def source_weights(self, server: Server, weights: Tensor) -> Tensor:
        """The usual shares of the trusted sources, moved towards the targets' matching weights."""
        usual, focus = self._usual(server), self.options.focus
        focus = self.focus.now(server) if focus is None else focus
        server.record(focus=round(focus, 3))
        return usual.lerp(near_shares(weights[self.plan.is_target()], usual).mean(dim=0), focus)

    def _usual(self, server: Server) -> Tensor:
        usual = self.plan.shares() * server[TRUST]
        return usual / usual.sum()

    def _trusted(self, server: Server) -> list[str]:
        return [site for site in self.plan.sources if server[TRUST][self.plan.index[site]]]

    def objective(self, site: Site, inbox: Payload) -> Objective:
        """As in `mdmn`; and once the sources are learnt, a target also teaches itself."""
        options, train = self.options, self.plan.scenario.train
        matched = self.critic.term(site, inbox)
        if isinstance(site, Source) or "expected" not in inbox or site.progress <= PAUSE:
            return Objective(inbox["share"], matched)
        assert train.batch_size and train.local_steps
        shares = inbox["expected"][self.plan.targets.index(site.name)].to(site.network.device)
        strength = min(1.0, site.progress / PAUSE - 1)
        information = strength * (options.information or 0.0) * float(inbox["steadiness"])
        pseudo_labels = strength * (options.pseudo_labels or 0.0) * self_training.evenness(shares)
        rows = site.draw(train.batch_size * train.local_steps)
        taught = self._teach(site, rows, shares) if options.pseudo_labels else None
        lessons = iter(() if taught is None else taught.split(train.batch_size))

        def term(z: Tensor) -> Tensor:
            logits = site.network.predict(z)
            loss = matched(z) + information * self_training.information_loss(logits, shares)
            if taught is None:
                return loss
            return loss + pseudo_labels * self_training.pseudo_label_loss(
                logits, next(lessons), options.confidence or 0.0
            )

        return Objective(term=term, rows=rows)

    def _teach(self, site: Site, rows: Index, shares: Tensor) -> Tensor:
        """Probabilities for unaugmented rows, from a running average of the rounds' models."""
        flat = site.network.flat
        model = flat.copy()
        if self.options.teacher:
            teacher = model.lerp(site.state.get("teacher", model), self.options.teacher)
            site.state["teacher"] = teacher
            flat.load(teacher)
        probabilities = site.apply(site.network, rows).softmax(dim=1)
        flat.load(model)
        return self_training.rebalanced(probabilities.to(shares.device), shares)
