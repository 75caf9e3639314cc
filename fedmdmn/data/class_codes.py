"""One code book for the label, where files give its classes as codes with value labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.reader import Rows
from fedmdmn.data.tables.spellings import Book, matched, one_book
from fedmdmn.names import fold
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Json


def named_codes(rows: Rows, counts: Json | None) -> Book:
    """At a source: the codes of the classes that it names in its `counts`."""
    named = set(map(fold, counts or ()))
    return {word: code for word, code in rows.label_codes.items() if word in named}


def in_one_book(counts: dict[str, Json], codes: Mapping[str, Book]) -> tuple[dict[str, Json], Json]:
    """At the server: the sources' counts with one name a class, and what `Labels` then keeps."""
    if not any(codes.values()):
        return counts, {}
    spellings, book = one_book(([*map(fold, own)], codes[site]) for site, own in counts.items())
    names = {fold(word): word for own in counts.values() for word in own}
    joined = {site: Counter[str]() for site in counts}
    for site, own in counts.items():
        for word, count in own.items():
            joined[site][names.get(spellings.get(fold(word), ""), word)] += count
    return {site: dict(own) for site, own in joined.items()}, {
        "codes": book,
        "spellings": spellings,
    }


def as_classes(rows: Rows, labels: Labels) -> NDArray[Any] | None:
    """At any site: the rows' labels, with each class under the name that the run has for it."""
    if rows.labels is None or not (labels.classes and (labels.codes or rows.label_codes)):
        return rows.labels
    spelt, index = np.unique(rows.labels.astype(str), return_inverse=True)
    words = [labels.spellings.get(fold(word), fold(word)) for word in spelt]
    own = {labels.spellings.get(word, word): code for word, code in rows.label_codes.items()}
    names = {fold(name): name for name in labels.classes}
    found = {word: names[same] for word, same in matched(words, own, names, labels.codes).items()}
    return np.array([found.get(word, raw) for word, raw in zip(words, spelt, strict=True)])[index]
