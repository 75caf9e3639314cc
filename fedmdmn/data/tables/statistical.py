"""Stata, SPSS and SAS files, with value labels and dates. A declared missing code has no value."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from fedmdmn.data.tables import dates
from fedmdmn.data.tables.frames import sheet_of_frame
from fedmdmn.data.tables.header import Wanted, column_names
from fedmdmn.data.tables.sheet import Cells, Sheet, strings
from fedmdmn.data.tables.spellings import numeral
from fedmdmn.data.tables.words import MISSING
from fedmdmn.errors import UserError
from fedmdmn.names import fold

_READERS: dict[str, tuple[str, Any]] = {
    ".dta": ("stata", pyreadstat.read_dta),
    ".sav": ("spss", pyreadstat.read_sav),
    ".zsav": ("spss", pyreadstat.read_sav),
    ".sas7bdat": ("sas", pyreadstat.read_sas7bdat),
    ".xpt": ("sas", pyreadstat.read_xport),
}


def read_statistical(path: Path, wanted: Wanted, encoding: str) -> Sheet:
    """The file says how its text is encoded, unless `encoding` is another than UTF-8."""
    (program, read), told = _READERS[path.suffix.lower()], None if encoding == "utf-8" else encoding
    try:
        header = read(path, metadataonly=True, encoding=told)[1].column_names
        names = column_names(path.name, header, wanted).values()
        chosen = [name for name in header if wanted.keeps(name)] or header[:1]
        frame, meta = read(path, usecols=chosen, encoding=told, disable_datetime_conversion=True)
        labels = meta.variable_value_labels | _catalogued(path, meta, told)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise UserError(
            f"{path.name}: not a readable {path.suffix} file ({error}). Save it again or, if its "
            "text is the cause, set data.encoding."
        ) from None
    sheet = sheet_of_frame(path.name, frame, Wanted())
    for name, values in frame.items():
        if values.dtype.kind not in "iuf":
            continue
        key, numbers = fold(name), np.asarray(values, float)
        match dates.stored_time(program, meta.original_variable_types.get(name) or "", numbers):
            case "hours", hours:
                sheet.cells[key] = pa.array(hours, from_pandas=True)
            case "days", days:
                sheet.cells[key], sheet.stored[key] = dates.written(days), numbers
                sheet.dated.add(key)
            case _ if labels.get(name):
                sheet.cells[key], sheet.books[key] = _worded(values, labels[name])
                sheet.stored[key] = numbers
    return replace(sheet, names={fold(name): name for name in names})


def _catalogued(path: Path, meta: Any, encoding: str | None) -> dict[str, Any]:
    """SAS keeps value labels in a catalogue beside the data."""
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if path.suffix.lower() == ".sas7bdat" and catalogue.is_file():
            formats = pyreadstat.read_sas7bcat(catalogue, encoding=encoding)[1].value_labels
            return {name: formats.get(key, {}) for name, key in meta.variable_to_label.items()}
    return {}


def _worded(numbers: Any, labels: dict[Any, str]) -> tuple[Cells, dict[str, float]]:
    """Each cell's label, or its code if it has none, and the code of each folded label.

    Codes that share a label are kept apart, as `other (19)` and `other (29)`.
    """
    labels = {c: w.strip() for c, w in labels.items() if not isinstance(c, str) and w.strip()}
    uses = Counter(map(fold, labels.values()))
    shared = {word for word, count in uses.items() if count > 1} - MISSING
    labels = {c: f"{w} ({numeral(c)})" if fold(w) in shared else w for c, w in labels.items()}
    coded = pa.array(numbers, from_pandas=True).dictionary_encode()
    plain = zip(coded.dictionary.to_pylist(), strings(coded.dictionary).to_pylist(), strict=True)
    words = pa.array([labels.get(code, text) for code, text in plain], pa.string())
    return words.take(coded.indices).fill_null(""), {fold(w): float(c) for c, w in labels.items()}
