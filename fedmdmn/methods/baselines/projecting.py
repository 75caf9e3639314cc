"""Train on the sources, project the features, and refit the predictor to the projection."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedmdmn.core.exchange import TOTAL_LOSS, TOTAL_UPDATE, Payload, PerSite, exchange
from fedmdmn.core.method import Method, Options, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.sums import Sums
from fedmdmn.errors import UserError
from fedmdmn.methods.baselines.aligning import sides
from fedmdmn.models.network import Network
from fedmdmn.training import trainer
from fedmdmn.training.supervised import Supervised

MOST_FEATURES = 4096
MOST_ROWS = 4096


@dataclass(frozen=True)
class Moments:
    mean: Tensor
    covariance: Tensor


@dataclass(frozen=True)
class Projection:
    """Features `z` have the coordinates `(z - centre) @ axes`."""

    centre: Tensor
    axes: Tensor


def mixture(sums: Sums, weights: Tensor) -> Moments:
    """The moments of the sites' rows taken together."""
    means = sums.each("mean")
    apart = means - weights @ means
    within = sums.weighted("covariance", weights)
    return Moments(weights @ means, within + (weights * apart.T) @ apart)


def principal_axes(covariance: Tensor, count: int) -> Tensor:
    """The leading eigenvectors, as columns."""
    vectors: Tensor = torch.linalg.eigh(covariance.double()).eigenvectors
    return vectors.flip(1)[:, :count].float()


def fold(layer: nn.Linear, matrix: Tensor, offset: Tensor) -> None:
    """Make `layer(z)` what `layer(z @ matrix + offset)` was."""
    with torch.no_grad():
        layer.bias.add_(layer.weight @ offset.to(layer.weight))
        layer.weight.copy_(layer.weight @ matrix.T.to(layer.weight))


class Projecting(Method[Options]):
    """The last quarter of the rounds refit the predictor, with the encoder frozen.

    Coordinates are lifted back among the features, along the target's axes, so the predictor keeps
    its shape and what it has learnt. The run's model has the target's projection folded in.
    """

    averages_updates = False

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        if network.features > MOST_FEATURES:
            raise UserError(
                f"method: {self.name} takes at most {MOST_FEATURES:,} features, and the encoder "
                f"gives {network.features:,}. Lower model.width, or choose another method."
            )
        self.supervised = Supervised(plan, network)
        self.first_rounds = max(1, 3 * plan.rounds // 4)

    @abstractmethod
    def project(
        self, server: Server, source: Moments, target: Moments
    ) -> tuple[Projection, Projection]:
        """The sources' projection and the targets', whose axes must be orthonormal."""

    def round(self, server: Server) -> None:
        state, plan = server.state, self.plan
        if server.stage < self.first_rounds:
            self.supervised.round(server, self.first_rounds)
            return
        if server.stage == self.first_rounds:
            self._fit(server)
        progress = (server.stage - self.first_rounds) / (plan.rounds - self.first_rounds)
        shared = {key: state[key] for key in ("refitted", "down", "up", "offset")}
        shared["progress"] = torch.tensor(progress)
        sums = server.sum(self.refit, shared, sites=plan.sources, weights=plan.shares())
        state["refitted"] += sums["update"]
        server.log(loss=float(sums["loss"]))

        self.network.flat.load(state["refitted"])
        first = next(layer for layer in self.network.predictor if isinstance(layer, nn.Linear))
        fold(first, state["up"].T @ state["up"], state["target_offset"])
        state["model"] = self.network.flat.copy()

    def _fit(self, server: Server) -> None:
        state, side = server.state, sides(self.plan)[:, 0]
        sums = server.sum(self.moments, {"model": state["model"]})
        source, target = self.project(
            server, mixture(sums, side.relu()), mixture(sums, (-side).relu())
        )
        up = state["up"] = target.axes.T.contiguous()
        state["down"], state["refitted"] = source.axes.contiguous(), state["model"].clone()
        state["offset"] = source.centre - source.centre @ source.axes @ up
        state["target_offset"] = source.centre - target.centre @ target.axes @ up

    @exchange(
        "moments",
        mean=PerSite("feature moments", ("features",)),
        covariance=PerSite("feature moments", ("features", "features")),
    )
    def moments(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        z = site.apply(site.network.encode, site.sample(MOST_ROWS))
        centred = z - z.mean(dim=0)
        return {"mean": z.mean(dim=0), "covariance": centred.T @ centred / len(z)}

    @exchange("refit", update=TOTAL_UPDATE, loss=TOTAL_LOSS)
    def refit(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        network = site.network
        site.progress = float(inbox["progress"])
        down, up, offset = (inbox[key].to(network.device) for key in ("down", "up", "offset"))

        def loss() -> Tensor:
            x, y = site.labelled_batch()
            network.encoder.eval()
            with torch.no_grad():
                z = network.encode(x) @ down @ up + offset
            return self.plan.task.loss(network.predict(z), y)

        only = network.flat.mask("predictor")
        return trainer.stepped(site, inbox["refitted"], loss, key="refit", only=only)
