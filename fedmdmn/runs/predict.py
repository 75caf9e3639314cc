"""A finished run's model, with its preprocessing: to apply to new rows, or to take away."""

import warnings
from collections.abc import Collection
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from fedmdmn import predictions
from fedmdmn.checks import Accepted
from fedmdmn.data.features import Dense, Features, Index
from fedmdmn.data.given.new import new_rows, numbered
from fedmdmn.data.given.objects import as_array
from fedmdmn.data.reader import Input, Rows
from fedmdmn.data.tables import raw_rows
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import UserError, listing, suggestion
from fedmdmn.models import raw
from fedmdmn.names import fold
from fedmdmn.runs.new_rows import REASON, checked, passed
from fedmdmn.runs.stored import Stored
from fedmdmn.tasks.task import task_of


class Trained:
    """What `fedmdmn.load` returns. Rows that name no site count as the run's one target's."""

    def __init__(self, run: Path) -> None:
        self._stored = stored = Stored.open(run)
        self._model, self._network, self._card = stored.model, stored.network, stored.card
        self._scenario, self._reader = stored.scenario, stored.reader
        self._inputs, self._task = self._card.inputs, task_of(self._card.labels)
        self.folder = run

    def __repr__(self) -> str:
        return f"fedmdmn.load({str(self.folder)!r})"

    @property
    def classes(self) -> list[str]:
        """In the order of the probabilities."""
        return list(self._card.labels.classes)

    @property
    def outputs(self) -> list[str]:
        """What `module` gives. Two are given as a pair."""
        timed = ["risk"] * bool(self._card.labels.horizon)
        return ["probabilities"] if self.classes else ["prediction", *timed]

    @property
    def columns(self) -> list[str]:
        """The columns, or channels, of an array of raw rows, in order."""
        return [column.name for column in self._columns]

    @property
    def categories(self) -> dict[str, dict[str, float]]:
        """For each column of categories, the number that `module` takes for each."""
        return {column.name: dict(column.codes) for column in self._columns if column.codes}

    def predict(
        self,
        rows: Any,
        site: str | None = None,
        *,
        encoding: str | None = None,
        accept: Collection[str] = (),
    ) -> pd.DataFrame:
        """Each row's site, id, prediction and probabilities. `rows` is a frame, array or path.

        `site` is for the rows that name none, and `encoding` for a file unlike the run's. `accept`
        lifts stops. A row that cannot be predicted is left blank, with its `reason`.
        """
        site = self._site(site)
        if isinstance(rows, str | Path):
            return self._predicted(self._from_file(Path(rows), encoding), site, accept)
        if (new := new_rows(self._reader, rows, self._inputs)) is None:
            return self._through_module(as_array("rows", rows), site)
        table = self._predicted(new, site, accept)
        return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table

    def numbers(self, rows: Any, *, encoding: str | None = None) -> NDArray[np.float64]:
        """A table's rows as `module` takes them: its `columns`, with `categories` as numbers."""
        if not isinstance(self._reader, TableReader):
            raise UserError(f"{self.folder}: this run is not of a table. Give module() the array.")
        if isinstance(rows, str | Path):
            new = self._from_file(Path(rows), encoding)
        else:
            new = new_rows(self._reader, rows, self._inputs) or []
        site = self._site(None)
        mended = (self._reader.mended(named or site, own, Accepted()) for named, own in new)
        parts = [raw_rows.numbers(own.readable(), self._inputs) for own in mended]
        return np.concatenate(parts)[np.argsort(_positions(new))]

    def module(self, site: str | None = None) -> nn.Module:
        """A new module, from raw numeric rows to probabilities or else predictions, at one site."""
        site = self._site(site)
        with one_thread():
            network = self._card.network()
            model = nn.Sequential(*network.stems(), deepcopy(self._model.at(site, network).module))
        for parameter in model.parameters():  # each is a view of one vector until now
            parameter.data, parameter.grad = parameter.data.clone(), None
        return raw.RawModel(
            self._preprocessing(site),
            model,
            self._task.given(self._model.shared).decoded,
            len(self.outputs),
        ).eval()

    def example(self) -> torch.Tensor:
        """Two made-up rows of the shape and type that `module` takes."""
        return raw.example(self._inputs, len(self._columns))

    def _site(self, asked: str | None) -> str | None:
        """As the run spells it, if the run knows it."""
        if asked is None:
            targets = self._scenario.targets  # a model file of format 1 does not name them
            return self._card.default_site or (targets[0] if len(targets) == 1 else None)
        return {fold(site): site for site in self._known}.get(fold(asked), str(asked))

    @cached_property
    def _known(self) -> list[str]:
        stored = self._inputs.preprocessing.get("sites", ())
        return list(dict.fromkeys([*stored, *self._card.sites, *self._scenario.targets]))

    def _explained(self, site: str | None) -> list[Input]:
        has_columns = self._inputs.modality in ("vector", "signal")
        return self._reader.explain(self._inputs, site) if has_columns else []

    @cached_property
    def _columns(self) -> list[raw.RawColumn]:
        order = self._inputs.preprocessing["needs"] if isinstance(self._reader, TableReader) else ()
        return raw.raw_columns(self._explained(self._known[0]), order)

    def _preprocessing(self, site: str | None) -> nn.Module:
        if getattr(self._reader.spec, "scaling", None) == "site" and self._columns:
            mend = suggestion(site, self._known, "Sites") if site else f"{listing(self._known)}."
            if site not in self._known:
                raise UserError(f"site: the run scales each site by itself, so name one. {mend}")
        return raw.preprocessing(self._inputs, self._explained(site), self._columns)

    def _from_file(self, path: Path, encoding: str | None) -> list[tuple[str | None, Rows]]:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
        found = self._stored.reading(encoding).reader.read_new(path, self._inputs)
        new = [(site, rows) for site, rows in found if len(rows)]
        if not new:
            raise UserError(f"{path}: there are no rows to predict.")
        return new

    def _through_module(self, x: NDArray[Any], site: str | None) -> pd.DataFrame:
        """For a reader of pictures, recordings or counts, which takes no array of its own."""
        rows, shape = numbered(x), tuple(self.example().shape[1:])
        if x.shape[1:] != shape or x.dtype.kind not in "biuf" or not len(x):
            raise UserError(
                f"rows: this is {x.dtype} of shape {x.shape}. Give numbers, in rows of shape "
                f"{shape}, or the path of files like those of the run."
            )
        if self._inputs.modality == "image" and x.dtype != np.uint8:
            raise UserError(f"rows: this is {x.dtype}. Give pictures as uint8, from 0 to 255.")
        with one_thread():
            features = Dense(self._preprocessing(site)(torch.tensor(x)).numpy())
            predicted = self._outcomes(site, features, np.arange(len(rows)))
        lines = predictions.lines("", rows.ids, predicted, self._task)
        return pd.DataFrame(list(lines), columns=predictions.header(self._task))

    def _outcomes(
        self, site: str | None, features: Features, index: Index
    ) -> predictions.Predicted:
        features = self._network.through_stem(features)
        return predictions.Predicted.by(
            self._model.at(site, self._network), self._task, features, index
        )

    def _predicted(
        self, new: list[tuple[str | None, Rows]], site: str | None, accept: Collection[str]
    ) -> pd.DataFrame:
        """Rows that name no site are preprocessed as `site`'s."""
        accepted, placed = Accepted(accept), [(named or site, rows) for named, rows in new]
        parts, told = checked(self._reader, placed, self._inputs, accepted)
        for notice in passed(told, accepted):
            warnings.warn(notice.message, stacklevel=4)
        lines, reasons = list[list[Any]](), any(part.faults for part in parts)
        with one_thread():
            for (named, _), part in zip(new, parts, strict=True):
                features = self._reader.transform(named or site, part.rows, self._inputs)
                predicted = self._outcomes(named or site or self._site(None), features, part.good)
                lines += part.lines(named or "", predicted, self._task, reasons)
        in_order = [lines[i] for i in np.argsort(_positions(new))]
        return pd.DataFrame(in_order, columns=predictions.header(self._task) + [REASON] * reasons)


def _positions(new: list[tuple[str | None, Rows]]) -> list[int]:
    """Each row's place among all the new rows."""
    positions: list[int] = []
    for _, rows in new:
        in_turn = range(len(positions), len(positions) + len(rows))
        positions += in_turn if rows.position is None else rows.position.tolist()
    return positions


def predict_rows(
    run: Path, data: Any, encoding: str | None, accept: Collection[str] = ()
) -> pd.DataFrame:
    """As `Trained.predict`, but a file that names no site is scaled as a new site's."""
    model = Trained(run)
    if isinstance(data, str | Path):
        return model._predicted(model._from_file(Path(data), encoding), None, accept)
    return model.predict(data, accept=accept)
