"""Text as hashed or ready-made word counts, kept sparse, or as a pretrained model's tokens."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedmdmn.confinement import model_place
from fedmdmn.data.features import Dense, Features, Index, Sparse
from fedmdmn.data.hub import INSTALL
from fedmdmn.data.reader import MAX_FEATURES, DataSpec, Inputs, Rows, Summary
from fedmdmn.data.tables.files import site_files
from fedmdmn.data.tables.header import Wanted
from fedmdmn.data.tables.labels import label_notices
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.sheet import Sheet, strings
from fedmdmn.data.tables.sheet_reader import Source, Split, TabularReader
from fedmdmn.data.tables.spec import TabularSpec
from fedmdmn.data.text.svmlight import SVMLIGHT, read_svmlight
from fedmdmn.data.text.words import common_counts, common_hashed, common_texts, hashed
from fedmdmn.errors import Notice, UserError
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Mask
from fedmdmn.scenario import Name
from fedmdmn.values import Json

ROW_NORM = 4.0
"""The length of every row of weighted counts."""


class TextSpec(TabularSpec):
    """`data: {kind: text}`: a table's `text` column, or a folder of `<site>.svmlight`."""

    text: Name | None = None
    features: int = Field(default=16_384, ge=16, le=MAX_FEATURES)
    max_tokens: int = Field(default=128, ge=8, le=8192)


class TextReader(TabularReader):
    """`Rows.x` is a list of texts or a matrix of counts."""

    Spec: ClassVar[type[DataSpec]] = TextSpec

    def _counts_files(self) -> dict[str, Path]:
        if self.alone and self._path().name.lower().endswith(SVMLIGHT):
            return {self.alone: self._path()}
        return {} if self._given else _svmlight_in(self._path())

    def site_names(self) -> list[str]:
        if files := self._counts_files():
            return list(files)
        if self.layout.text is None:
            raise UserError(
                "data.text: name the column that holds the text, or set data.path to a folder "
                "of <site>.svmlight files."
            )
        return super().site_names()

    def read(self, site: str) -> Rows:
        files = self._counts_files()
        return read_svmlight(files[site], self.spec.task) if files else super().read(site)

    def read_new(self, path: Source, inputs: Inputs) -> list[tuple[str | None, Rows]]:
        if inputs.preprocessing["needs"] or not isinstance(path, Path):
            return super().read_new(path, inputs)
        known = {fold(site): site for site in inputs.preprocessing["sites"]}
        files = _svmlight_in(path) or {path.name.partition(".")[0]: path}
        found = {site: read_svmlight(file, self.spec.task) for site, file in files.items()}
        return [
            (
                known.get(fold(site), site if path.is_dir() else None),
                rows if self.reads_new_labels else replace(rows, labels=None),
            )
            for site, rows in found.items()
        ]

    def _wanted(self, only: Collection[str] | None) -> Wanted:
        needed = [*self.layout.named(), self.layout.text]
        return Wanted(needed, only or needed)

    def _open(self, path: Source, only: Collection[str] | None = None, new: bool = False) -> Sheet:
        text, layout = self.layout.text, self.layout
        if layout.label and fold(text) == fold(layout.label):
            raise UserError(f'data: "{text}" is both the label and the text. Change one.')
        sheet = super()._open(path, only, new)
        sheet.require(text, "text")
        return sheet

    def _inputs(
        self, sheet: Sheet, parser: Parser, split: Split, inputs: Inputs | None
    ) -> tuple[list[Any], NDArray[Any] | None]:
        texts = np.asarray(strings(sheet.cells[fold(self.layout.text)]))
        return [texts[split.order[part]].tolist() for part in split.parts.values()], None

    def select(self, rows: Rows, index: Index) -> Rows | None:
        if not isinstance(rows.x, list):
            return super().select(rows, index)
        chosen = super().select(replace(rows, x=np.array(rows.x, dtype=object)), index)
        return None if chosen is None else replace(chosen, x=chosen.x.tolist())

    def blanked(self, rows: Rows, among: Mask) -> Rows:
        if not isinstance(rows.x, list):
            return replace(rows, x=common_counts(rows.x, rows.patients, among))
        if not any(rows.x):  # which `summarise` refuses
            return rows
        if self.pretrained is not None:
            return replace(rows, x=common_texts(rows.x, rows.patients, among))
        return replace(rows, x=common_hashed(rows.x, self.layout.features, rows.patients, among))

    def summarise(self, site: str, rows: Rows) -> Summary:
        is_text = self.layout.text is not None and not self._counts_files()
        sums: Json = {"rows": len(rows), "text": is_text}
        listed = isinstance(rows.x, list)
        if listed and not any(rows.x):
            raise UserError(
                f'{rows.where(0)}: column "{self.layout.text}" is empty here and in every other '
                f"row of {site}. Fill it in, or exclude the site."
            )
        bare = np.array([not text for text in rows.x]) if listed else rows.x.getnnz(axis=1) == 0
        empty = rows.patients.safe_count(bare) * is_text
        if self.pretrained is None:
            counts = _counts(rows.x, self.layout.features)
            sums["documents"] = np.bincount(counts.indices, minlength=counts.shape[1]).tolist()
        elif not is_text:
            raise UserError(
                "model.pretrained: a pretrained model reads text, and these sites hold counts. "
                "Remove the key, or use a table with a text column."
            )
        notices = label_notices(site, rows)
        return Summary(sums, {self.layout.text: empty} if empty else {}, notices)

    def agree(
        self, summaries: Mapping[str, Summary], sources: Sequence[str]
    ) -> tuple[Inputs, list[Notice]]:
        sums = [summary.sums for summary in summaries.values()]
        plan: Json = {
            "sites": list(summaries),
            "needs": [self.layout.text] if sums[0]["text"] else [],
        }
        if self.pretrained is not None:
            length = min(self.layout.max_tokens, _tokenizer(self.pretrained).model_max_length)
            plan["tokenizer"] = self.pretrained
            return Inputs(modality="tokens", shape=(length,), preprocessing=plan), []
        documents = np.zeros(max(len(site["documents"]) for site in sums))
        for site in sums:
            documents[: len(site["documents"])] += site["documents"]
        idf = 1 + np.log((1 + sum(site["rows"] for site in sums)) / (1 + documents))
        plan["idf"] = np.where(documents > 0, idf, 0).round(4).tolist()
        return Inputs(modality="counts", shape=(len(idf),), preprocessing=plan), []

    def transform(self, site: str | None, rows: Rows, inputs: Inputs) -> Features:
        (width,) = inputs.shape
        if inputs.modality == "tokens":
            tokenizer = _tokenizer(inputs.preprocessing["tokenizer"])
            ids = np.empty((len(rows), width), np.int64)
            for at in range(0, len(rows), 1024):
                ids[at : at + 1024] = tokenizer(
                    rows.x[at : at + 1024], padding="max_length", truncation=True, max_length=width
                )["input_ids"]
            return Dense(ids)
        x = _counts(rows.x, width).astype(np.float32, copy=True)
        x.resize(len(rows), width)
        x.data = np.sign(x.data) * np.log1p(np.abs(x.data))
        x.data *= np.asarray(inputs.preprocessing["idf"], np.float32)[x.indices]
        norms = np.sqrt(np.asarray(x.power(2).sum(axis=1))).ravel()
        x.data *= np.repeat(ROW_NORM / np.maximum(norms, 1e-12), np.diff(x.indptr))
        return Sparse(x)


def _counts(x: Any, features: int) -> Any:
    return hashed(x, features) if isinstance(x, list) else x


@cache
def _tokenizer(name: str) -> Any:
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise UserError(INSTALL) from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(model_place(name), trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f'model.pretrained: no tokenizer for "{name}". {cause}') from None
    if tokenizer.pad_token_id is None:
        raise UserError(f'model.pretrained: "{name}" has no padding token. Use a BERT-like model.')
    return tokenizer


def _svmlight_in(path: Path) -> dict[str, Path]:
    return site_files(path, SVMLIGHT) if path.is_dir() else {}
