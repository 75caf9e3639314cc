"""The classes that the sources' labels name, however each is spelt."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from fedmdmn.errors import NothingToLearn, Notice, UserError, listing
from fedmdmn.names import NO_AND_YES, fold, natural
from fedmdmn.tasks.task import Labels

MAX_CLASSES = 1_000
_MANY_NUMBERS = 20
_NO_AND_YES = (("0", "1"), *NO_AND_YES)
_TRUTH = {word: truth for pair in _NO_AND_YES for truth, word in enumerate(pair)}


def classes_of(spellings: Counter[str]) -> tuple[str, ...]:
    """The classes in order, each in its commonest spelling.

    Letter case and spacing do not tell classes apart. Where every label is a way to write no or
    yes, such as `False` at one site and `0` at another, there are two classes.
    """
    names: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        names.setdefault(fold(spelling), spelling.strip())
    if not names.keys() <= _TRUTH.keys():
        return tuple(sorted(names.values(), key=natural))
    # The commonest pair that is there in full, or else the commonest word for each.
    pairs = [pair for key in names for pair in _NO_AND_YES if key in pair]
    keys = next((pair for pair in pairs if names.keys() >= set(pair)), list(names)[::-1])
    by_truth = {_TRUTH[key]: names[key] for key in keys}
    return tuple(by_truth[truth] for truth in sorted(by_truth))


def class_numbers(classes: Sequence[str]) -> dict[str, int]:
    """The number of the class that each folded spelling names."""
    numbers = {fold(name): i for i, name in enumerate(classes)}
    if not numbers.keys() <= _TRUTH.keys():
        return numbers
    of_truth = {_TRUTH[key]: number for key, number in numbers.items()}
    return {word: of_truth[truth] for word, truth in _TRUTH.items() if truth in of_truth} | numbers


def class_counts(raw: NDArray[Any], where: str) -> dict[str, int]:
    """A source's rows under each spelling."""
    counts = Counter(map(str, raw.tolist()))
    _check_class_count(len(counts), where)
    return dict(counts)


def agreed_classes(
    sources: Mapping[str, Mapping[str, int]], vectors: bool
) -> tuple[Labels, list[Notice]]:
    """Join the sources' counts. `vectors` says whether their rows are vectors."""
    spellings = sum(map(Counter, sources.values()), Counter[str]())
    classes = classes_of(spellings)
    numbers, counts = class_numbers(classes), Counter[str]()
    for spelling, count in spellings.items():
        counts[classes[numbers[fold(spelling)]]] += count
    _check_class_count(len(counts), "data")
    if len(counts) < 2:
        raise NothingToLearn(
            f'data: every source row has the label "{listing(counts)}". Training needs two classes.'
        )
    shares = tuple(counts[name] / counts.total() for name in classes)
    labels = Labels(task="classification", classes=classes, shares=shares)
    # Sets of images often number their classes.
    return labels, lone_classes(sources, labels) + quantity_as_classes(labels) * vectors


def _check_class_count(count: int, where: str) -> None:
    if count > MAX_CLASSES:
        raise UserError(
            f"{where}: the label has {count:,} classes, over the limit of {MAX_CLASSES:,}. If it "
            "is a quantity, set data.task to regression."
        )


def lone_classes(sources: Mapping[str, Mapping[str, int]], labels: Labels) -> list[Notice]:
    """A warning of classes that one source has and no other: a slip, or a coding of its own."""
    numbers = class_numbers(labels.classes)
    named = {site: {numbers[fold(name)] for name in counts} for site, counts in sources.items()}
    spread = Counter(name for names in named.values() for name in names)
    lone = [
        f'"{name}" at {site}'
        for number, name in enumerate(labels.classes)
        if spread[number] == 1
        for site in named
        if number in named[site]
    ]
    if len(sources) < 2 or not lone:
        return []
    message = (
        f"Some classes are at one source only: {listing(lone, 6)}. If they are misspelt, or "
        "another way to write a class, mend the labels."
    )
    return [Notice(None, "lone-class", message)]


def quantity_as_classes(labels: Labels) -> list[Notice]:
    """A warning if the classes are many numbers, as when `task: regression` is forgotten."""
    numbers = all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", name) for name in labels.classes)
    if not numbers or len(labels.classes) <= _MANY_NUMBERS:
        return []
    message = (
        f"The label has {len(labels.classes):,} classes, all numbers. If it is a quantity, set "
        "data.task to regression."
    )
    return [Notice(None, "numeric-classes", message)]
