"""What a fit ends with: all that scoring, saving, predicting and exporting may know of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fedmdmn.data.features import Features, Index
from fedmdmn.models.blend.module import Blend
from fedmdmn.models.blend.own_means import Known
from fedmdmn.models.blend.site import own_tensors
from fedmdmn.models.borrowing import borrowed, profile
from fedmdmn.models.filling import Filling
from fedmdmn.models.network import Network, in_chunks
from fedmdmn.values import Ints

Tensors = dict[str, Tensor]


class Predictor(ABC):
    """Maps preprocessed rows, after any frozen stem, to a task's outputs."""

    module: nn.Module
    last_layer: str
    """The prefix, among the tensors, of the `weight` and `bias` that give the outputs."""

    @abstractmethod
    def __init__(self, network: Network, tensors: Mapping[str, Tensor]) -> None:
        """`network` is the fit's. It gives the device, and may be loaded with `tensors`."""
        self.device, self._network, self._tensors = network.device, network, dict(tensors)

    def outputs(self, features: Features, index: Index) -> Tensor:
        """(rows, outputs), on the CPU."""
        return in_chunks(self.module.eval(), features, index, self.device)

    def novelty(self, features: Features, index: Index, outputs: Tensor) -> Tensor:
        """How unlike every class each row is. A model that knows no distances gives its doubt."""
        return 1 - outputs.softmax(dim=1).amax(dim=1)

    def unadapted(self) -> "Predictor":
        """The predictor whose confidence means something: one that has not taught itself."""
        return self

    def last_inputs(self, features: Features, index: Index) -> Tensor:
        """What the last layer is given."""
        seen: list[Tensor] = []
        layer = self.module.get_submodule(self.last_layer)
        with layer.register_forward_pre_hook(lambda _, given: seen.append(given[0].cpu())):
            self.outputs(features, index)
        return torch.cat(seen)

    def tensors(self) -> Tensors:
        return self._tensors

    def replaced(self, tensors: Tensors) -> Self:
        """Another of its kind, with some tensors changed. It may end this one's use."""
        return type(self)(self._network, self._tensors | tensors)

    def recalibrated(self, slope: float, offsets: Tensor) -> Tensors:
        """The tensors of a predictor whose outputs are `slope * outputs + offsets`."""
        weight, bias = (f"{self.last_layer}.{name}" for name in ("weight", "bias"))
        own = self._tensors
        return own | {weight: slope * own[weight], bias: slope * own[bias] + offsets.float()}

    def for_new_site(self, features: Features) -> Tensors:
        """The tensors that a site with these rows, and no labels, should have of its own."""
        return {}


class NetworkPredictor(Predictor):
    def __init__(self, network: Network, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(network, tensors)
        network.flat.load_named(tensors)
        self.module, self.last_layer = network, f"predictor.{len(network.predictor) - 1}"


class LinearPredictor(Predictor):
    last_layer = "linear"

    def __init__(self, network: Network, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(network, tensors)
        outputs, inputs = tensors["linear.weight"].shape
        self.module = nn.Sequential()
        self.module.add_module("flatten", nn.Flatten())
        if Filling.among(tensors):
            self.module.add_module("fill", Filling(tensors))
        self.module.add_module("linear", nn.Linear(inputs, outputs, device=torch.device("meta")))
        own = {name: tensors[name].to(self.device, copy=True) for name in self.module.state_dict()}
        self.module.load_state_dict(own, assign=True)

    def for_new_site(self, features: Features) -> Tensors:
        if "sources.offsets" not in self._tensors:
            return {}
        everything, cpu = np.arange(len(features)), torch.device("cpu")
        sums = in_chunks(lambda x: x.flatten(1).sum(dim=0)[None], features, everything, cpu)
        own = profile(sums.double().sum(dim=0) / len(features))
        return {"linear.bias": borrowed_biases(self._tensors, own[None])[0]}


def borrowed_biases(tensors: Mapping[str, Tensor], profiles: Tensor) -> Tensor:
    """A linear model's biases (sites, outputs) for sites that have no labels."""
    known = (tensors[f"sources.{name}"] for name in ("profiles", "offsets", "variances"))
    bias, (sources, offsets, variances) = tensors["linear.bias"], known
    free = borrowed(sources, offsets, variances, float(tensors["sources.spread"]), profiles)
    return bias + nn.functional.pad(free, (len(bias) - free.shape[1], 0)).float()


class BlendPredictor(Predictor):
    last_layer = "calibration"
    module: Blend

    def __init__(self, network: Network, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(network, tensors)
        self.module = Blend(network, tensors).to(self.device)

    def novelty(self, features: Features, index: Index, outputs: Tensor) -> Tensor:
        return in_chunks(self.module.eval().novelty, features, index, self.device)

    def unadapted(self) -> Predictor:
        return self.replaced({"own.share": torch.zeros(())})

    @property
    def finds_means(self) -> bool:
        """Whether a site gets heads on its own class means."""
        return bool(self._tensors["offered.own.share"])

    def taught(self, features: Features, index: Index, y: Ints) -> Tensors:
        """As `for_new_site`, given the classes `y` of the rows at `index`."""
        known = Known(torch.from_numpy(index), torch.from_numpy(y))
        return own_tensors(self.module, self._tensors, features, np.arange(len(features)), known)

    def for_new_site(self, features: Features) -> Tensors:
        return own_tensors(self.module, self._tensors, features, np.arange(len(features)))


PREDICTORS: dict[str, type[Predictor]] = {
    "network": NetworkPredictor,
    "linear": LinearPredictor,
    "blend": BlendPredictor,
}


@dataclass(frozen=True)
class Model:
    """One shared predictor and, for some sites, one of their own."""

    kind: str
    """A key of `PREDICTORS`."""
    shared: Tensors
    own: Mapping[str, Tensors] = field(default_factory=dict)
    """By site, the tensors that take the place of shared ones there."""

    def at(self, site: str | None, network: Network) -> Predictor:
        """A site's predictor. Building another on the same network may end its use."""
        return PREDICTORS[self.kind](network, self.shared | self.own.get(site or "", {}))
