"""The Wasserstein critic: one shared hidden layer, and one real-valued head a site."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Critic:
    """The critic's shape. Its values are one vector, passed to each function."""

    features: int
    heads: int
    hidden: int = 100

    @property
    def size(self) -> int:
        return self.hidden * (self.features + 1 + self.heads)

    def parts(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Views: the shared weight (hidden, features), its bias, the heads (heads, hidden)."""
        weight, bias, heads = values.split_with_sizes(
            [self.hidden * self.features, self.hidden, self.hidden * self.heads]
        )
        return weight.view(self.hidden, -1), bias, heads.view(-1, self.hidden)

    def initial(self, seed: int) -> Tensor:
        """Random values with a slope near one."""
        values = torch.randn(self.size, generator=torch.Generator().manual_seed(seed))
        weight, bias, heads = self.parts(values)
        weight /= self.features**0.5
        heads /= self.hidden**0.5
        bias.zero_()
        return values

    def means(self, values: Tensor, z: Tensor) -> Tensor:
        """Each head's mean over the rows of `z`, (heads,)."""
        weight, bias, heads = self.parts(values)
        return heads @ torch.addmm(bias, z, weight.T).relu().mean(dim=0)

    def scores(self, values: Tensor, z: Tensor) -> Tensor:
        """Each head's value for each row of `z`, (rows, heads)."""
        weight, bias, heads = self.parts(values)
        return torch.addmm(bias, z, weight.T).relu() @ heads.T

    def gradient(
        self, values: Tensor, z: Tensor, row: Tensor, penalty: float, checked: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One site's gradient of `penalty * mean(relu(slope - 1)^2) - row @ means`, and the means.

        The slope at `z[i]` is that of head `checked[i]`. Written out, because it runs at every
        site in every exchange and autograd's second pass costs several times as much.
        """
        weight, bias, heads = self.parts(values)
        hidden = torch.addmm(bias, z, weight.T).relu_()
        active, mean = hidden.sign(), hidden.mean(dim=0)
        pull = active * (row @ heads).div_(-len(z))

        paths = active * heads[checked]
        slope = paths @ weight
        norm = slope.norm(dim=1, keepdim=True).clamp_(min=1)
        push = slope.mul_((1 - 1 / norm) * (2 * penalty / len(z)))

        gradient = torch.empty_like(values)
        d_weight, d_bias, d_heads = self.parts(gradient)
        torch.mm(pull.T, z, out=d_weight).addmm_(paths.T, push)
        torch.sum(pull, dim=0, out=d_bias)
        torch.outer(-row, mean, out=d_heads).index_add_(0, checked, active * (push @ weight.T))
        return gradient, heads @ mean

    def head_penalty(self, values: Tensor, excess: Tensor, together: Tensor) -> Tensor:
        """The penalty's gradient in the heads, (heads, hidden), from totals that are far smaller.

        `excess[s]` is that gradient's product with head s, and is kept exactly. Its direction is
        that of the head's mean squared slope, over rows that turn pairs of units on `together`.
        """
        weight, _, heads = self.parts(values)
        steeper = heads @ (together * (weight @ weight.T))
        return steeper * (excess / (steeper * heads).sum(dim=1).clamp(min=1e-30))[:, None]
