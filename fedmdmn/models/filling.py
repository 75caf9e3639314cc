"""Regression imputation: a missing value is replaced by what the row's other columns predict."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from fedmdmn.data.reader import Input

PREFIX = "fill."


def gaps_in(inputs: Sequence[Input]) -> Tensor:
    """(inputs of columns that have gaps, all inputs): 1 where the two are of one column."""
    same = [[each.column == other.column for other in inputs] for each in inputs if each.gaps]
    return torch.tensor(same, dtype=torch.float32).view(-1, len(inputs))


def absent(x: Tensor, columns: Tensor) -> Tensor:
    """Which rows lack each of `columns`. A reader leaves all the inputs of a gap at exactly 0."""
    return (x != 0).to(columns.dtype) @ columns.T == 0


class Filling(nn.Module):
    """Rows with their gaps filled. A gap in a column that predicts another counts as 0 there."""

    columns: Tensor
    places: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        """`places` is like `columns`, but with only each input's own place."""
        super().__init__()
        for name in ("columns", "places", "weight", "bias"):
            self.register_buffer(name, tensors[PREFIX + name].clone())

    @staticmethod
    def among(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Those that are a filling's."""
        return {name: value for name, value in tensors.items() if name.startswith(PREFIX)}

    def forward(self, x: Tensor) -> Tensor:
        guesses = nn.functional.linear(x, self.weight, self.bias)
        return x + (absent(x, self.columns).to(x.dtype) * guesses) @ self.places
