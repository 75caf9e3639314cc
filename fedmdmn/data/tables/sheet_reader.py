"""What the readers of tables share: which rows are each site's, and their labels and ids."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedmdmn.data import given
from fedmdmn.data.given import Frame
from fedmdmn.data.reader import MAX_SITES, Inputs, Reader, Rows
from fedmdmn.data.tables.files import read_sheet, tables_in
from fedmdmn.data.tables.header import Wanted
from fedmdmn.data.tables.labels import read_labels, spelt_alike
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.sheet import Sheet, strings
from fedmdmn.data.tables.spec import TabularSpec
from fedmdmn.data.tables.spellings import matched
from fedmdmn.data.tables.words import empty_codes, words
from fedmdmn.errors import UserError, listing, suggestion
from fedmdmn.names import fold
from fedmdmn.values import Ints

Source = Path | Frame


@dataclass(frozen=True)
class Split:
    """A file's rows by site: `order[part]` are the rows of the site that `parts` gives `part`."""

    order: NDArray[np.int64]
    parts: dict[str | None, slice]


class TabularReader(Reader[Any]):
    """A reader whose rows come from sheets. It parses a file once, for all the sites in it."""

    spec: Any

    def __init__(self, spec: Any, layout: TabularSpec | None = None) -> None:
        """A named data set has a `spec` of its own, and says here how its table is laid out."""
        super().__init__(spec)
        self.layout: Any = layout or spec
        self._parsed: dict[str | None, Rows] = {}

    @abstractmethod
    def _inputs(
        self, sheet: Sheet, parser: Parser, split: Split, inputs: Inputs | None
    ) -> tuple[list[Any], NDArray[Any] | None]:
        """Each part's `Rows.x` and, if a column names the rows, the ids in the file's order.

        `inputs` is given for rows to predict.
        """

    @property
    def _given(self) -> bool:
        return self.layout is self.spec and self.layout.path is None

    def _path(self) -> Path:
        return Path(self.layout.path)

    def _files(self) -> Mapping[str, Source] | None:
        """A file a site, or None if one file holds them all."""
        if self._given:
            return {site: rows for site, rows in given.required(Frame).items() if site} or None
        path = self._path()
        if not path.is_dir():
            return {self.alone: path} if self.alone and not self.layout.site else None
        if self.layout.site:
            raise UserError(
                f"data.site: {path} is a folder, whose files' names are the sites. Remove "
                "data.site, or set data.path to one file."
            )
        return tables_in(path)

    def _wanted(self, only: Collection[str] | None) -> Wanted:
        """What to look for in a file: `only` these columns or, if None, all that training needs."""
        return Wanted([*self.layout.named(), *(only or ())], only)

    def _open(self, path: Source, only: Collection[str] | None = None, new: bool = False) -> Sheet:
        layout = self.layout
        if isinstance(path, Frame):
            from fedmdmn.data.tables.frames import read_given  # which imports pandas

            return read_given(path, self._wanted(only), layout.label or "")
        wanted = self._wanted(only)
        return read_sheet(path, wanted, encoding=layout.encoding, tab=layout.sheet, new=new)

    def _whole(self, only: Collection[str] | None = None) -> Sheet:
        """The one file that holds every site."""
        return self._open(given.required(Frame)[None] if self._given else self._path(), only=only)

    def site_names(self) -> list[str]:
        if self.layout.label is None:
            raise UserError("data.label: this key is required; name the column to predict.")
        if (files := self._files()) is not None:
            return list(files)
        if self._parsed:
            return [str(site) for site in self._parsed]
        sheet = self._whole(only=[self.layout.site or ""])
        return [str(site) for site in self._split(sheet).parts]

    def read(self, site: str) -> Rows:
        if site not in self._parsed:
            files = self._files()
            if files is None and not self._parsed:
                sheet = self._whole()
                self._parsed = self._rows(sheet, self._split(sheet), None)
            elif files is not None and site in files:
                sheet = self._open(files[site])
                return self._rows(sheet, _unsplit(sheet, site), None)[site]
        if site not in self._parsed:
            raise UserError(
                f'no site named "{site}". {suggestion(site, self.site_names(), "Sites")}'
            )
        return self._parsed[site]

    def read_new(self, path: Source, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        known = {fold(site): site for site in inputs.preprocessing["sites"]}
        naming = [*self.layout.named("site", "id"), inputs.preprocessing.get("id") or ""]
        naming += self.layout.named() if self.reads_new_labels else []
        found: list[tuple[str | None, Rows]] = []
        folder = isinstance(path, Path) and path.is_dir()
        for stem, file in _named(path).items():
            sheet = self._open(file, [*inputs.preprocessing["needs"], *filter(None, naming)], True)
            if fold(self.layout.site or "") in sheet.names:
                split = self._split(sheet, new=True)
            else:
                split = _unsplit(sheet, stem if folder or fold(stem) in known else None)
            before = sum(len(rows) for _, rows in found)
            same = matched([fold(site) for site in split.parts if site], {}, known, {})
            for site, rows in self._rows(sheet, split, inputs).items():
                placed = replace(rows, position=before + split.order[split.parts[site]])
                found.append((site and known.get(same.get(fold(site), ""), site), placed))
        return found

    def _split(self, sheet: Sheet, new: bool = False) -> Split:
        file = sheet.places.file
        if self.layout.site is None:
            raise UserError(
                f"data.site: name the column of {file} that holds each row's site. "
                f"Columns: {listing(sheet.names.values(), 24)}."
            )
        key = sheet.require(self.layout.site, "site")
        if not new:
            sheet.require(self.layout.label, "label")
        codes, sites = words(sheet.cells[key], missing=frozenset({""}))
        if len(sites) > MAX_SITES:
            raise UserError(
                f'{file}: column "{sheet.names[key]}" names {len(sites):,} sites; the limit is '
                f"{MAX_SITES:,}. Is it the right column for data.site?"
            )
        if not new and (codes < 0).any():
            raise UserError(
                f'{sheet.places(int(codes.argmin()))}: column "{sheet.names[key]}" is empty. '
                "Give every row its site, and remove notes and totals."
            )
        order = np.argsort(codes, kind="stable")
        edges = np.searchsorted(codes[order], np.arange(len(sites) + 1)).tolist()
        parts: dict[str | None, slice] = {None: slice(0, edges[0])} if edges[0] else {}
        for code in sorted(range(len(sites)), key=lambda code: fold(sites[code])):
            parts[sites[code]] = slice(edges[code], edges[code + 1])
        return Split(order, parts)

    def _rows(self, sheet: Sheet, split: Split, inputs: Inputs | None) -> dict[str | None, Rows]:
        for key in sheet.cells:
            if codes := self.layout.codes(key):
                empty_codes(sheet, key, codes)
        parser = Parser(sheet, self.layout.decimal)
        given = self.reads_new_labels and fold(self.layout.label or "") in sheet.names
        labels = self._labels(sheet, parser) if given or not inputs else None
        grouped = given and fold(self.layout.group or "") in sheet.names
        groups = self._groups(sheet) if grouped or not inputs else None
        named = None
        if self.layout.id and (inputs is None or fold(self.layout.id) in sheet.names):
            named = np.asarray(strings(sheet.cells[sheet.require(self.layout.id, "id")]))
        xs, guessed = self._inputs(sheet, parser, split, inputs)
        ids = next(ids for ids in (named, guessed, sheet.places.rows) if ids is not None)
        classes = labels is not None and labels.dtype.kind != "f"
        book = sheet.books.get(fold(self.layout.label), {}) if classes else {}
        rows = {}
        for x, (site, part) in zip(xs, split.parts.items(), strict=True):
            own = split.order[part]
            rows[site] = Rows(
                x,
                ids[own],
                None if labels is None else spelt_alike(labels[own]),
                sheet.places[own],
                group=None if groups is None else groups[own],
                label_fault=parser.fault(own),
                label_codes=book,
                faults={
                    int(i): sheet.faults[own[i]]
                    for i in np.flatnonzero(np.isin(own, list(sheet.faults)))
                },
            )
        sheet.cells.clear()
        pa.default_memory_pool().release_unused()
        return rows

    def _labels(self, sheet: Sheet, parser: Parser) -> NDArray[Any] | None:
        return read_labels(sheet, parser, self.layout)

    def _groups(self, sheet: Sheet) -> Ints | None:
        """A row whose group is empty is a group of its own."""
        if not self.layout.group:
            return None
        codes, names = words(sheet.cells[sheet.require(self.layout.group, "group")])
        return np.where(codes < 0, len(names) + np.arange(len(codes)), codes)


def _named(path: Source) -> Mapping[str, Source]:
    if isinstance(path, Frame):
        return {"": path}
    return tables_in(path) if path.is_dir() else {path.stem: path}


def _unsplit(sheet: Sheet, site: str | None) -> Split:
    return Split(np.arange(len(sheet.places.rows)), {site: slice(None)})
