"""Subspace alignment (Fernando, Habrard, Sebban, Tuytelaars 2013), on the encoder's features.

Checked against https://github.com/twanvl/rwa-da. Here the network's predictor is refitted in the
last quarter of the rounds, in place of a separate classifier. The finished model is the targets',
so it may score low at the sources. Tried: `components` 16 and 32.
"""

from pydantic import Field

from fedmdmn.core.method import Server
from fedmdmn.methods.baselines.projecting import Moments, Projecting, Projection, principal_axes
from fedmdmn.scenario import Settings


class SaOptions(Settings):
    components: int = Field(default=16, ge=1)


def align(source: Moments, target: Moments, components: int) -> tuple[Projection, Projection]:
    """Each side's principal axes; the sources' are turned to lie nearest the targets'."""
    ours, theirs = (principal_axes(side.covariance, components) for side in (source, target))
    return Projection(source.mean, ours @ (ours.T @ theirs)), Projection(target.mean, theirs)


class Sa(Projecting[SaOptions]):
    name = "sa"
    survival = True
    Options = SaOptions

    def project(
        self, server: Server, source: Moments, target: Moments
    ) -> tuple[Projection, Projection]:
        return align(source, target, self.options.components)
