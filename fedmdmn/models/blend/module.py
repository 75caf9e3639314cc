"""The blend as one module, and the names and weights of its members.

Its *start* averages a network with a plain head on each view. Each view also has a head on the
site's own class means, which takes the start as its prior. The result averages all of these.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedmdmn.models.blend.classes import Classes, Spread
from fedmdmn.models.blend.views import VIEWS, seen
from fedmdmn.models.network import Network

OWN_SHARE = 0.9
"""Of the result, at most. A site's own heads get as much of it as they earn (`credit.py`)."""
WITNESS = 0.5
"""The say of the start, and of an own head. Both have seen the same row, so each is half of one."""
FLOOR = 1e-6
"""The least probability, so that no member can rule a class out alone."""


@dataclass(frozen=True)
class Families:
    """Which members a blend has, beside the plain heads on the sources' scaling."""

    network: bool
    site_views: bool = True
    own_means: bool = True

    def weights(self) -> dict[str, Tensor]:
        """In the start, the network counts as much as all the heads, which err together."""
        heads = torch.tensor([1.0, self.site_views, 1.0, self.site_views])
        start = torch.cat([torch.tensor([float(self.network)]), heads / heads.sum()])
        return {
            "start.weights": start / start.sum(),
            "own.share": torch.tensor(OWN_SHARE * self.own_means),
        }


def members(tensors: Mapping[str, Tensor]) -> list[tuple[str, str, float]]:
    """Each member's name, view and weight."""
    own = float(tensors["own.share"] * tensors["own.kept"])
    network, *heads = ((1 - own) * tensors["start.weights"]).tolist()
    found = [("mdmn", "features" if tensors["on_features"] else "tamed", network)]
    found += [("linear", view, weight) for view, weight in zip(VIEWS, heads, strict=True)]
    found += [("own-means", view, own / len(VIEWS)) for view in VIEWS]
    return [member for member in found if member[2] > 0]


def for_any_site(classes: Classes, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """The heads' tensors at a site of which nothing is known, given the plain heads."""
    views, count, width = weight.shape
    return classes.tensors() | {
        "plain.weight": weight,
        "plain.bias": bias,
        "own.scaling": classes.scaling,
        "own.weight": torch.zeros_like(weight),
        "own.bias": torch.zeros_like(bias),
        "own.centres": classes.spread.whitened(classes.means),
        "own.distance": torch.full((views,), float(width)),
        "own.kept": torch.zeros(()),
        "calibration.weight": torch.eye(count),
        "calibration.bias": torch.zeros(count),
    }


class Blend(nn.Module):
    """Maps rows, after any frozen stem, to log-probabilities."""

    HELD = (
        *("classes.scaling", "classes.shares", "classes.axes", "classes.variances"),
        *("plain.weight", "plain.bias", "start.weights", "own.share"),
        *("own.scaling", "own.weight", "own.bias", "own.kept", "own.centres", "own.distance"),
    )

    def __init__(self, network: Network, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.on_features = bool(tensors["on_features"])
        self.network = network if tensors["start.weights"][0] > 0 else None
        if self.network:
            network.flat.load_named(tensors)
        for name in self.HELD:
            self.register_buffer(name.replace(".", "_"), tensors[name].clone())
        count = len(tensors["classes.shares"])
        self.calibration = nn.Linear(count, count, device=torch.device("meta"))
        own = {name: tensors[f"calibration.{name}"].clone() for name in ("weight", "bias")}
        self.calibration.load_state_dict(own, assign=True)

    def _held(self, name: str) -> Tensor:
        return self.get_buffer(name.replace(".", "_"))

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """What the heads sit on (n, width), and the network's probabilities, or else zeros."""
        if self.network is None:
            return x.flatten(1), x.new_zeros(x.shape[0], self.calibration.in_features)
        outputs, features = self.network(x, features=True)
        return features if self.on_features else x.flatten(1), outputs.softmax(dim=1)

    def _views(self, x: Tensor) -> Tensor:
        return seen(x, self._held("classes.scaling"), self._held("own.scaling"))

    def _scores(self, views: Tensor, heads: str) -> Tensor:
        weight, bias = self._held(f"{heads}.weight"), self._held(f"{heads}.bias")
        return views @ weight.transpose(1, 2) + bias[:, None]

    def forward(self, x: Tensor) -> Tensor:
        rows, network = self.read(x)
        views = self._views(rows)
        start = start_of(network, self._scores(views, "plain"), self._held("start.weights"))
        own = refined(start, self._scores(views, "own"), self._held("classes.shares"))
        blended = start + self._held("own.share") * self._held("own.kept") * (own - start)
        return self.calibration(blended.log())  # type: ignore[no-any-return]

    def novelty(self, x: Tensor) -> Tensor:
        """A row's squared distance from its nearest class (1 is usual), less what speaks for it.

        An unknown class draws the site's nearest mean towards itself, so distance alone would miss
        some of it. The plain heads, which it has not moved, add their evidence.
        """
        views = self._views(self.read(x)[0])
        spread = Spread(self._held("classes.axes"), self._held("classes.variances"))
        apart = torch.cdist(spread.whitened(views), self._held("own.centres")).square()
        distance = (apart / self._held("own.distance")[:, None, None]).mean(dim=0)
        evidence = self._scores(views, "plain")[1::2].mean(dim=0)
        evidence = evidence - self._held("classes.shares").log()
        return (distance - 2 * evidence / views.shape[2]).amin(dim=1)


def refined(start: Tensor, own: Tensor, shares: Tensor) -> Tensor:
    """The mean probabilities of the own heads, from their scores and the start's evidence."""
    return (own + WITNESS * (start / shares).log()).softmax(dim=2).mean(dim=0)


def start_of(network: Tensor, plain: Tensor, weights: Tensor) -> Tensor:
    """The start's probabilities, from the network's and the plain heads' scores."""
    each = torch.cat([network[None], plain.softmax(dim=2)])
    return (weights[:, None, None] * each).sum(dim=0).clamp(min=FLOOR)
