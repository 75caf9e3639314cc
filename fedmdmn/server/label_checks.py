"""Before training: whether the sources' labels mean the same thing, from their counts and sums."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher

import numpy as np
from scipy.special import expit, logit

from fedmdmn.checks import Stop, as_yaml, stop
from fedmdmn.data.outliers import ENOUGH
from fedmdmn.data.tables.codings import SURE, usual_coding
from fedmdmn.data.units import Size, other_outcomes, units_stop
from fedmdmn.errors import listing
from fedmdmn.names import fold
from fedmdmn.protocol.replies import Description
from fedmdmn.tasks.classes import class_numbers
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Json

Counts = Mapping[str, Mapping[str, int]]
"""By source and class."""

_FALSE_ALARM = 0.002
_BETWEEN = 0.7
"""How much honest sites are taken to differ in the log odds of a class, at least."""
_MANY_NUMBERS = 20


def label_stops(
    sources: Mapping[str, Description], labels: Labels, name: str, vectors: bool
) -> Iterator[Stop]:
    """`name` is the label's."""
    sums = {site: own.labels or {} for site, own in sources.items()}
    rare = [
        s for s, own in sources.items() if any(n.kind == "rare-label" for n in own.summary.notices)
    ]
    if labels.task == "regression":
        yield from _quantities(sums, name)
        return
    counts: Counts = {site: {c: n for c, n in own.items() if n} for site, own in sums.items()}
    if labels.classes:
        numbers, merged = class_numbers(labels.classes), {site: Counter[str]() for site in sums}
        for site, own in counts.items():
            for spelling, rows in own.items():
                merged[site][labels.classes[numbers[fold(spelling)]]] += rows
        counts = merged
        lost = sum(sources[site].rows - sources[site].labelled for site in rare)
        scattered = lost > sum(own.rows for own in sources.values()) / 4
        if vectors and _is_a_quantity(labels.classes, scattered):  # pictures' classes are numbered
            yield stop("numeric-classes", name)
            return
        yield from _code_class(sum(map(Counter, counts.values()), Counter[str]()), name)
    odd = dict(_odd_classes(counts)) if labels.classes else {}
    for site, strange in odd.items():
        usual = usual_coding({s: own for s, own in counts.items() if s not in odd} or counts)
        yield stop(
            "odd-class",
            site,
            [site],
            here=_quoted(counts[site]),
            usual=_quoted(usual),
            others=_others(counts, site),
            label=as_yaml(name),
            odd=listing(map(as_yaml, strange), 4),
        )
    for site in _of_one_class({s: own for s, own in counts.items() if s not in odd}):
        (only,) = counts[site]
        what = {"censored": "no row has the event", "events": "every row has the event"}
        what["competing"] = "every row has a competing event"
        told = f'every label in "{name}" is "{only}"' if labels.classes else what[only]
        yield stop("one-label", site, [site], what=told, others=_others(counts, site))


def _quoted(classes: Mapping[str, int] | set[str]) -> str:
    return listing((f'"{name}"' for name in sorted(classes)), 6)


def _others(sites: Mapping[str, object], site: str) -> str:
    rest = [other for other in sites if other != site]
    return rest[0] if len(rest) == 1 else "the other sources"


def _quantities(sums: Mapping[str, Json], name: str) -> Iterator[Stop]:
    sizes = {site: size for site, own in sums.items() if (size := Size.of(own))}
    if 2 * len(sizes) >= len(sums):
        for site in (s for s in sums if s not in sizes and sums[s]["count"][0] >= 3 * ENOUGH):
            what = f'every label in "{name}" is {sums[site]["mean"][0]:.6g}'
            yield stop("one-label", site, [site], what=what, others=_others(sums, site))
    if odd := other_outcomes(sizes):
        yield units_stop(name, odd, [site for site in sizes if site not in odd])
    elif len(sizes) > 2:
        *others, site = sorted(sizes, key=lambda site: sizes[site].spread)
        spreads = {s: (sums[s]["squares"][0] / sums[s]["count"][0]) ** 0.5 for s in sizes}
        if sizes[others[-1]].spread < 0.5 and spreads[site] > 10 * max(
            map(spreads.__getitem__, others)
        ):
            yield stop("mixed-values", name, [site], others=_others(sums, site))


def _is_a_quantity(classes: tuple[str, ...], scattered: bool) -> bool:
    """Many numbers that do not simply count the classes, as when `task` is forgotten.

    The gate hides most such classes, and then many labels are `scattered` over rare ones.
    """
    numbers = all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", name) for name in classes)
    counted = set(classes) <= set(map(str, range(len(classes) + 1)))
    thinned = scattered and any(len(name) > 1 for name in classes)
    return numbers and not counted and (thinned or len(classes) > _MANY_NUMBERS)


def _code_class(total: Counter[str], name: str) -> Iterator[Stop]:
    """Of a 9 or a 99 beside a few classes that are counted, or of a rare -1 beside 0 and 1."""
    for code in sorted(total.keys() & {"9", "99", "98", "88", "-9", "-1"}):
        usual = total.keys() - {code}
        counted = 1 < len(usual) <= 6 and usual <= set(map(str, range(len(usual) + 1)))
        if counted and total[code] < total.total() / (8 if code == "-1" else 3):
            yield stop("code-class", name, code=code, usual=listing(sorted(usual)))


def _odd_classes(counts: Counts) -> Iterator[tuple[str, list[str]]]:
    """The sources with a class that is a slip or a code of their own, and those classes.

    Sites may honestly see different classes, so a class of its own is not enough.
    """
    total = sum(map(Counter, counts.values()), Counter[str]())
    slips = {
        a
        for a in total
        for b in total
        if 10 * total[a] <= total[b] and _misspelt(a, b, len(total) == 3)
    }
    codings = Counter(frozenset(own.keys() - slips) for own in counts.values())
    usual, agreeing = max(codings.items(), key=lambda pair: (len(pair[0]) > 1, pair[1]))
    elsewhere = sum(
        (Counter(own) for own in counts.values() if own.keys() - slips == usual), Counter[str]()
    )
    settled = len(usual) > 1 and 2 * agreeing >= len(counts)
    for site, own in counts.items():
        strange = sorted(own.keys() - usual - slips)
        rows, share = sum(own.values()), sum(own[name] for name in strange) / sum(own.values())
        lacking = rows * sum(n for name, n in elsewhere.items() if name not in own)
        traded = lacking / elsewhere.total() >= SURE and (len(usual) == 2 or agreeing > 1)
        third = len(usual) == 2 and agreeing > 1 and share * elsewhere.total() >= SURE
        if strange and settled and len(own) > 1 and ((traded and share * rows >= SURE) or third):
            yield site, strange
        elif own.keys() & slips:
            yield site, sorted(own.keys() & slips)


def _misspelt(word: str, other: str, third: bool) -> bool:
    """Whether a letter is lost, added, changed or moved, but not as in `stage I`, `stage II`."""
    word, other = (" ".join(re.findall(r"[^\W_]+", fold(each))) for each in (word, other))
    differing = set(word.split()) ^ set(other.split())
    if not differing or word.replace(" ", "") == other.replace(" ", ""):
        return any(map(str.isalpha, word))
    if len(differing) != 2 or not all(part.isalpha() for part in differing):
        return False
    if max(map(len, differing)) < 3 or all(set(part) <= set("ivxabc") for part in differing):
        return False
    matched = sum(block.size for block in SequenceMatcher(None, word, other).get_matching_blocks())
    # A changed letter often makes another word, as in cat and car, unless the word is long
    # or would be a `third` class beside two.
    changed = len(word) == len(other) and sorted(word) != sorted(other)
    return max(len(word), len(other)) - matched == 1 and (not changed or third or len(word) > 5)


def _of_one_class(counts: Counts) -> Iterator[str]:
    """The sources that lack all classes but one, where chance and their mix do not explain it."""
    mixed = [own for own in counts.values() if len(own) > 1]
    if 2 * len(mixed) < len(counts):  # as where each site is one patient, with one diagnosis
        return
    nodes, weights = np.polynomial.hermite_e.hermegauss(61)
    for site, own in counts.items():
        if len(own) != 1:
            continue
        ((only, rows),) = own.items()
        same, sizes = np.array([(each.get(only, 0), sum(each.values())) for each in mixed]).T
        odds = logit((same + 0.5) / (sizes + 1))
        spread = max(_BETWEEN, odds.std(ddof=1) if len(odds) > 2 else 0)
        doubt = (spread**2 + (1 / (same + 0.5) + 1 / (sizes - same + 0.5)).mean()) / len(odds)
        shares = expit(odds.mean() + np.sqrt(spread**2 + doubt) * nodes)
        if weights @ shares**rows / weights.sum() < _FALSE_ALARM / len(counts):
            yield site
