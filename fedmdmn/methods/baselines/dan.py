"""Deep adaptation networks (Long, Cao, Wang, Jordan 2015): lower a multi-kernel MMD.

With random Fourier features, the MMD is the distance between two means, which sites can add up.

Checked against the abstract. Here one layer is matched. Five Gaussian kernels have equal weights,
not optimised ones, and are approximated by 160 frequencies, drawn each round. Tried: `weight` 0.3,
1 and 3.
"""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.optimisers import ramp
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.sums import stacked
from fedmdmn.methods.baselines.aligning import Aligning, sides
from fedmdmn.models.network import Network
from fedmdmn.scenario import Settings
from fedmdmn.training.critic import cache_probe
from fedmdmn.training.trainer import Term

BANDWIDTHS = torch.tensor([0.25, 0.5, 1.0, 2.0, 4.0])
FREQUENCIES_A_KERNEL = 32


class DanOptions(Settings):
    weight: float = Field(default=1.0, ge=0)


def draw_frequencies(features: int, spread: float, each: int) -> Tensor:
    """For the mean of the kernels `exp(-|a - b|^2 / (spread * bandwidth))`; (features, many)."""
    widths = spread * BANDWIDTHS.repeat_interleave(each)
    return torch.randn(features, len(widths)) * (2 / widths).sqrt()


def mean_embedding(z: Tensor, frequencies: Tensor) -> Tensor:
    """The dot product of two of these estimates the mean kernel between their rows."""
    phases = z @ frequencies
    waves = torch.cat([phases.cos().mean(dim=-2), phases.sin().mean(dim=-2)], dim=-1)
    return waves.div(frequencies.shape[1] ** 0.5)


class Dan(Aligning[DanOptions]):
    name = "dan"
    survival = True
    Options = DanOptions

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.sizes["embedding"] = 2 * len(BANDWIDTHS) * FREQUENCIES_A_KERNEL

    def round(self, server: Server) -> None:
        rows = sides(self.plan)
        replies = server.ask(self.probe, {"model": server.state["model"]})
        mix, means = rows[:, 0].abs() / 2, stacked(replies, "mean")
        between = (means - mix @ means).square().sum(dim=1)
        spread = max(2 * float(mix @ (stacked(replies, "variance") + between)), 1e-8)

        frequencies = draw_frequencies(self.network.features, spread, FREQUENCIES_A_KERNEL)
        sums = server.sum(self.embed, {"frequencies": frequencies}, weights=rows[:, 0])
        difference = sums["embedding"]
        server.log(domain_loss=float(difference @ difference))
        strength = self.options.weight * ramp(server.progress)
        self.descend(server, self.plan.shares(), rows, strength, {"difference": difference})

    def term(self, site: Site, inbox: Payload) -> Term:
        """It has this site's gradient of `|difference|^2`, until the site has closed half of it."""
        frequencies = site.scratch["frequencies"].to(site.network.device)
        row, difference = inbox["row"][..., 0], inbox["difference"]
        start: list[Tensor] = []

        def term(z: Tensor) -> Tensor:
            height = row.sign() * (mean_embedding(z, frequencies) @ difference)
            start.append(height.detach())
            live = start[0] - height < difference @ difference / 2
            return (2 * row.abs() * height * live).sum()

        return term

    @exchange(
        "probe", mean=PerSite("feature moments", ("features",)), variance=PerSite("feature moments")
    )
    def probe(self, site: Site, inbox: Payload) -> Payload:
        z = cache_probe(site, inbox["model"])
        return {"mean": z.mean(dim=0), "variance": z.var(dim=0, correction=0).sum()}

    @exchange("embed", embedding=Total("mean embeddings", ("embedding",)))
    def embed(self, site: Site, inbox: Payload) -> Payload:
        site.scratch["frequencies"] = inbox["frequencies"]
        return {"embedding": mean_embedding(site.scratch["probe"].cpu(), inbox["frequencies"])}
