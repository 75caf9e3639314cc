"""The blend's plain heads, from four sums over the sources' rows. No site's own sum is needed.

The heads are linear discriminants, which have a closed form. So they take no steps, and a source
sends its curvature once.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import MODEL
from fedmdmn.data.features import Index
from fedmdmn.models.blend.classes import (
    Classes,
    Spread,
    axis_count,
    discriminant,
    leading_axes,
    separation,
)
from fedmdmn.models.blend.module import for_any_site
from fedmdmn.models.blend.views import VIEWS, seen, shared_scaling, site_scaling
from fedmdmn.models.network import Network
from fedmdmn.seeds import thinned

ROWS = 4096
"""About as many of a source's rows are summed. More would hardly move a mean."""
_VALUES = 2**24
TEMPERATURES = torch.logspace(-2, 6, 33, base=2)
_SUMS, _SCATTER = "class sums", "summed scatter"
_REFIT = ("classes.means", "plain.sizes", "plain.axes", "plain.variances")
"""What a source needs to take its validation rows out of the plain heads."""


class ClassSums(Part):
    name = "classes"

    def __init__(self, plan: Plan, network: Network, on_features: bool) -> None:
        super().__init__(plan, network)
        self.on_features, self.count = on_features, plan.labels.outputs
        self.width = network.features if on_features else prod(network.input_shape)
        self.sizes |= {"views": len(VIEWS), "width": self.width, "tries": len(TEMPERATURES)}
        self.sizes["axes"] = axis_count(self.width, self.count)

    def heads(self, server: Server, every_row: bool) -> tuple[Payload, float]:
        """The tensors of the plain heads, and how far apart two classes usually are.

        `every_row` is whether a source may have its validation rows in its sums.
        """
        model = {"model": server[MODEL]} if self.on_features else {}
        sources, width = self.plan.sources, self.width
        first = server.sum(self.moments, model, sites=sources)
        sizes, rows = first["sizes"].clamp(min=1), float(first["sizes"].sum())
        mean = first["sums"].sum(dim=0) / rows
        scaling = shared_scaling(mean, (first["squares"] / rows - mean.square()).relu()).float()
        sent = {"scaling": scaling, "classes": (first["sums"] / sizes[:, None]).float()}
        second = server.sum(self.sketch, sent, sites=sources)
        means, axes = second["sums"] / sizes[:, None].float(), torch.linalg.qr(second["sketch"]).Q
        third = server.sum(self.scatter, sent | {"means": means, "axes": axes}, sites=sources)
        freedom = max(rows - float(third["cells"]), 1)
        # A covariance of few rows is drawn towards a ball. One that must hold at another site, as a
        # plain head's must, goes half of the rest of the way.
        shrinkage = width / (width + rows)
        within, across = (
            Spread.of(axes, third["along"][i] / freedom, third["trace"][i] / freedom, part)
            for i, part in enumerate((shrinkage, (1 + shrinkage) / 2))
        )
        shares = torch.tensor(self.plan.labels.shares).clamp(min=1 / rows)
        weight, bias = discriminant(means, across)
        heads = {"weight": weight, "bias": bias, "shares": shares}
        known = means, sizes.float(), across.axes, across.variances
        refit = dict(zip(_REFIT, known, strict=True)) if every_row else {}
        misfits = server.sum(self.misfits, sent | heads | refit, sites=sources)["misfits"]
        doubt = (TEMPERATURES / 2).log().square() / 2  # which settles it if few rows validate
        temperature = TEMPERATURES[(misfits + doubt).argmin(dim=1)][:, None]
        classes = Classes(scaling, shares, means, within.axes, within.variances)
        plain = weight / temperature[..., None], bias / temperature + shares.log()
        if refit:
            refit["plain.variances"] = across.variances * temperature
        return for_any_site(classes, *plain) | refit, separation(classes, sizes.float())

    def without_validation(self, site: Source, tensors: Payload) -> Payload:
        """Of a finished blend: the plain heads by which a source may score its validation rows."""
        scaling = tensors["classes.scaling"]
        if not (found := self._refitted(site, tensors, lambda x: seen(x, scaling, scaling))):
            return {}
        return {"plain.weight": found[0], "plain.bias": found[1] + tensors["classes.shares"].log()}

    def _refitted(
        self, site: Source, tensors: Payload, views: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor] | None:
        """Weights and biases, if the source's validation rows had first to leave the class means.

        A row draws its class's mean towards itself, which among many inputs gives its label away.
        """
        index = np.intersect1d(self._summed(site), site.validation)
        if not len(index):
            return None
        means, sizes, *spread = (tensors[name] for name in _REFIT)
        x, classes = self._rows(site, index)
        left = (sizes - classes.sum(dim=0)).clamp(min=1)[:, None]
        return discriminant((sizes[:, None] * means - classes.T @ views(x)) / left, Spread(*spread))

    def _summed(self, site: Site) -> Index:
        """The training rows. A class is thinned only if that leaves as many out as it keeps.

        A sample may hold one patient of a category, so gated rows are whole if memory allows.
        """
        assert isinstance(site, Source)
        if site.least > 1 and not self.on_features and len(site.training) * self.width <= _VALUES:
            return site.training
        y, most = site.y[site.training], max(ROWS // self.count, 64)
        parts = (site.training[y == label] for label in np.unique(y))
        return np.concatenate([p[thinned(len(p), most)] if len(p) > 2 * most else p for p in parts])

    def _rows(self, site: Site, index: Index) -> tuple[Tensor, Tensor]:
        """What the heads sit on, and each row's class as ones and zeros."""
        assert isinstance(site, Source)
        x = site.apply(site.network.encode if self.on_features else torch.nn.Flatten(), index)
        return x, one_hot(torch.from_numpy(site.y[index]), self.count).float()

    def _views(self, site: Site, inbox: Payload, x: Tensor | None = None) -> Tensor:
        """Of the summed rows, or else of `x`."""
        rows, classes = site.scratch["rows"], site.scratch["classes"]
        own = site_scaling(rows, inbox["scaling"], classes.mean(dim=0) @ inbox["classes"])
        return seen(rows if x is None else x, inbox["scaling"], own)

    @exchange(
        sizes=Total("class counts", ("outputs",), torch.float64),
        sums=Total(_SUMS, ("outputs", "width"), torch.float64),
        squares=Total(_SUMS, ("width",), torch.float64),
    )
    def moments(self, site: Site, inbox: Payload) -> Payload:
        assert isinstance(site, Source)
        if self.on_features:
            site.network.flat.load(inbox["model"])
        x, classes = self._rows(site, self._summed(site))
        site.scratch.update(rows=x, classes=classes)
        if len(checked := site.validation[thinned(len(site.validation))]):
            site.scratch["checked"], site.scratch["answers"] = self._rows(site, checked)
        x, classes = x.double(), classes.double()
        return {"sizes": classes.sum(dim=0), "sums": classes.T @ x, "squares": x.square().sum(0)}

    @exchange(
        sums=Total(_SUMS, ("views", "outputs", "width")),
        sketch=Total(_SCATTER, ("views", "width", "axes")),
    )
    def sketch(self, site: Site, inbox: Payload) -> Payload:
        """The scatter times some random vectors, which turns them towards its leading axes."""
        views, classes = self._views(site, inbox), site.scratch["classes"]
        sizes, sums = classes.sum(dim=0), classes.T @ views
        means = sums / sizes.clamp(min=1)[:, None]
        within = views - classes @ means
        site.scratch.update(means=means, trace=within.square().sum(dim=(1, 2)))
        site.scratch["within"] = within = self._told(site, within)
        rows = torch.cat([within, sizes.sqrt()[:, None] * means], dim=1)
        generator = torch.Generator().manual_seed(0)
        probes = torch.randn(self.width, self.sizes["axes"], generator=generator) / self.width**0.5
        return {"sums": sums, "sketch": rows.mT @ (rows @ probes)}

    def _told(self, site: Site, rows: Tensor) -> Tensor:
        """Rows with as much of the scatter of `rows` (views, n, width) as may leave the site.

        The whole scatter of a few wide rows would give them away. Such a site tells only its
        leading directions, one for each `min_count` patients.
        """
        patients = site.patients.of(self._summed(site))
        count = patients.count(np.ones(rows.shape[1], bool))
        if patients.least == 1 or count >= 2 * self.width:
            return rows
        axes = leading_axes(rows, min(count // patients.least, self.sizes["axes"]))
        return torch.linalg.qr(rows @ axes).R @ axes.mT  # type: ignore[no-any-return]

    @exchange(
        along=Total(_SCATTER, (2, "views", "axes", "axes")),
        trace=Total(_SCATTER, (2, "views")),
        cells=Total("class counts"),
    )
    def scatter(self, site: Site, inbox: Payload) -> Payload:
        """About the site's own class means, and about all the sources'."""
        within, trace, axes = site.scratch.pop("within"), site.scratch["trace"], inbox["axes"]
        sizes = site.scratch["classes"].sum(dim=0)
        between = sizes.sqrt()[:, None] * (site.scratch["means"] - inbox["means"])
        untold = (trace - within.square().sum(dim=(1, 2))).relu() / self.width
        own, more = (each.mT @ each for each in (within @ axes, between @ axes))
        own += untold[:, None, None] * torch.eye(axes.shape[2])
        return {
            "along": torch.stack([own, own + more]),
            "trace": torch.stack([trace, trace + between.square().sum(dim=(1, 2))]),
            "cells": (sizes > 0).sum().float(),
        }

    @exchange(misfits=Total("losses", ("views", "tries")))
    def misfits(self, site: Site, inbox: Payload) -> Payload:
        """Of the validation rows, at each temperature."""
        assert isinstance(site, Source)
        found = torch.zeros(len(VIEWS), len(TEMPERATURES))
        if "checked" in site.scratch:
            views = self._views(site, inbox, site.scratch["checked"])
            refitted = self._refitted(site, inbox, partial(self._views, site, inbox))
            weight, bias = refitted or (inbox["weight"], inbox["bias"])
            scores = views @ weight.mT + bias[:, None]
            y = site.scratch["answers"].argmax(dim=1).expand(len(VIEWS), -1)
            for i, temperature in enumerate(TEMPERATURES):
                outputs = (scores / temperature + inbox["shares"].log()).mT
                found[:, i] = cross_entropy(outputs, y, reduction="none").sum(dim=1)
        site.scratch.clear()
        return {"misfits": found}
