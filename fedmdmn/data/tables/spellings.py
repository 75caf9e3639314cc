"""Which words name one category: `Y` and `Yes`, `7` and `007`, a code and its value label."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from fedmdmn.names import NO_AND_YES

Book = Mapping[str, float]
"""A code book: the code behind each value label. Like all words here, labels are folded."""

_NUMERAL = re.compile(r"(-?)0*(\d+)(?:[.,](\d*?)0*)?")
_SHARED_LABEL = re.compile(r" \(-?[\d.]+\)$")


def plain(word: str) -> str:
    """A numeral with no zeros at either end; any other word as it is."""
    number = _NUMERAL.fullmatch(word)
    return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".") if number else word


def numeral(code: float) -> str:
    return f"{code + 0:.15g}"


def _truths(known: Collection[str], words: Collection[str]) -> dict[str, str]:
    """Each way to write yes or no, with the one that is known.

    `t` and `f` count only as a pair, and 1 and 0 only where there is no other number.
    """
    every, pairs = {*known, *words}, [*NO_AND_YES]
    pairs += [("f", "t")] * ({"t", "f"} <= every)
    pairs += [("0", "1")] * ({w for w in every if _NUMERAL.fullmatch(w)} <= {"0", "1"})
    sides = list(zip(*pairs, strict=True))
    if not all(every.intersection(side) for side in sides):
        return {}
    chosen = [next((word for word in side if word in known), None) for side in sides]
    return {word: one for side, one in zip(sides, chosen, strict=True) if one for word in side}


def _same_label(word: str, own: Book, book: Book) -> str | None:
    """The book's label for one of `own`, by its text: the same, a yes or no, or an initial."""
    if word in book:
        return word
    initial = [label for label in book if word == label[0] or label == word[0]]
    same = _truths(book, own).get(word) or (initial[0] if len(initial) == 1 else None)
    return None if same in own else same


def _coded_alike(own: Book, book: Book) -> bool:
    """Whether no label has one code here and another there."""
    return all(book[same] == own[word] for word in own if (same := _same_label(word, own, book)))


def matched(
    words: Collection[str], own: Book, known: Collection[str], book: Book
) -> dict[str, str]:
    """The known category of each word that has one. `own` and `book` are the two sides' codes.

    A word goes by its text, then by its code, and then as another spelling. Where the two books
    give one label different codes, the codes mean nothing.
    """
    by_code = {plain(word): word for word in known}
    by_code = {key: by_code[key] for key, n in Counter(map(plain, known)).items() if n == 1}
    alike = _coded_alike(own, book)
    if alike:
        by_code |= {numeral(code): word for word, code in book.items()}
    truths, found = _truths(known, words), {word: word for word in words if word in known}
    if book or own:  # a bare 1 is then a code, whether or not it means yes
        truths = {word: one for word, one in truths.items() if (word + one).isalpha()}
    for word in (word for word in words if word not in known):
        if word in own and not alike:
            same = _same_label(word, own, book)
        else:
            same = by_code.get(numeral(own[word]) if word in own else plain(word))
        if same in found and word not in own and same not in book:
            same = None  # 10 beside 010 is a code of its own
        same = truths.get(word) or same or _SHARED_LABEL.sub("", word)
        if same in known:
            found[word] = same
    return found


def one_book(sites: Iterable[tuple[Collection[str], Book]]) -> tuple[dict[str, str], Book]:
    """From each site's words and codes: the category of each other spelling, and the code book.

    A category is named by a value label where there is one, and as the earliest site names it.
    """
    sites = sorted(sites, key=lambda site: not site[1])
    every = {word for words, _ in sites for word in words}
    spellings = {w: one for w, one in _truths(every, ()).items() if w in every and w.isalpha()}
    known, book, trusted = set[str](), dict[str, float](), True
    for words, own in sites:
        own = {spellings.get(word, word): code for word, code in own.items()}
        words = [spellings.get(word, word) for word in words]
        found = matched(words, own, known, book if trusted or own else {})
        trusted = trusted and _coded_alike(own, book)
        spellings |= found
        known.update(word for word in words if word not in found)
        book |= {word: code for word, code in own.items() if word not in found}
    spellings = {word: spellings.get(one, one) for word, one in spellings.items()}
    return {word: one for word, one in spellings.items() if word != one}, book if trusted else {}
