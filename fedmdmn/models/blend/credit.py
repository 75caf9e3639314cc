"""How much say a site's own heads get. Each factor runs from 0 to 1, and reads no label."""

import torch
from torch import Tensor

from fedmdmn.models.blend.classes import Classes, guessed
from fedmdmn.models.blend.own_means import Mixture


def needed(mixture: Mixture, belief: Tensor, own: Tensor, start: Tensor) -> Tensor:
    """Whether there is a shift to mend. Without one, the start's network beats straight lines.

    Either the classes lie elsewhere than at the sources, or the start cuts through clusters that
    the own heads keep whole. To part half as many neighbours as the start does is proof enough.
    """
    moved = 1 - (-mixture.shift(belief) / 2).exp()
    after, before = 1 - mixture.agreement(torch.stack([own, start]))[0]
    mended = 2 * (before - after) / before.clamp(min=1e-4)
    return torch.maximum(moved, mended.clamp(max=1))


def believed(classes: Classes, belief: Tensor, own: Tensor, start: Tensor) -> Tensor:
    """Whether the own heads have found the classes, and named them rightly.

    The searches behind `belief` must be of one mind. Only the start names their clusters, so where
    it is near chance they may be swapped. And the more lopsided it finds a site, the likelier that
    to even the site out is to cut up a class.
    """
    count, mine, theirs = belief.shape[1], guessed(own), guessed(start)
    firm = (count * belief.square().sum(dim=1).mean() - 1) / max(count - 1, 1)
    named = (mine * theirs).sum(dim=1).mean()
    evened = mine.mean(dim=0).norm() < theirs.mean(dim=0).norm()
    whole: Tensor = 1 - classes.skew(start) * evened
    return firm.clamp(0, 1) * named * whole
