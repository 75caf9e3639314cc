"""What a target learns from its own unlabelled rows, without assuming balanced classes."""

import torch
from torch import Tensor
from torch.nn import functional


def steadiness(clustering: float) -> float:
    """How far adapting may lean on the classes being separate clusters, from 0 to 1.

    Where they overlap, as the outcomes of an illness do, a boundary has no gap to settle in, and
    matching removes real differences in risk. The odds are squared, so that weak signs of clusters
    count for next to nothing and strong ones for nearly all.
    """
    return clustering**2 / (clustering**2 + (1 - clustering) ** 2)


def reach(mistakes: Tensor, classes: int) -> Tensor:
    """How far mending a share `mistakes` of the rows can move the class shares, in total variation.

    A part of them cancel each other, which is taken to be one in the number of classes.
    """
    return mistakes * (1 - 1 / classes)


def expected_shares(sources: Tensor, predicted: Tensor, reaches: Tensor) -> Tensor:
    """The class shares to expect at each target: as near the sources' as mistakes can explain.

    `predicted` is (targets, classes), from an unadapted model. Each target's may move as far as its
    entry in `reaches`, in total variation.
    """
    gap = (predicted - sources).abs().sum(dim=1) / 2
    explained = reaches / gap.clamp(min=1e-9)
    shares = predicted.lerp(sources, explained.clamp(0, 1)[:, None]) + 1e-3
    return shares / shares.sum(dim=1, keepdim=True)


def overlap(sources: Tensor, expected: Tensor) -> float:
    """The largest part of a target that could have the sources' class shares; the mean of them."""
    return float((expected / sources).amin(dim=1).clamp(max=1).mean())


def evenness(shares: Tensor) -> float:
    """The chance that two rows differ in class, over that with equal shares.

    Pseudo-labels are weighted by it, since they swallow a rare class that overlaps a common one.
    """
    return float((1 - shares.square().sum()) / (1 - 1 / len(shares)))


def information_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Each row's entropy, plus the divergence of the mean prediction from `shares`."""
    log_p = logits.log_softmax(dim=1)
    p = log_p.exp()
    mean = p.mean(dim=0)
    return -(p * log_p).sum(dim=1).mean() + (mean * ((mean + 1e-8) / shares).log()).sum()


def rebalanced(probabilities: Tensor, shares: Tensor) -> Tensor:
    """A teacher's probabilities, with each class scaled towards its expected share."""
    scaled = probabilities * (shares / probabilities.mean(dim=0).clamp(min=1e-8))
    return scaled / scaled.sum(dim=1, keepdim=True)


def pseudo_label_loss(logits: Tensor, taught: Tensor, confidence: float) -> Tensor:
    """Cross-entropy against the teacher's class, on the rows where it is sure."""
    sure, classes = taught.max(dim=1)
    losses = functional.cross_entropy(logits, classes, reduction="none")
    return torch.where(sure > confidence, losses, 0.0).mean()
