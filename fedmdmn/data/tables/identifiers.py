"""Columns that name rows or people, and so are no inputs."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from fedmdmn.data.tables.columns import FEW, Column
from fedmdmn.data.tables.header import UNNAMED
from fedmdmn.values import Ints

_IDENTIFIER = re.compile(
    r"\b(id|uuid|guid|mrn|ssn)\b|^name$|^unnamed 0$"
    r"|^(patient|subject|record|case|row|user) ?(id|name)$"
    r"|\b(patient|pat|pt|subject|participant|person|first|last|full|sur|fore|given|family|maiden"
    r"|middle|nick|vor|nach) ?name$|^(e ?mail( address)?|(home |street )?address|initials)$"
)
_NUMBERING = re.compile(r"\b(no|nr|number|key|code|index|row|record|patient|subject|case)$")
_PERSON = re.compile(
    r"^(pat|patient|pt(?=.)|u?subj|subject|participant|person) ?(id|no|nr|nbr|num|number|code)?$"
    r"|^[pe]id$|(\b|tele)(phone|fax|tel|mobile)( ?(no|nr|number))?$"
)
_NO_PERSON = re.compile(r"site|hosp|cent|clinic|ward|unit|doctor|provider|name|type|device")
_CODE = re.compile(r"\b(code|zip|zipcode|postcode|icd ?\d*|drg|cpt|snomed|loinc)\b")
_MEASURE = re.compile(
    r"\b(plt|platelets?|thrombocytes?|[wr]bc|count|cells|copies|load|cfu|bytes)\b"
)
_CONTACT = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+|\+?\(?\d([ ()./-]{0,2}\d){8,14}|[\da-f]{8}(-?[\da-f]{4}){2,}[\da-f]*",
    re.IGNORECASE,
)
"""An e-mail address, a telephone or insurance number, or a hash."""
_FULL_NAME = re.compile(r"[^\W\d_][^\W\d_A-Z]*([ ,.'-]{1,2}[^\W\d_a-z][^\W\d_]*){1,3}\.?")
_SERIAL = re.compile(r"(\D+)\d{3,}")
_ENOUGH = 20
"""With fewer rows, distinct values are no sign of an identifier."""
_FEWEST_PEOPLE = 5
"""A column called `patient` with no more words than this holds kinds of patient."""
_LONG = 1e8
"""Few counts or measurements are whole numbers this large in nearly every row."""


def _phrase(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def named_as_identifier(name: str) -> bool:
    """True for `id`, `patient_id`, `PatientID`, `MRN`, `last name` and the like."""
    return name == UNNAMED or bool(_IDENTIFIER.search(_phrase(name)))


def named_as_id(name: str) -> bool:
    """As `named_as_identifier`, less a person's name or address: it may be copied to an output."""
    return name != UNNAMED and bool(
        re.search(
            r"\b(id|mrn)$|^(pat|patient|u?subj|subject|participant) ?(id|no|nr|number)?$",
            _phrase(name),
        )
    )


def named_as_code(name: str) -> bool:
    """True for `zip`, `ICD9`, `ward code` and the like."""
    return bool(_CODE.search(_phrase(name)))


def identifies(column: Column, parts: Sequence[slice]) -> bool:
    """Whether a column's values show it to be an identifier. `parts` are the sites' rows."""
    present = column.values[column.present()]
    if len(present) < _ENOUGH or column.kind == "date" or (present % 1).any():
        return False
    phrase, distinct = _phrase(column.name), np.unique(present)
    if column.kind == "category":
        if _PERSON.search(phrase) and len(distinct) > _FEWEST_PEOPLE:
            return True
        own = len(column.words) == len(column.values)  # a word of each row's own, such as P0017
        return (own and not any(" " in w for w in column.words)) or _most(_CONTACT, column.words)
    if len(distinct) >= _ENOUGH and _PERSON.search(phrase):
        return True
    serials = len(distinct) >= _ENOUGH and _are_serials(distinct, _LONG, phrase)
    return serials or _counts_rows(column, parts)


def follows_patients(
    column: Column, parts: Sequence[slice], others: Iterable[Column], group: Column | None
) -> bool:
    """Whether a column whose values repeat has one for each patient, as a name on every visit has.

    `others` are the table's inputs, and `group` is `data.group`.
    """
    present = column.present()
    if column.kind == "date" or (column.values[present][:1000] % 1).any():
        return False
    distinct, codes, sizes = np.unique(column.values[present], False, True, True)
    words, phrase = column.kind == "category", _phrase(column.name)
    if len(distinct) < (FEW if words else _ENOUGH) or 1.5 * len(distinct) > len(codes):
        return False
    numbering = np.ptp(distinct) < 1.5 * len(distinct)
    if not (words or numbering or phrase == "pt" or _are_serials(distinct, 1e4, phrase)):
        return False
    if group is not None and _settles(codes, group.values[present]):
        return True
    own = sum(len(np.unique(column[part].values[present[part]])) for part in parts)
    local = len(parts) > 1 and FEW * len(parts) / 2 <= own <= 1.05 * len(distinct)
    in_runs = np.count_nonzero(np.diff(codes)) < own
    regular = in_runs or sizes.var() < sizes.mean() / 2  # as visits are, and chance is not
    if words:
        stems = {found[1] if (found := _SERIAL.fullmatch(w)) else w for w in column.words}
        even = sizes.max() <= max(2 * sizes.mean(), len(codes) / 10)  # a few diagnoses are common
        names = even and _most(_FULL_NAME, column.words)
        if local or names or phrase == "pt" or (regular and len(stems) == 1):
            return True
    elif phrase == "pt":  # a patient's number, or a prothrombin time
        return bool(local or regular or distinct[0] <= 1)
    elif not (local or in_runs):
        return False
    return any(
        _is_a_trait(other.values[present], codes, distinct)
        for other in others
        if other is not column and other.kind != "category"
    )


def _most(pattern: re.Pattern[str], words: Sequence[str]) -> bool:
    some = words[:1000]
    return 5 * sum(bool(pattern.fullmatch(word)) for word in some) > 4 * len(some)


def _settles(codes: Ints, values: NDArray[Any]) -> bool:
    """Whether all the rows of a code have one value."""
    one = np.zeros(codes.max() + 1, values.dtype)
    one[codes] = values
    return bool(np.array_equal(one[codes], values, equal_nan=True))


def _is_a_trait(values: NDArray[Any], codes: Ints, distinct: NDArray[Any]) -> bool:
    """Whether they go with the codes as an age goes with a name: fixed, and by no formula."""
    if not _settles(codes, values) or len(np.unique(values)) < FEW / 2:
        return False
    known = ~np.isnan(values)
    return bool(abs(np.corrcoef(values[known], distinct[codes][known])[0, 1]) < 0.8)


def _are_serials(distinct: NDArray[Any], shortest: float, phrase: str) -> bool:
    """Telephone, insurance and bar-code numbers: long, of about one length, and no measurement.

    A measurement is named as one, or is rounded, or has a bell's shape.
    """
    low, high = np.quantile(distinct, [0.1, 0.9])
    if low < shortest or high >= 10 * low or _MEASURE.search(phrase):
        return False
    logs = np.log(distinct[distinct > 0])
    return not ((distinct % 100 == 0).mean() > 0.5 or _is_a_bell(distinct) or _is_a_bell(logs))


def _is_a_bell(ordered: NDArray[Any]) -> bool:
    """Whether a normal distribution fits, by Lilliefors's test at 1%, and beats a flat one."""
    count, z = len(ordered), (ordered - ordered.mean()) / ordered.std()
    gap = np.abs(ndtr(z) - (np.arange(count) + 0.5) / count).max()
    return bool(gap < max(0.05, 1.03 / count**0.5) and np.ptp(z) > (2 * np.pi * np.e) ** 0.5)


def _counts_rows(column: Column, parts: Sequence[slice]) -> bool:
    """Whether each row has a whole number of its own, in the file or at every site."""
    named = bool(_NUMBERING.search(_phrase(column.name)))

    def counts(values: NDArray[Any]) -> bool:
        return bool(named or np.ptp(values) < 1.5 * len(values)) and _unique(values)

    whole = bool(column.present().all())
    return whole and (counts(column.values) or all(counts(column.values[p]) for p in parts))


def _unique(values: NDArray[Any]) -> bool:
    return len(np.unique(values)) == len(values)


def names_rows(column: Column, parts: Sequence[slice]) -> bool:
    """Whether every row has a value that no other row of its site has."""
    return bool(column.present().all()) and all(_unique(column.values[part]) for part in parts)


def repeats(column: Column) -> bool:
    """Whether a site's identifiers come a few times each, as a patient's do and a ward's do not."""
    present = column.values[column.present()]
    distinct = len(np.unique(present))
    return 5 <= distinct < 0.95 * len(present) and (
        10 * distinct >= len(present) or not _NO_PERSON.search(_phrase(column.name))
    )
