"""At a source: coarse figures of how its columns go with its classes, to tell swapped labels."""

import numpy as np
from pydantic import BaseModel

from fedmdmn.data.label_sample import LabelSample, standard
from fedmdmn.data.tables.columns import Column
from fedmdmn.values import Floats, Ints

_MOST_CATEGORIES = 8


class Trends(BaseModel):
    """How a source's classes differ in each column and each common category."""

    rows: dict[str, int] = {}
    """The patients of each class that is large enough to describe."""
    scores: dict[str, list[int]] = {}
    """By column, each class's mean rank in whole standard errors from the site's."""
    overlap: float = 1
    """How many times over the columns tell the same thing."""


def trends_of(labels: LabelSample, columns: dict[str, Column]) -> Trends:
    if len(labels.rows) < 2:
        return Trends()
    sizes = labels.members.sum(axis=1)
    scores, together, apart = {}, np.zeros(labels.members.shape), 0.0
    for key, column in columns.items():
        for name, values in _views(key, column[labels.index], labels.least).items():
            x = standard(values)
            z = labels.members @ x / np.sqrt(sizes)
            together, apart = together + z[:, None] * x, apart + float(z @ z)
            if (whole := z.round().astype(int)).any():
                scores[name] = whole.tolist()
    overlap = float(together.var(axis=1).sum()) / (apart or 1)
    return Trends(rows=labels.rows, scores=scores, overlap=round(max(1.0, overlap), 1))


def _views(key: str, column: Column, least: int) -> dict[str, Floats]:
    """A number's ranks, or whether each row has each category that many have and lack."""
    many = 2 * max(least, 5)
    if column.identifier or column.present().sum() < many:
        return {}
    present = column.present()
    counts: Ints = np.unique(column.values[present], return_counts=True)[1]
    if counts.sum() - counts.max() < many:
        return {}
    if column.kind != "category":
        return {key: _ranks(column.values)}
    counts = np.bincount(column.values[present])
    return {
        f"{key}\n{column.words[i].casefold()}": np.where(present, column.values == i, np.nan)
        for i in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        if counts[i] >= many
    }


def _ranks(values: Floats) -> Floats:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (counts.cumsum() - counts / 2)[place])
