"""Cells as names of sites, classes or categories, and the ways to write "no value"."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedmdmn.data.tables.sheet import Cells, Sheet, strings
from fedmdmn.data.tables.spellings import plain
from fedmdmn.names import NO_AND_YES, fold

MISSING = frozenset(
    {
        *("", "?", "na", "n/a", "<na>", "nan", "-nan", "null", "\\n"),  # R, Python and SQL
        *(f".{letter}" for letter in ("", "_", *ascii_lowercase)),  # SAS and Stata
        *("#null!", "$sysmis"),  # SPSS
        *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#spill!", "#calc!"),  # Excel
        *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/b", "#n/d"),
        *("#waarde!", "#deel/0!", "#valore!", "#valor!", "#¡valor!", "#¡div/0!", "#¡ref!"),
    }
)
NO_NUMBER = frozenset(
    {
        *("none", "nat", "-", "--", "\u2013", "\u2014", "..", "n.a.", "0000-00-00"),
        *("ni", "inv", "unk", "nask", "asku", "nav", "navu", "msk", "np"),  # REDCap
    }
)
"""These can be categories, but among numbers they mean missing."""
TRUTHS = {word: float(truth) for pair in NO_AND_YES for truth, word in enumerate(pair)}
"""These can be categories, but among zeros and ones they are those."""

_DECIMAL = re.compile(r"(-?\d+)(?:\.|,(?!\d{3}$))(\d+)")


def words(
    cells: Cells, missing: frozenset[str] = MISSING, respell: bool = True
) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Each cell's index (-1 if missing) in the distinct words, each in its commonest spelling.

    Letter case and spacing do not tell words apart, unless `respell` is off. `1.0` is `1`, but
    `250.1` and `250.10` are two codes, and among such codes `250.00` is a third.
    """
    text = strings(cells)
    counted = pc.value_counts(text)
    spellings = counted.field("values").to_pylist()
    decimals = [_DECIMAL.fullmatch(word) for word in spellings]
    all_whole = not any(decimal and decimal[2].strip("0") for decimal in decimals)
    codes = np.full(len(spellings), -1, np.int32)
    seen: dict[str, tuple[int, str]] = {}
    for i in np.argsort(-counted.field("counts").to_numpy(), kind="stable"):
        word = spellings[i]
        if decimal := decimals[i]:
            word = decimal[1] if all_whole or decimal[2] == "0" else f"{decimal[1]}.{decimal[2]}"
        if (key := fold(word)) not in missing:
            codes[i] = seen.setdefault(key if respell else word, (len(seen), word))[0]
    index = np.asarray(pc.index_in(text, counted.field("values")))
    return codes[index], tuple(word for _, word in seen.values())


def empty_codes(sheet: Sheet, key: str, codes: Iterable[str]) -> None:
    """Empty a column's cells that hold one of the codes, however it is spelt or stored."""
    folded = {plain(code) if _DECIMAL.fullmatch(code) else fold(code) for code in codes}
    numbers = [code for code in folded if re.fullmatch(r"-?\d+(\.\d+)?", code)]

    def among(values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Stata and Parquet may store -99.9 in single precision."""
        exact = np.array(numbers, np.float64)
        return np.isin(values, exact) | np.isin(values, exact[exact % 1 != 0].astype(np.float32))

    cells = sheet.cells[key]
    if not pa.types.is_string(cells.type):
        coded = among(np.asarray(cells.cast(pa.float64(), safe=False)))
        sheet.cells[key] = pc.if_else(coded, None, cells)
        return
    spelt = [code.replace(".", "[.,]") + ("0*" if "." in code else "([.,]0*)?") for code in numbers]
    spelt += [re.escape(code).replace("\\ ", r"\s+") for code in folded.difference(numbers)]
    shared = r"( \(-?[\d.]+\))?" * (key in sheet.books)  # a label that several codes have
    pattern = f"^({'|'.join(spelt)}){shared}$"
    coded = np.asarray(pc.match_substring_regex(cells, pattern, ignore_case=True))
    if key in sheet.stored:
        coded = coded | among(sheet.stored[key])
        sheet.stored[key] = np.where(coded, np.nan, sheet.stored[key])
    sheet.cells[key] = pc.if_else(coded, "", cells)
