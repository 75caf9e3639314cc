"""Transfer component analysis (Pan, Tsang, Kwok, Yang 2011), linear, on the encoder's features.

Checked against https://github.com/viggin/domain-adaptation-toolbox. Here the predictor is refitted
as in `sa`. The penalty is on the projection, so moments suffice, and only the components' span is
kept. Tried: `components` 16 and 32.
"""

import torch
from pydantic import Field
from torch import Tensor

from fedmdmn.core.method import Server
from fedmdmn.methods.baselines.projecting import Moments, Projecting, Projection, principal_axes
from fedmdmn.scenario import Settings


class TcaOptions(Settings):
    components: int = Field(default=16, ge=1)
    mu: float = Field(default=0.1, gt=0)


def transfer_components(source: Moments, target: Moments, components: int, mu: float) -> Tensor:
    """An orthonormal basis of the directions w with most `variance / (MMD^2 + mu |w|^2)`.

    The linear kernel's MMD is the gap between the means. `mu` is in units of a feature's mean
    variance, so that one value suits features of any scale.
    """
    gap = (source.mean - target.mean).double()
    scatter = (source.covariance + target.covariance) / 2 + gap.outer(gap) / 4
    ridge = mu * scatter.diagonal().mean().clamp(min=1e-12)
    sizes, axes = torch.linalg.eigh(gap.outer(gap) + ridge * torch.eye(len(gap)))
    whiten = axes / sizes.clamp(min=ridge).sqrt()
    leading = whiten @ principal_axes(whiten.T @ scatter @ whiten, components).double()
    basis: Tensor = torch.linalg.qr(leading).Q
    return basis.float()


class Tca(Projecting[TcaOptions]):
    name = "tca"
    survival = True
    Options = TcaOptions

    def project(
        self, server: Server, source: Moments, target: Moments
    ) -> tuple[Projection, Projection]:
        axes = transfer_components(source, target, self.options.components, self.options.mu)
        return Projection(source.mean, axes), Projection(source.mean, axes)
