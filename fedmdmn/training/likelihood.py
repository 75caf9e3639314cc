"""A linear model's likelihood at each source, and its derivatives. Only sums over rows leave.

Coefficients are (free outputs, inputs + 1), with the intercept last. Of two classes only the second
is free, as in ordinary logistic regression.
"""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.sums import Sums
from fedmdmn.data.features import Index, Sparse
from fedmdmn.models.filling import Filling
from fedmdmn.models.network import Network
from fedmdmn.privacy.counts import FEWEST_A_TERM, Mask
from fedmdmn.seeds import thinned
from fedmdmn.training.secant import coarse

MOST_HESSIAN_VALUES = 2**25
"""For all the sources together."""
GRAIN, SMALL_GROUP = 2**-6, 4
"""Exact gradients at enough points are equations for a small group's values.

So they are rounded to `GRAIN` (a patient adds about 0.5) where an input sets apart fewer patients
than `SMALL_GROUP` times `min_count`. Squared error's are linear, and so say nothing new.
"""
_BLOCK_VALUES = 2**24
_MISFIT = Total("losses", (), torch.float64)
_GRADIENT = Total("summed gradients", ("free", "terms"), torch.float64)
_OWN_GRADIENT = PerSite("intercept gradients", ("free",), torch.float64)


def _blocks(site: Site, index: Index, width: int) -> Iterator[Tensor]:
    step = max(1, _BLOCK_VALUES // width)
    for start in range(0, len(index), step):
        yield site.features.take(index[start : start + step]).flatten(1).clone()


class Likelihood(Part):
    name = "likelihood"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.inputs, outputs = prod(network.input_shape), plan.labels.outputs
        self.fixed = int(len(plan.labels.classes) == 2)
        """How many leading outputs are held at zero."""
        self.shape = (outputs - self.fixed, self.inputs + 1)
        self.sizes |= {"free": self.shape[0], "terms": self.shape[1], "inputs": self.inputs}
        self._held: dict[bool, list[Tensor]] = {}
        self._exact: dict[bool, Tensor] = {}
        self._small_group: bool | None = None

    def whole(self, free: Tensor) -> Tensor:
        """With a leading row of zeros for an output that is held at zero."""
        return torch.cat([free.new_zeros(self.fixed, *free.shape[1:]), free])

    def ask(
        self, server: Server, handler: Any, shared: Tensor, offsets: Tensor, fill: bool = True
    ) -> Sums:
        """Run a handler at each source, whose intercept has its row of `offsets` added.

        Its rows' gaps are filled, if the server's state has a filling.
        """
        each = {site: {"offset": own} for site, own in zip(self.plan.sources, offsets, strict=True)}
        return server.sum(
            handler, {"coefficients": shared} | Filling.among(server.state if fill else {}), each
        )

    def _coefficients(self, inbox: Payload) -> Tensor:
        return self.whole(
            inbox["coefficients"] + functional.pad(inbox["offset"][:, None], (self.inputs, 0))
        )

    def _rows(self, site: Site, index: Index, inbox: Payload) -> Iterable[Tensor]:
        """Rows in blocks, filled if that is asked. Training rows that fit in a few are held."""
        filled, blocks = bool(Filling.among(inbox)), _blocks(site, index, self.inputs)
        if filled in self._held and index is site.training:
            return self._held[filled]
        blocks = map(Filling(inbox), blocks) if filled else blocks
        if index is not site.training or len(index) * self.inputs > 2 * _BLOCK_VALUES:
            return blocks
        self._held = {filled: list(blocks)}
        return self._held[filled]

    def _times(self, site: Site, index: Index, inbox: Payload, matrix: Tensor) -> Tensor:
        """`rows @ matrix`. Word counts stay sparse."""
        if isinstance(site.features, Sparse) and not Filling.among(inbox):
            return torch.from_numpy(site.features.matrix[index] @ matrix.numpy())
        return torch.cat([x @ matrix.float() for x in self._rows(site, index, inbox)]).double()

    def _weighted_sums(self, site: Site, inbox: Payload, weights: Tensor) -> Tensor:
        """`weights.T @ training rows`."""
        if isinstance(site.features, Sparse) and not Filling.among(inbox):
            return torch.from_numpy(weights.numpy().T @ site.features.matrix[site.training])
        total, start = weights.new_zeros(weights.shape[1], self.inputs), 0
        for x in self._rows(site, site.training, inbox):
            total += weights[start : start + len(x)].float().T @ x
            start += len(x)
        return total

    def _misfit(self, site: Site, index: Index, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The negative log-likelihood, and its gradient in the outputs."""
        assert isinstance(site, Source)
        outputs = outputs.detach().requires_grad_()
        total = self.plan.task.misfit(outputs, torch.from_numpy(site.y[index]), 1.0)
        return total.detach(), torch.autograd.grad(total, outputs)[0]

    def _outputs(self, site: Site, index: Index, inbox: Payload) -> Tensor:
        coefficients = self._coefficients(inbox)
        return self._times(site, index, inbox, coefficients[:, :-1].T) + coefficients[:, -1]

    @exchange(
        "means",
        mean=PerSite("site-level sums", ("inputs",), torch.float64),
        square=Total("site-level sums", (), torch.float64),
        rows=PerSite("site-level sums", (), torch.int64),
    )
    def means(self, site: Site, inbox: Payload) -> Payload:
        """The mean training row, and at a source about the rows' summed squared length."""
        count = len(site.training)
        mean = self._weighted_sums(site, {}, torch.ones(count, 1, dtype=torch.float64))[0] / count
        some = site.features.take(site.training[thinned(count, 64)]).double()
        return {
            "mean": mean,
            "square": some.square().sum() / len(some) * count * (site.name in self.plan.sources),
            "rows": torch.tensor(count),
        }

    @exchange("gradient", misfit=_MISFIT, gradient=_GRADIENT, own_gradient=_OWN_GRADIENT)
    def gradient(self, site: Site, inbox: Payload) -> Payload:
        return self._gradient(site, inbox, np.ones(len(site.training), bool))

    @exchange("trial", misfit=_MISFIT, gradient=_GRADIENT, own_gradient=_OWN_GRADIENT)
    def trial(self, site: Site, inbox: Payload) -> Payload:
        """`gradient`, without any validation rows that are among the training rows."""
        assert isinstance(site, Source)
        return self._gradient(site, inbox, ~np.isin(site.training, site.validation))

    def _gradient(self, site: Site, inbox: Payload, counted: Mask) -> Payload:
        outputs = self._outputs(site, site.training, inbox)
        pull, kept = torch.zeros_like(outputs), torch.from_numpy(counted)
        misfit, pull[kept] = self._misfit(site, site.training[counted], outputs[kept])
        pull = pull[:, self.fixed :]
        sums = self._weighted_sums(site, inbox, pull)
        gradient = torch.cat([sums, pull.sum(dim=0)[:, None]], dim=1)
        return {"misfit": misfit, "gradient": gradient, "own_gradient": gradient[:, -1]}

    @exchange(
        "hessian",
        misfit=_MISFIT,
        gradient=_GRADIENT,
        hessian=Total("summed Hessians", ("free", "terms", "free", "terms"), torch.float64),
        own_gradient=_OWN_GRADIENT,
        coarse_rows=Total("site-level sums", (), torch.float64),
        own_hessian=PerSite("intercept curvatures", ("free", "terms", "free"), torch.float64),
    )
    def hessian(self, site: Site, inbox: Payload) -> Payload:
        """That of few rows would be the rows themselves, so a small site sends a coarse one."""
        x, outputs = self._exactly(site, inbox)
        hessian = self._curvature(site, x, outputs)
        small = site.least > 1 and site.headcount < FEWEST_A_TERM * x.shape[1]
        hessian, rows = (coarse(hessian), len(x)) if small else (hessian, 0)
        own = {"hessian": hessian, "own_hessian": hessian[..., -1]}
        own["coarse_rows"] = torch.tensor(rows, dtype=torch.float64)
        return self._slope(site, x, outputs) | own

    @exchange("slope", misfit=_MISFIT, gradient=_GRADIENT, own_gradient=_OWN_GRADIENT)
    def slope(self, site: Site, inbox: Payload) -> Payload:
        """`gradient` in double precision, for rows that are narrow enough to have a Hessian."""
        return self._slope(site, *self._exactly(site, inbox))

    @exchange("precision", precision=PerSite("intercept curvatures", ("free",), torch.float64))
    def precision(self, site: Site, inbox: Payload) -> Payload:
        """How closely the site's rows settle its intercepts."""
        x, outputs = self._exactly(site, inbox)
        return {"precision": self._curvature(site, x[:, -1:], outputs)[:, 0, :, 0].diagonal()}

    def _exactly(self, site: Site, inbox: Payload) -> tuple[Tensor, Tensor]:
        """The training rows with a column of ones, and their outputs, in double precision."""
        filled = bool(Filling.among(inbox))
        if (x := self._exact.get(filled)) is None:
            rows = torch.cat(list(self._rows(site, site.training, inbox)))
            x = functional.pad(rows.double(), (0, 1), value=1)
            if self._held:  # so they are few enough to hold, in place of the blocks
                self._held, self._exact = {}, {filled: x}
        return x, x @ self._coefficients(inbox).T

    def _slope(self, site: Site, x: Tensor, outputs: Tensor) -> Payload:
        misfit, pull = self._misfit(site, site.training, outputs)
        gradient = pull.T[self.fixed :] @ x
        if site.least > 1 and not self.plan.task.has_noise and self._has_small_group(site, x):
            gradient = (gradient / GRAIN).round() * GRAIN
        return {"misfit": misfit, "gradient": gradient, "own_gradient": gradient[:, -1]}

    def _has_small_group(self, site: Site, x: Tensor) -> bool:
        if self._small_group is None:
            rows = x.numpy()
            usual = np.maximum(*((rows == end).sum(axis=0) for end in (rows.min(0), rows.max(0))))
            apart = (len(x) - usual[usual < len(x)]) * site.headcount / len(x)
            self._small_group = bool((apart < SMALL_GROUP * site.least).any())
        return self._small_group

    def _curvature(self, site: Site, x: Tensor, outputs: Tensor) -> Tensor:
        assert isinstance(site, Source)
        hessian = self.plan.task.curvature(x, outputs, torch.from_numpy(site.y[site.training]))
        return hessian[self.fixed :, :, self.fixed :]

    @exchange("validate", misfit=_MISFIT)
    def validate(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if not len(rows := site.validation):
            return {"misfit": torch.zeros((), dtype=torch.float64)}
        return {"misfit": self._misfit(site, rows, self._outputs(site, rows, inbox))[0]}
