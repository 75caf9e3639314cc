"""A site's preprocessed inputs, from which batches are drawn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


Index = NDArray[np.int64]


def tensor(array: NDArray[Any]) -> Tensor:
    """PyTorch takes seconds to import, and `check` does without it."""
    import torch

    return torch.from_numpy(array)


class Features(Protocol):
    """Rows ready for an encoder. They need not all be in memory."""

    def __len__(self) -> int: ...

    def take(self, index: Index) -> Tensor:
        """A new CPU tensor of shape `(len(index), *inputs.shape)`. The index may repeat rows."""


@dataclass(frozen=True)
class Dense:
    """Rows held as they are fed: float32, or int64 token ids."""

    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    def take(self, index: Index) -> Tensor:
        return tensor(self.array[index])


@dataclass(frozen=True)
class Pixels:
    """uint8 images (n, height, width, 3), fed as (n, 3, height, width) in [0, 1]."""

    array: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.array)

    def take(self, index: Index) -> Tensor:
        return tensor(self.array[index]).float().div_(255).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Sparse:
    """A float32 SciPy CSR matrix, made dense one batch at a time."""

    matrix: Any

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def take(self, index: Index) -> Tensor:
        return tensor(self.matrix[index].toarray())
