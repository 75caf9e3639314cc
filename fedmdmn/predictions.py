"""From a network's outputs to predictions in the user's own terms."""

import codecs
import csv
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fedmdmn.data.features import Features, Index
from fedmdmn.data.reader import Rows
from fedmdmn.files import as_text, replacing
from fedmdmn.models.predictor import Predictor
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Predicted:
    """What is written of some rows."""

    values: Floats
    novelty: Floats | None = None
    """Where there are classes, how unlike all of them each row is."""

    @classmethod
    def by(cls, predictor: Predictor, task: Task, features: Features, index: Index) -> Self:
        if not len(index):
            return cls(np.zeros(0))
        return cls.of(predictor.outputs(features, index), predictor, task, features, index)

    @classmethod
    def of(
        cls,
        outputs: torch.Tensor,
        predictor: Predictor,
        task: Task,
        features: Features,
        index: Index,
    ) -> Self:
        """The same, where the rows' outputs are at hand."""
        if not task.labels.classes:
            return cls(task.given(predictor.tensors()).decode(outputs))
        novelty = predictor.novelty(features, index, outputs)
        return cls(task.decode(outputs), novelty.double().numpy().round(6))


def header(task: Task) -> list[str]:
    columns = task.columns(task.decode(torch.zeros(0, task.labels.outputs)))
    return ["site", "id", *columns, *["novelty"] * bool(task.labels.classes)]


def lines(site: str, ids: NDArray[Any], predicted: Predicted, task: Task) -> Iterator[list[Any]]:
    """One list a row, under `header`."""
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        columns = [*task.columns(predicted.values[some]).values()]
        columns += [] if predicted.novelty is None else [predicted.novelty[some].tolist()]
        yield from ([site, *row] for row in zip(ids[some].tolist(), *columns, strict=True))


@dataclass(frozen=True)
class Checked:
    """One site's rows to predict."""

    rows: Rows
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why each row that cannot be predicted cannot."""

    @property
    def good(self) -> Index:
        return np.delete(np.arange(len(self.rows)), list(self.faults))

    def lines(
        self, site: str, predicted: Predicted, task: Task, reasons: bool = False
    ) -> Iterator[list[Any]]:
        """A line for each row, from what was `predicted` for the good ones. The rest are blank."""
        good = lines(site, self.rows.ids[self.good], predicted, task)
        blank = [None] * (len(header(task)) - 2)
        for row, name in enumerate(self.rows.ids.tolist()):
            line = [site, name, *blank] if row in self.faults else next(good)
            yield [*line, self.faults.get(row, "")] if reasons else line


def _cells(rows: Iterable[list[Any]]) -> Iterator[list[Any]]:
    """No spreadsheet will run one of these as a formula."""
    return ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def write_rows(file: BinaryIO, rows: Iterable[list[Any]]) -> None:
    csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n").writerows(_cells(rows))


def write_csv(path: Path | None, rows: Iterable[list[Any]]) -> None:
    """Write a whole file or none of it; with no path, to standard output."""
    if path is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows(_cells(rows))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        write_rows(file, rows)
