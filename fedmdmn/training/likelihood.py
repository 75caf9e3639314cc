"""A linear model's likelihood at each source, and its derivatives. Only sums over rows leave.

Coefficients are (free outputs, inputs + 1), with the intercept last. Of two classes only the second
is free, as in ordinary logistic regression.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.sums import Sums
from fedmdmn.data.features import Index, Sparse
from fedmdmn.models.network import Network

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
        self.fixed = int(outputs == 2)
        """How many leading outputs are held at zero."""
        self.shape = (outputs - self.fixed, self.inputs + 1)
        self.sizes |= {"free": self.shape[0], "terms": self.shape[1], "inputs": self.inputs}
        self._held: list[Tensor] = []

    def whole(self, free: Tensor) -> Tensor:
        """With a leading row of zeros for an output that is held at zero."""
        return torch.cat([free.new_zeros(self.fixed, *free.shape[1:]), free])

    def ask(self, server: Server, handler: Any, shared: Tensor, offsets: Tensor) -> Sums:
        """Run a handler at each source, whose intercept has its row of `offsets` added."""
        each = {site: {"offset": own} for site, own in zip(self.plan.sources, offsets, strict=True)}
        return server.sum(handler, {"coefficients": shared}, each)

    def _coefficients(self, inbox: Payload) -> Tensor:
        return self.whole(
            inbox["coefficients"] + functional.pad(inbox["offset"][:, None], (self.inputs, 0))
        )

    def _rows(self, site: Site, index: Index) -> Iterator[Tensor] | list[Tensor]:
        """Rows in blocks. Training rows that fit in a few are held between exchanges."""
        if index is not site.training or len(index) * self.inputs > 2 * _BLOCK_VALUES:
            return _blocks(site, index, self.inputs)
        self._held = self._held or list(_blocks(site, index, self.inputs))
        return self._held

    def _times(self, site: Site, index: Index, matrix: Tensor) -> Tensor:
        """`rows @ matrix`. Word counts stay sparse."""
        if isinstance(site.features, Sparse):
            return torch.from_numpy(site.features.matrix[index] @ matrix.numpy())
        return torch.cat([x @ matrix.float() for x in self._rows(site, index)]).double()

    def _weighted_sums(self, site: Site, weights: Tensor) -> Tensor:
        """`weights.T @ training rows`."""
        if isinstance(site.features, Sparse):
            return torch.from_numpy(weights.numpy().T @ site.features.matrix[site.training])
        total, start = weights.new_zeros(weights.shape[1], self.inputs), 0
        for x in self._rows(site, site.training):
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
        return self._times(site, index, coefficients[:, :-1].T) + coefficients[:, -1]

    @exchange(
        "means",
        mean=PerSite("site-level sums", ("inputs",), torch.float64),
        square=Total("site-level sums", (), torch.float64),
        rows=PerSite("site-level sums", (), torch.int64),
    )
    def means(self, site: Site, inbox: Payload) -> Payload:
        """The mean training row, and at a source about the rows' summed squared length."""
        count = len(site.training)
        mean = self._weighted_sums(site, torch.ones(count, 1, dtype=torch.float64))[0] / count
        some = site.features.take(site.sample(64)).double()
        return {
            "mean": mean,
            "square": some.square().sum() / len(some) * count * (site.name in self.plan.sources),
            "rows": torch.tensor(count),
        }

    @exchange("gradient", misfit=_MISFIT, gradient=_GRADIENT, own_gradient=_OWN_GRADIENT)
    def gradient(self, site: Site, inbox: Payload) -> Payload:
        misfit, pull = self._misfit(site, site.training, self._outputs(site, site.training, inbox))
        pull = pull[:, self.fixed :]
        gradient = torch.cat([self._weighted_sums(site, pull), pull.sum(dim=0)[:, None]], dim=1)
        return {"misfit": misfit, "gradient": gradient, "own_gradient": gradient[:, -1]}

    @exchange(
        "hessian",
        misfit=_MISFIT,
        gradient=_GRADIENT,
        hessian=Total("summed Hessians", ("free", "terms", "free", "terms"), torch.float64),
        own_gradient=_OWN_GRADIENT,
        own_hessian=PerSite("intercept curvatures", ("free", "terms", "free"), torch.float64),
    )
    def hessian(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        x = functional.pad(
            torch.cat(list(self._rows(site, site.training))).double(), (0, 1), value=1
        )
        outputs, free = x @ self._coefficients(inbox).T, slice(self.fixed, None)
        misfit, pull = self._misfit(site, site.training, outputs)
        hessian = self.plan.task.curvature(x, outputs, torch.from_numpy(site.y[site.training]))
        gradient, hessian = pull.T[free] @ x, hessian[free, :, free]
        own = {"own_gradient": gradient[:, -1], "own_hessian": hessian[..., -1]}
        return {"misfit": misfit, "gradient": gradient, "hessian": hessian} | own

    @exchange("validate", misfit=_MISFIT)
    def validate(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if not len(rows := site.validation):
            return {"misfit": torch.zeros((), dtype=torch.float64)}
        return {"misfit": self._misfit(site, rows, self._outputs(site, rows, inbox))[0]}
