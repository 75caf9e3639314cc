"""At the server: every site's sums in one spelling, one code book and one unit for each column."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isnan, log
from typing import TypeVar

import numpy as np

from fedmdmn.data.reader import Inputs
from fedmdmn.data.tables.columns import Style
from fedmdmn.data.tables.numerals import factor
from fedmdmn.data.tables.spellings import matched, one_book
from fedmdmn.data.tables.sums import ColumnSums, TableSums
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.moments import moments
from fedmdmn.names import fold
from fedmdmn.values import Json

T = TypeVar("T")
_MARKS = {"decimal", "day_first"}


class Reconciled:
    """`sites` are the mended sums, from which the columns are then planned."""

    def __init__(self, sites: Mapping[str, TableSums], sources: Sequence[str]) -> None:
        self.sites = {site: sums.model_copy(deep=True) for site, sums in sites.items()}
        self.notices: list[Notice] = []
        self._kept: dict[str, Json] = {}
        order = {site: self.sites[site].columns for site in (*sources, *sites)}
        for key in dict.fromkeys(key for columns in order.values() for key in columns):
            filled = {s: own[key] for s, own in order.items() if key in own and own[key].present}
            self._kept[key] = self._column(filled)

    def with_styles(self, inputs: Inputs) -> Inputs:
        """The inputs, whose plans also say how each column is written."""
        plans = {k: plan | self._kept[k] for k, plan in inputs.preprocessing["columns"].items()}
        return inputs.model_copy(
            update={"preprocessing": inputs.preprocessing | {"columns": plans}}
        )

    def _column(self, filled: dict[str, ColumnSums]) -> Json:
        columns = list(filled.values())
        _in_one_kind(columns)
        spellings, book = one_book((sums.categories, sums.style.codes) for sums in columns)
        if relabelled := {w: n for c in columns for w in c.style.codes if (n := spellings.get(w))}:
            pairs = listing((f"{word} is {name}" for word, name in relabelled.items()), 4)
            message = (
                f'The files label the codes of "{columns[0].name}" differently, and are read as '
                f"one: {pairs}. If that is wrong, label them alike."
            )
            self.notices.append(Notice(None, "value-labels", message))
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
            unit=_in_one_unit(filled),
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


def _in_one_unit(filled: dict[str, ColumnSums]) -> str | None:
    """Convert the sums to the first unit that is stated."""
    stated = [(site, sums) for site, sums in filled.items() if sums.style.unit]
    unit = stated[0][1].style.unit if stated else None
    for site, sums in stated:
        if isnan(times := factor(sums.style.unit, unit)):
            raise UserError(
                f'column "{sums.name}" is in {sums.style.unit} at {site}, but in {unit} at '
                f"{stated[0][0]}. Write it in one unit, or list it under data.drop."
            )
        if sums.moments and times != 1:
            (mean,), (squares,) = sums.moments["mean"], sums.moments["squares"]
            sums.moments |= {"mean": [mean * times], "squares": [squares * times**2]}
            sums.levels, sums.natural = {}, False
            if sums.logs:
                sums.logs.mean += log(times)
    return unit
