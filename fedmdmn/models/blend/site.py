"""Fit a blend to one site's rows, with no source present. The result holds no row."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from fedmdmn.data.arrays.reader import FEWEST_TO_SCALE
from fedmdmn.data.features import Features, Index
from fedmdmn.models.blend.classes import Classes
from fedmdmn.models.blend.credit import believed, needed
from fedmdmn.models.blend.module import Blend, refined, start_of
from fedmdmn.models.blend.own_means import NONE_KNOWN, Known, Mixture, consensus
from fedmdmn.models.blend.views import seen, site_scaling
from fedmdmn.models.network import in_chunks
from fedmdmn.privacy.counts import UNGATED, Patients
from fedmdmn.seeds import thinned

FITTED = ("own.scaling", "own.weight", "own.bias", "own.centres", "own.distance", "own.kept")


def offered(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The members' weights at a site that has tensors of its own."""
    return {name: tensors[f"offered.{name}"] for name in ("start.weights", "own.share")}


def own_tensors(
    blend: Blend,
    tensors: Mapping[str, Tensor],
    features: Features,
    index: Index,
    known: Known = NONE_KNOWN,
    patients: Patients = UNGATED,
) -> dict[str, Tensor]:
    """The site's scaling and own heads, from its rows at `index`; none if those are too few.

    `known` and `patients` are of all its rows. A class that too few patients seem to have keeps the
    sources' mean.
    """
    if len(index) < (2 if len(known.y) else FEWEST_TO_SCALE):
        return {}
    labelled = known.index.numpy()
    index = np.append(labelled, np.setdiff1d(index[thinned(len(index))], labelled))
    known, classes = Known(torch.arange(len(labelled)), known.y), Classes.among(tensors)
    count, device = len(classes.shares), blend.calibration.weight.device
    read = in_chunks(lambda x: torch.cat(blend.eval().read(x), dim=1), features, index, device)
    rows, network = read[:, :-count], read[:, -count:]

    def started(scaling: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        views = seen(rows, classes.scaling, scaling)
        plain = views @ tensors["plain.weight"].mT + tensors["plain.bias"][:, None]
        return views, start_of(network, plain, weights)

    scaling, weights = classes.scaling, offered(tensors)
    views, start = started(scaling, tensors["start.weights"])
    if len(index) >= FEWEST_TO_SCALE:
        expected = classes.expected(views[0].mean(dim=0), start.mean(dim=0))
        scaling = site_scaling(rows, classes.scaling, expected)
    views, start = started(scaling, weights["start.weights"])
    mixture = Mixture(views, classes)
    belief = start
    if weights["own.share"] > 0:
        belief = consensus(mixture, start, network if blend.network else start, known)
    guessed, patients = belief.argmax(dim=1).numpy(), patients.of(index)
    holders = patients.holders(guessed, np.ones(len(index), bool), count)
    hidden = torch.from_numpy(holders < patients.least)
    weight, bias = mixture.heads(belief, hidden)
    own = refined(start, views @ weight.mT + bias[:, None], classes.shares)
    kept = needed(mixture, belief, own, start)
    if not len(known.y):  # labels would have named the classes
        kept = kept * believed(classes, belief, own, start)
    found = scaling, weight, bias, *mixture.centres(belief, hidden), kept
    return dict(zip(FITTED, found, strict=True)) | weights
