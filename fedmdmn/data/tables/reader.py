"""Tables of numbers, dates and categories, prepared from site-level sums."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedmdmn.checks import Accepted
from fedmdmn.data.features import Dense, Index, Sparse
from fedmdmn.data.reader import DataSpec, Input, Inputs, Review, Rows, Summary
from fedmdmn.data.tables import new_rows, planning, plans, public
from fedmdmn.data.tables.columns import Column, Kind, Style
from fedmdmn.data.tables.convert import converted, factors_of
from fedmdmn.data.tables.files import unread_in
from fedmdmn.data.tables.header import UNNAMED, Wanted
from fedmdmn.data.tables.identifiers import (
    follows_patients,
    identifies,
    named_as_id,
    named_as_identifier,
    names_rows,
    repeats,
)
from fedmdmn.data.tables.labels import event_by_label, label_notices
from fedmdmn.data.tables.lone_values import without_lone_faults
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.sheet import Sheet, strings
from fedmdmn.data.tables.sheet_reader import Split, TabularReader
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.data.tables.sums import TableSums, table_sums
from fedmdmn.data.tables.table import Table
from fedmdmn.data.tables.words import MISSING
from fedmdmn.errors import NothingToLearn, Notice, UserError, listing, suggestion
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Mask
from fedmdmn.tasks.task import Labels


class TableReader(TabularReader):
    """`Rows.x` is a `Table`."""

    Spec: ClassVar[type[DataSpec]] = TableSpec
    layout: TableSpec

    def _wanted(self, only: Collection[str] | None) -> Wanted:
        layout, roles = self.layout, self.layout.named()
        expected = [*roles, *layout.columns, *(only or ())]
        if only:
            return Wanted(expected, only, also=named_as_id)
        if only is None and layout.columns:
            only = expected
        return Wanted(expected, only, skip=set(map(fold, layout.drop)) - set(map(fold, roles)))

    def _inputs(
        self, sheet: Sheet, parser: Parser, split: Split, inputs: Inputs | None
    ) -> tuple[list[Any], NDArray[Any] | None]:
        if inputs is None:
            return self._discovered(sheet, parser, split)
        site = fold(next(iter(split.parts))) if len(split.parts) == 1 else ""
        columns = {
            key: self._planned(sheet, parser, key, plan, site)[split.order]
            for key, plan in plans.plans_of(inputs).items()
        }
        spare = sheet.cells.keys() - columns.keys() - {fold(self.layout.site or "")}
        ids_by_name = (key for key in sheet.cells if key in spare and named_as_id(sheet.names[key]))
        keys = [inputs.preprocessing["id"], *ids_by_name]
        named = next((sheet.cells[key] for key in keys if key in sheet.cells), None)
        whole = Table(sheet.places.file, columns, {}, None)
        ids = None if named is None else np.asarray(strings(named))
        return [whole[part] for part in split.parts.values()], ids

    def _planned(
        self, sheet: Sheet, parser: Parser, key: str, plan: plans.ColumnPlan, site: str
    ) -> Column:
        """A column of new rows, read as the run read it."""
        if key not in sheet.names:
            mend = suggestion(plan.name, sheet.names.values(), "Columns")
            raise UserError(
                f'{sheet.places.file}: no column named "{plan.name}", which the run was trained '
                f"on. Add it, even if empty. {mend}"
            )
        if plan.categories:
            return parser.categories(key, MISSING.difference(plan.categories))
        style = plan.styles.get(site, plan.style)
        if key in factors_of(site, self.layout):  # its unit is not the run's until then
            style = style.model_copy(update={"unit": None})
        return self._column(parser, key, plan.kind, style)

    def _discovered(
        self, sheet: Sheet, parser: Parser, split: Split
    ) -> tuple[list[Table], NDArray[Any] | None]:
        """Every column that has no role, as what its cells show it to be."""
        layout, parts = self.layout, list(split.parts.values())
        roles, listed = set(map(fold, layout.named())), set(map(fold, layout.categories))
        known = layout.public
        vouched = listed | set(map(fold, layout.columns)) | known.keys()
        columns, ids, id_key = {}, None, None
        refused: dict[str, UserError] = {}
        naming: dict[str, Column] = {}
        for key in [key for key in sheet.cells if key not in roles]:
            named = key not in vouched and named_as_identifier(sheet.names[key])
            kind: Kind | None = "category" if named or key in listed else None
            kind = public.kind_of(known[key]) if key in known else kind
            try:
                column, cells = self._column(parser, key, kind)[split.order], sheet.cells.pop(key)
            except UserError as error:
                refused[sheet.names[key]] = error
                continue
            if key != UNNAMED or column.present().any():
                columns[key] = column
            if named or (key not in vouched and identifies(column, parts)):
                if id_key is None and not layout.id and names_rows(column, parts):
                    ids, id_key = np.asarray(strings(cells)), key
                naming[key] = column
            if len(cells) > 100_000:
                pa.default_memory_pool().release_unused()
        if refused:
            first, *others = refused
            more = f" These columns have such cells too: {listing(others, 24)}." * bool(others)
            raise UserError(f"{refused[first]}{more}")
        group = parser.column(fold(layout.group), "category")[split.order] if layout.group else None
        inputs = {key: column for key, column in columns.items() if key not in naming}
        for key, column in inputs.items():
            if key not in vouched and follows_patients(column, parts, inputs.values(), group):
                naming[key] = column
        for key in naming.keys() & columns.keys():
            flags = columns[key].present().astype(np.int8) - 1
            columns[key] = Column(columns[key].name, "category", flags, identifier=True)
        aside = {key: name for key, name in sheet.names.items() if key not in columns}
        named_event = bool(event_by_label(sheet.books.get(fold(layout.label), {})))
        whole = Table(sheet.places.file, columns, aside, id_key, named_event=named_event)
        identifiers = [*naming.values()]
        if group is not None:
            shared = _at_other_sites(group, parts)
            return [replace(whole[p], shared=n) for p, n in zip(parts, shared, strict=True)], ids
        if layout.id:
            identifiers.insert(0, parser.column(fold(layout.id), "category")[split.order])
        return [_with_owners(whole[p], [c[p] for c in identifiers]) for p in parts], ids

    def _column(
        self, parser: Parser, key: str, kind: Kind | None, run: Style | None = None
    ) -> Column:
        """Where a named data set mends a column."""
        return parser.column(key, kind, run)

    def scale_column(
        self, rows: Rows, column: str | None, factor: float, mask: NDArray[np.bool_]
    ) -> Rows:
        """The rows with a column of numbers (the first, if None) multiplied where `mask` is set."""
        table: Table = rows.x
        numbers = {key: c for key, c in table.columns.items() if c.kind == "number"}
        key = next(iter(numbers), None) if column is None else fold(column)
        if key is None:
            raise UserError(f"{table.file}: there is no column of numbers to scale.")
        if key not in numbers:
            mend = suggestion(key, [c.name for c in numbers.values()], "Columns of numbers")
            raise UserError(f'{table.file}: no column of numbers named "{column}". {mend}')
        scaled = replace(numbers[key], values=numbers[key].values * np.where(mask, factor, 1))
        return replace(rows, x=replace(table, columns=table.columns | {key: scaled}))

    @cached_property
    def _unread(self) -> list[str]:
        own_folder = self.layout is self.spec and not self._given and self._path().is_dir()
        return unread_in(self._path(), list(self._files() or ())) if own_folder else []

    @property
    def label_name(self) -> str:
        return self.layout.time or self.layout.label

    def timed(self, labels: Labels) -> Labels:
        layout = self.layout
        if layout.horizon and layout.competing and not labels.competing:
            raise NothingToLearn(
                f'data.competing: no source has enough rows in which "{layout.label}" is '
                f"{listing(layout.competing)}. Correct the key, or remove it."
            )
        return labels.model_copy(update={"horizon": layout.horizon})

    def mended(self, site: str | None, rows: Rows, accepted: Accepted) -> Rows:
        """A code for no label is told before any conversion hides it."""
        declared = self.as_declared(site, super().mended(site, rows, accepted), accepted)
        return without_lone_faults(site, declared, accepted)

    def as_declared(self, site: str | None, rows: Rows, accepted: Accepted) -> Rows:
        """With the scenario's conversions and codebook, and each row's patient."""
        rows = public.held_to(self.layout, site, converted(site, rows, self.layout))
        table: Table = rows.x
        if table.repeated and accepted.has("repeated-id", table.repeated):
            return replace(rows, x=replace(table, repeated=None))
        return rows if table.owners is None else replace(rows, group=table.owners)

    def blanked(self, rows: Rows, among: Mask) -> Rows:
        return replace(rows, x=rows.x.blanked(rows.patients, among), summed=among)

    def complete(self, rows: Rows, among: Index) -> Index:
        return np.asarray(rows.x.complete(rows.patients, among))

    def summarise(self, site: str, rows: Rows) -> Summary:
        sums = table_sums(rows, set(map(fold, self.layout.categories)), self._unread)
        missing = {c.name: n for c in sums.columns.values() if (n := len(rows) - c.present)}
        notices = label_notices(site, rows)
        return Summary(sums.model_dump(mode="json", exclude_defaults=True), missing, notices)

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        sites = {site: TableSums.model_validate(s.sums) for site, s in summaries.items()}
        inputs, notices = planning.agree(sites, sources, self.layout, self.accepted, self.left_out)
        return public.applied(self.layout, inputs), notices

    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Dense | Sparse:
        if lacking := sorted(inputs.preprocessing["columns"].keys() - rows.x.columns.keys()):
            raise UserError(
                f'{rows.x.file}: no column named "{lacking[0]}", which the sources have. Add it, '
                "even if empty, or list it under data.drop."
            )
        return plans.encode(site, rows, inputs)

    def scaled_for(self, site: str, rows: Rows, inputs: Inputs) -> Inputs:
        return plans.scaled_for(site, table_sums(rows, set(), []), inputs)

    def explain(self, inputs: Inputs, site: str | None) -> list[Input]:
        return plans.explain(inputs, site)

    def review(self, site: str | None, rows: Rows, inputs: Inputs, accepted: Accepted) -> Review:
        review, own_scales = new_rows.review(site, rows, inputs, accepted), plans.plans_of(inputs)
        if site in inputs.preprocessing["sites"] or not any(p.sites for p in own_scales.values()):
            return review
        message = (
            f"The run scales each site by itself, and has no scaling for "
            f"{site or 'rows with no site'}. The shared one is used. `fedmdmn adapt` fits the run "
            "to a new site."
        )
        return replace(review, notices=[Notice(site, "no-scaling", message), *review.notices])


def _with_owners(table: Table, identifiers: Sequence[Column]) -> Table:
    """Name the first identifier that has several rows. A row with none is a patient of its own."""
    if (column := next(filter(repeats, identifiers), None)) is None:
        return table
    codes = np.unique(column.values, return_inverse=True)[1]
    owners = np.where(column.present(), codes, len(codes) + np.arange(len(codes)))
    return replace(table, repeated=column.name, owners=owners)


def _at_other_sites(group: Column, parts: Sequence[slice]) -> list[int]:
    """For each site, how many of its groups another site has too."""
    own = [np.setdiff1d(group.values[part], [-1]) for part in parts]
    sites = np.bincount(np.concatenate(own))
    return [int((sites[codes] > 1).sum()) for codes in own]
