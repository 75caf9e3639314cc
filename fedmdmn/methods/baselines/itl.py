"""Information-theoretical learning of discriminative clusters (Shi and Sha 2012).

Find a projection in which a target row's neighbours tell its class, but no row's tell its side.
Neighbours are rows, so the server needs some rows' features and the sources' labels for them.

Checked against the abstract and https://github.com/viggin/domain-adaptation-toolbox. Here the
predictor is refitted as in `sa`. The projection is fitted on a sample by 60 steps of Adam, with no
cross-validation, and only its span is kept. Tried: `weight` 1 and 8.
"""

from math import ceil

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import one_hot

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import adam_step
from fedmdmn.core.site import Site, Source
from fedmdmn.methods.baselines.aligning import sides
from fedmdmn.methods.baselines.projecting import Moments, Projecting, Projection, principal_axes
from fedmdmn.scenario import Settings

ROWS_A_SIDE = 256
STEPS = 60


class ItlOptions(Settings):
    components: int = Field(default=16, ge=1)
    weight: float = Field(default=1.0, ge=0)


def information(posteriors: Tensor) -> Tensor:
    """The mutual information between a row and its label, from p(label | row), (rows, labels)."""

    def entropy(p: Tensor) -> Tensor:
        return -(p * p.clamp(min=1e-12).log()).sum(dim=-1)

    return entropy(posteriors.mean(dim=0)) - entropy(posteriors).mean()


def objective(z: Tensor, y: Tensor, weight: float) -> Tensor:
    """`weight * I(row; side) - I(target row; class)`. The first `len(y)` rows are the sources'."""
    known = len(y)
    nearness = 2 * z @ z.T - z.square().sum(dim=1)  # -|a - b|^2, less a constant in each row
    classes = nearness[known:, :known].softmax(dim=1) @ one_hot(y).float()
    others = nearness.masked_fill(torch.eye(len(z), dtype=torch.bool), -torch.inf)
    side = others.softmax(dim=1) @ one_hot((torch.arange(len(z)) < known).long()).float()
    return weight * information(side) - information(classes)


class Itl(Projecting[ItlOptions]):
    name = "itl"
    Options = ItlOptions
    needs = ("row-features",)
    regression = False
    self_trains = True

    def project(
        self, server: Server, source: Moments, target: Moments
    ) -> tuple[Projection, Projection]:
        plan, parts = self.plan, sides(self.plan)[:, 0].abs()
        each = {site: {"rows": ROWS_A_SIDE * parts[d]} for site, d in plan.index.items()}
        replies = server.ask(self.rows, {"model": server.state["model"]}, each)
        y = torch.cat([replies[site]["y"] for site in plan.sources])
        z = torch.cat([replies[site]["z"] for site in plan.sources + plan.targets])
        z = z - z.mean(dim=0)
        z = z * (16 / z.square().sum(dim=1).mean().clamp(min=1e-12)).sqrt()

        fit = {"axes": principal_axes(target.covariance, self.options.components)}
        size = fit["axes"].norm()
        for _ in range(STEPS):
            axes = fit["axes"].clone().requires_grad_()
            (gradient,) = torch.autograd.grad(objective(z @ axes, y, self.options.weight), axes)
            adam_step(fit, "axes", gradient, 0.1 / len(axes) ** 0.5)
            fit["axes"] *= (size / fit["axes"].norm()).clamp(max=1)  # the paper's trace bound
        projection = Projection(source.mean, torch.linalg.qr(fit["axes"]).Q)
        return projection, projection

    @exchange(
        "rows", z=PerSite("row features", ("rows", "features")), y=PerSite("labels", ("rows",))
    )
    def rows(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        index = site.sample(ceil(inbox["rows"]))
        y = site.labels(index) if isinstance(site, Source) else torch.zeros(0)
        return {"z": site.apply(site.network.encode, index), "y": y}
