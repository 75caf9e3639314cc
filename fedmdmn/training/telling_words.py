"""How far each word's slope may stray from zero: as far as the word tells two classes apart.

It is the naive Bayes log ratio by which Wang and Manning (2012) scale a linear model's inputs.
With more classes it lowers accuracy.
"""

import torch
from torch import Tensor

PSEUDO_TEXTS = 40
"""Taken to hold every word, whatever their class, so that a rare word does not seem telling."""
LEAST = 0.25
"""A word that tells nothing alone may still do so beside others."""


def word_scales(gradient: Tensor, total: Tensor, entry: float) -> Tensor:
    """One for each word, with a mean square of one over all that was written.

    `gradient` is the misfit's at zero, which with `total`, the sum of the rows, gives each class's
    sum. `entry` is about what one word adds to a row.
    """
    sums = torch.stack([total / 2 + gradient, total / 2 - gradient]).clamp(min=0)
    shares = (sums.sum(dim=1, keepdim=True) / total.sum()).clamp(min=1e-9)
    rates = sums / shares + PSEUDO_TEXTS * entry
    squares = (rates[0] / rates[1]).log().square() + LEAST**2
    return (squares / (squares @ total / total.sum())).sqrt()
