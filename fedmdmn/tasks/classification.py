"""Predicting a class: its labels and its likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, TypeAdapter

from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.names import fold
from fedmdmn.tasks.class_scores import ClassScores
from fedmdmn.tasks.classes import agreed_classes, class_counts, class_numbers, quantity_as_classes
from fedmdmn.tasks.task import Labels, Where
from fedmdmn.values import Floats, Ints, Json

if TYPE_CHECKING:
    from torch import Tensor


class Classification(ClassScores):
    """Outputs are logits, and `predicted` is probabilities (rows, classes)."""

    SUMS = TypeAdapter(Annotated[dict[str, PositiveInt], Field(min_length=1)])
    numeric = False
    effect = "odds_ratio"
    trivial = "naming the sources' commonest class"

    @staticmethod
    def labelled(raw: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(raw != "")

    @staticmethod
    def count(raw: NDArray[Any], where: Where) -> Json:
        return class_counts(raw, where(0))

    @staticmethod
    def agree(sources: Mapping[str, Json], vectors: bool) -> tuple[Labels, list[Notice]]:
        return agreed_classes(sources, vectors)

    def unknown(self, raw: NDArray[Any]) -> NDArray[np.bool_]:
        known = {"", *class_numbers(self.labels.classes)}
        found, inverse = np.unique(raw.astype(str), return_inverse=True)
        return np.array([fold(name) not in known for name in found], bool)[inverse]

    def encode(self, raw: NDArray[Any], where: Where) -> NDArray[Any]:
        labels = self.labels
        numbers = {"": 0} | class_numbers(labels.classes)
        found, first, inverse = np.unique(raw.astype(str), True, True)
        for name, row in zip(found, first, strict=True):
            if fold(name) not in numbers:
                raise UserError(
                    f'{where(int(row))}: no source trains on the class "{name}", so it cannot be '
                    f"predicted. Mend or empty the label. Classes: {listing(labels.classes)}."
                    + "".join(f" {notice.message}" for notice in quantity_as_classes(labels))
                )
        return np.array([numbers[fold(name)] for name in found], dtype=np.int64)[inverse]

    @staticmethod
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy."""
        from torch.nn.functional import cross_entropy

        if outputs.ndim == 2:
            return cross_entropy(outputs, y)
        return cross_entropy(outputs.mT, y, reduction="none").mean(dim=1)

    def decoded(self, outputs: Tensor) -> Tensor:
        return outputs.double().softmax(dim=1)

    def columns(self, predicted: Floats) -> dict[str, list[Any]]:
        classes, rounded = self.labels.classes, predicted.round(6).T.tolist()
        return {"prediction": [classes[i] for i in self.named(predicted)]} | {
            f"p_{name}": column for name, column in zip(classes, rounded, strict=True)
        }

    def curve_score(self, outputs: Tensor, y: Tensor) -> float:
        return float((outputs.argmax(dim=1) == y).float().mean())

    @staticmethod
    def strata(raw: NDArray[Any]) -> Ints:
        return np.unique(raw, return_inverse=True)[1]

    def misfit(self, outputs: Tensor, y: Tensor, spread: float) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs / spread, y, reduction="sum")

    def misfits(self, outputs: Tensor, y: Tensor, spreads: list[float]) -> list[float]:
        """Many at once, with rows last, where a softmax is quickest."""
        leads = (outputs - outputs.gather(1, y[:, None])).T.contiguous()
        lots = leads.new_tensor(spreads).split(max(1, 2**18 // max(1, leads.numel())))
        found = ((leads / some[:, None, None]).logsumexp(dim=1).sum(dim=1) for some in lots)
        return [misfit for lot in found for misfit in lot.tolist()]

    def imagine(self, outputs: Tensor, spread: float, rng: np.random.Generator) -> NDArray[Any]:
        return np.asarray((outputs.numpy() / spread + rng.gumbel(size=outputs.shape)).argmax(1))

    def curvature(self, x: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        classes, width = outputs.shape[1], x.shape[1]
        hessian = x.new_zeros(classes, width, classes, width)
        for rows, p in zip(x.split(4096), outputs.softmax(dim=1).split(4096), strict=True):
            weighted = (p[:, :, None] * rows[:, None]).flatten(1)
            hessian -= (weighted.T @ weighted).view_as(hessian)
            own = (weighted.T @ rows).view(classes, width, width)
            hessian.diagonal(dim1=0, dim2=2).add_(own.permute(1, 2, 0))
        return hessian

    def to_usual(self, outputs: Tensor) -> Tensor:
        """By iterative proportional fitting."""
        wanted, offsets = outputs.new_tensor(self.labels.shares), super().to_usual(outputs)
        for _ in range(50):
            offsets += (wanted / (outputs + offsets).softmax(dim=1).mean(dim=0).clamp(1e-9)).log()
        return offsets - offsets.mean()
