"""At the server: every site's sums in one spelling, one code book and one unit for each column."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isnan, log
from typing import TypeVar

import numpy as np

from fedmdmn.checks import Accepted, Finding, Stop, as_yaml
from fedmdmn.data.tables.columns import Style
from fedmdmn.data.tables.numerals import factor
from fedmdmn.data.tables.spellings import matched, one_book
from fedmdmn.data.tables.sums import ColumnSums, TableSums
from fedmdmn.errors import listing
from fedmdmn.moments import moments
from fedmdmn.names import fold
from fedmdmn.values import Json

T = TypeVar("T")
_MARKS = {"decimal", "day_first"}


class Reconciled:
    """`sites` are the mended sums, from which the columns are then planned."""

    def __init__(
        self, sites: Mapping[str, TableSums], sources: Sequence[str], accepted: Accepted
    ) -> None:
        self.sites = {site: _own_copy(sums) for site, sums in sites.items()}
        self.findings: list[Finding | Stop] = []
        self.styles: dict[str, Json] = {}
        """By column, the fields of its plan that say how it is written."""
        order = {site: self.sites[site].columns for site in (*sources, *sites)}
        for key in dict.fromkeys(key for columns in order.values() for key in columns):
            filled = {s: own[key] for s, own in order.items() if key in own and own[key].present}
            self.styles[key] = self._column(filled, accepted) if filled else {}

    def _column(self, filled: dict[str, ColumnSums], accepted: Accepted) -> Json:
        columns, name = list(filled.values()), next(iter(filled.values())).name
        _in_one_kind(columns)
        spellings, book = one_book((sums.categories, sums.style.codes) for sums in columns)
        if accepted.has("spellings", name):
            spellings, book = {}, {}
        if spellings:
            pairs = listing((f"{word} is {one}" for word, one in spellings.items()), 4)
            self.findings.append(Finding("spellings", name, pairs, mended=True))
        for sums in columns:
            counts = Counter[str]()
            for word, count in sums.categories.items():
                counts[spellings.get(word, word)] += count
            sums.categories = dict(counts)
        styles = [sums.style for sums in columns]
        style = Style(
            decimal=_shared(style.decimal for style in styles),
            grouped=any(style.grouped for style in styles),
            day_first=_shared(style.day_first for style in styles),
            unit=_in_one_unit(filled, self.findings),
            codes=dict(book),
        )
        own = {
            fold(site): style.model_copy(update=marks).model_dump(exclude_defaults=True)
            for site, sums in filled.items()
            if (marks := sums.style.model_dump(include=_MARKS, exclude_none=True))
            and any(getattr(style, name) is None for name in marks)
        }
        shared = style.model_dump(exclude_defaults=True)
        kept = {"style": shared, "styles": own, "spellings": spellings}
        return {name: value for name, value in kept.items() if value}


def _own_copy(sums: TableSums) -> TableSums:
    """Only a change of unit reaches inside a column's fields."""
    columns = {key: own.model_copy(deep=bool(own.style.unit)) for key, own in sums.columns.items()}
    return sums.model_copy(update={"columns": columns})


def _shared(values: Iterable[T | None]) -> T | None:
    """The one value of the sites that have any; None where they differ."""
    found = set(values) - {None}
    return found.pop() if len(found) == 1 else None


def _in_one_kind(columns: list[ColumnSums]) -> None:
    """Where some sites have words and others their codes, make both the same."""
    worded = [sums for sums in columns if sums.categories and not sums.blank]
    coded = [sums for sums in columns if sums.kind == "number"]
    if not (worded and coded):
        return
    labelled, known = any(sums.style.codes for sums in worded), {*worded[0].categories}
    levels = {str(level) for sums in coded for level in sums.levels}
    if not labelled and all(sums.moments for sums in worded):
        return  # yes and no alone are 1 and 0
    if all(sums.levels for sums in coded) and (labelled or matched(levels, {}, known, {})):
        for sums in coded:
            labels = {code: label for label, code in sums.style.codes.items()}
            sums.categories = {labels.get(v, str(v)): n for v, n in sums.levels.items()}
            sums.kind = "category"
    elif all(sums.style.codes for sums in worded) and all(sums.style.labelled for sums in coded):
        for sums in worded:
            codes = [sums.style.codes.get(word, word) for word in sums.categories]
            values = np.repeat(np.array(codes, float), list(sums.categories.values()))
            sums.kind, sums.categories, sums.moments = "number", {}, moments(values[:, None])


def _in_one_unit(filled: dict[str, ColumnSums], findings: list[Finding | Stop]) -> str | None:
    """Convert the sums to the first unit that is stated."""
    stated = [(site, sums) for site, sums in filled.items() if sums.style.unit]
    unit = stated[0][1].style.unit if stated else None
    for site, sums in stated:
        if isnan(times := factor(sums.style.unit, unit)):
            message = (
                f'"{sums.name}" is in {sums.style.unit} at {site}, but in {unit} at '
                f"{stated[0][0]}. Write it in one unit, or add   convert: "
                f"{{{as_yaml(site)}: {{{as_yaml(sums.name)}: FACTOR}}}}   to data."
            )
            findings.append(Stop(site, "other-units", message))
        elif sums.moments and times != 1:
            (mean,), (squares,) = sums.moments["mean"], sums.moments["squares"]
            sums.moments |= {"mean": [mean * times], "squares": [squares * times**2]}
            sums.levels, sums.natural = {}, False
            if sums.logs:
                sums.logs.mean += log(times)
    return unit
