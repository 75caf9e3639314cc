"""A site's own class means, from its rows and few labels or none: expectation maximisation.

The classes are normal, with one covariance. Each search starts from a model's probabilities, and
moves the means and the class shares. Searches count by how well they fit the site's clusters,
and their average settles the heads. No search sees a label but those handed to it.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fedmdmn.models.blend.classes import AXES, Classes, guessed, leading_axes
from fedmdmn.models.blend.module import WITNESS

STEPS = 10
PSEUDO_ROWS = 3.0
"""Hold each mean near the sources', so that a class which the site lacks stays where it was."""
BALL_ROWS = 10
"""For each dimension, the rows that a site needs before its covariance counts as much as a ball."""
CLOSE = 0.06
"""A search that scores this much less counts 1/e as much: the error of a gap between two kappas."""


@dataclass(frozen=True)
class Search:
    """A way to search. Each goes wrong at other sites than the rest do."""

    trust: float = WITNESS
    """The start's say in each step."""
    loose: bool = True
    """At first, keep the sources' covariance, which lets a boundary swing round to a gap."""
    held: bool = False
    """At first, keep their class shares, which stops one class from taking another's cluster."""
    skew: float = 1.0
    """The power of the estimated shares. Above 1, a class that is not there dies out."""


USUAL, CAUTIOUS = Search(), Search(trust=1.0, loose=False)
EVEN, LOPSIDED = Search(held=True), Search(skew=2.0)


@dataclass(frozen=True)
class Known:
    """The rows whose classes are given."""

    index: Tensor
    y: Tensor

    def imposed(self, belief: Tensor) -> Tensor:
        given = one_hot(self.y, belief.shape[-1]).to(belief)
        return belief.index_copy(-2, self.index, given.expand(*belief.shape[:-2], -1, -1))


NONE_KNOWN = Known(torch.zeros(0, dtype=torch.int64), torch.zeros(0, dtype=torch.int64))


class Mixture:
    """A site's rows in each view, along the few directions in which classes can differ there.

    Those are the directions between the sources' means, and the site's own widest. In all the
    others a mean of a few rows is only noise.
    """

    def __init__(self, views: Tensor, classes: Classes) -> None:
        self.classes, count = classes, len(classes.shares)
        x, means = classes.spread.whitened(views), classes.spread.whitened(classes.means)
        widest = leading_axes(x - x.mean(dim=1, keepdim=True), min(2 * count + 4, AXES))
        between = leading_axes(means[:, 1:] - means[:, :1], AXES)
        self.whole, self.between = (x, means), between.shape[2]
        self.basis = torch.linalg.qr(torch.cat([between, widest], dim=2)).Q
        self.centre = (x @ self.basis).mean(dim=1, keepdim=True)
        self.x, self.means = x @ self.basis - self.centre, means @ self.basis
        self.scatter = self.x.mT @ self.x

    def _fitted(self, belief: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The means, and the matrix that whitens the spread about them."""
        rows, dimensions = self.x.shape[1:]
        sizes, sums = belief.sum(dim=-2)[..., None], belief.mT @ self.x
        usual = self.means - sizes.mT @ self.means / rows  # the sources', moved with the site
        means = (sums + PSEUDO_ROWS * usual) / (sizes + PSEUDO_ROWS)
        cross = sums.mT @ means
        scatter = self.scatter - cross - cross.mT + (means * sizes).mT @ means
        ball = scatter.diagonal(dim1=-2, dim2=-1).mean(dim=-1)[..., None, None] / rows + 1e-4
        prior = BALL_ROWS * dimensions
        covariance = (scatter + prior * ball * torch.eye(dimensions)) / (rows + prior)
        root = torch.linalg.cholesky(covariance)
        whitening = torch.linalg.solve_triangular(root, torch.eye(dimensions), upper=False).mT
        return means if hidden is None else means.where(~hidden[:, None], usual), whitening

    def search(self, start: Tensor, how: Search, known: Known) -> Tensor:
        """Each row's class probabilities (views, rows, classes), from `start` (rows, classes)."""
        shares = self.classes.shares
        evidence = how.trust * (start.clamp(min=1e-6).log() - shares.log())
        belief = _with_shares(start, shares) if how.held else start
        for step in range(STEPS):
            belief, early = known.imposed(belief), step < STEPS // 2
            means, whitening = self._fitted(belief)
            x, means = (z if early and how.loose else z @ whitening for z in (self.x, means))
            sizes = belief.sum(dim=-2, keepdim=True)
            # A row is left out of each mean, or it would vouch for itself.
            apart = torch.cdist(x, means) * (sizes + PSEUDO_ROWS) / (sizes + PSEUDO_ROWS - belief)
            belief = (evidence - apart.square() / 2 + how.skew * (sizes + 1).log()).softmax(dim=-1)
            if early and how.held:
                belief = _with_shares(belief, shares)
        return belief

    def from_labels(self, known: Known) -> Tensor:
        """Class probabilities (rows, classes) by the labelled rows' means, each row left out."""
        belief = known.imposed(torch.zeros(self.x.shape[1], len(self.classes.shares)))
        sizes = belief.sum(dim=0) + 1
        usual = self.means - self.classes.shares[None] @ self.means
        means = (belief.T @ self.x + usual) / sizes[:, None]
        apart = torch.cdist(self.x, means) * sizes / (sizes - belief)
        return (-WITNESS * apart.square() / (1 + 1 / (sizes - belief)) / 2).softmax(-1).mean(0)

    @cached_property
    def _near(self) -> Tensor:
        """(rows, rows), summing to 1: each row's nearest, about a third of a usual class."""
        points = self.x.transpose(0, 1).flatten(1)
        rows, apart = len(points), torch.cdist(points, points).fill_diagonal_(torch.inf)
        count = min(max(3, rows // len(self.classes.shares) // 3), rows - 1)
        nearest = apart.topk(count, largest=False).indices
        return torch.zeros(rows, rows).scatter_(1, nearest, 1 / nearest.numel())

    def agreement(self, beliefs: Tensor) -> tuple[Tensor, Tensor]:
        """For each labelling (..., rows, classes), how often neighbours agree, and kappa."""
        labels = guessed(beliefs)
        neighbours = self._near @ labels
        agreed = (labels * neighbours).sum(dim=(-2, -1))
        chance = (labels.mean(dim=-2) * neighbours.sum(dim=-2)).sum(dim=-1)
        return agreed, (agreed - chance) / (1 - chance).clamp(min=1e-6)

    def shift(self, belief: Tensor) -> Tensor:
        """The usual squared distance of a class's mean from the sources', less what chance gives.

        Only the directions between the sources' means count, since the rest were picked as wide.
        """
        x, means = self.x[..., : self.between], (self.means - self.centre)[..., : self.between]
        sizes = belief.sum(dim=0)
        apart = (belief.T @ x - sizes[:, None] * means).square().sum(dim=2) / sizes.clamp(min=1e-3)
        chance = sizes.round().count_nonzero() * self.between
        return torch.relu((apart.sum(dim=1) - chance) / len(belief)).mean()

    def heads(self, belief: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Weights (views, classes, width) and biases: half log-likelihoods, plus log class shares.

        The `hidden` classes keep the sources' means, since their own would be of too few patients.
        """
        means, whitening = self._fitted(belief, hidden)
        sizes, weight = belief.sum(dim=0), WITNESS * means @ whitening @ whitening.mT
        bias = -(weight * (means / 2 + self.centre)).sum(dim=2)
        shares = (sizes + 1) / (sizes + 1).sum()
        return self.classes.spread.whitened(weight @ self.basis.mT), bias + shares.log()

    def centres(self, belief: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The means (views, classes, width), whitened, and a row's usual squared distance."""
        x, means = self.whole
        usual = means + (x.mean(dim=1) - belief.mean(dim=0) @ means)[:, None]
        own = self._fitted(belief, hidden)[0] + self.centre
        centres = usual + (own - usual @ self.basis) @ self.basis.mT
        return centres, torch.cdist(x, centres).amin(dim=2).square().mean(dim=1).clamp(min=1e-6)


def consensus(mixture: Mixture, start: Tensor, network: Tensor, known: Known) -> Tensor:
    """Each row's class probabilities (rows, classes), given the blend's and its network's."""
    searches = [(start, CAUTIOUS), (start, EVEN), (start, LOPSIDED), (network, USUAL)]
    if len(known.y):
        searches += [(mixture.from_labels(known), how) for how in (USUAL, CAUTIOUS)]
    found = torch.cat([mixture.search(*each, known) for each in searches])
    # Kappa stops a search from merging classes. But at a site of nearly one class it would reward
    # cutting that class up, so plain agreement takes over as the start finds the site lopsided.
    agreed, kappa = mixture.agreement(found)
    scores = kappa.lerp(agreed, mixture.classes.skew(start)) / CLOSE
    scores += found[:, known.index, known.y].clamp(min=CLOSE).log().sum(dim=-1)
    return known.imposed(torch.tensordot(scores.softmax(dim=0), found, 1))


def _with_shares(belief: Tensor, shares: Tensor) -> Tensor:
    """The nearest probabilities whose mean over rows is `shares`, by Sinkhorn's scaling."""
    belief = belief + 1e-12
    for _ in range(STEPS):
        belief = belief * (shares / belief.mean(dim=-2, keepdim=True))
        belief = belief / belief.sum(dim=-1, keepdim=True)
    return belief
