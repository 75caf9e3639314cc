"""At the server: the sites that seem to code a column, or the label, in a way of their own."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

SURE = 10
"""Chance does not explain the absence of this many rows."""

Code = TypeVar("Code", bound=Hashable)


def usual_coding(coded: Mapping[str, Mapping[Code, int]]) -> set[Code]:
    """The codes that most of these sites have."""
    spread = Counter(code for codes in coded.values() for code in codes)
    return {code for code, sites in spread.items() if 2 * sites > len(coded)}


def worded_apart(coded: Mapping[str, Mapping[str, int]], sources: Sequence[str]) -> list[str]:
    """The sites that share no category with any other or, having several, with most others.

    Of two sites, the first source is taken to be right.
    """
    spread = Counter(word for words in coded.values() for word in words)
    alone = {site for site, words in coded.items() if all(spread[word] == 1 for word in words)}
    order = [site for site in dict.fromkeys((*sources, *coded)) if site in coded]
    varied = {site: coded[site].keys() for site in order if len(coded[site]) > 1}
    usual = set(max(varied.values(), key=lambda words: sum(spread[w] for w in words), default=()))
    for words in [*varied.values()] * 2:
        usual |= words if usual & words else set()
    apart = alone | {site for site, words in varied.items() if not usual & words}
    if len(coded) <= 2:
        return [site for site in order[1:] if site in apart]
    return [site for site in coded if site in apart]


def numbered_apart(sites: Mapping[str, Mapping[Code, int]], sources: Sequence[str]) -> list[str]:
    """The sites that trade a usual code for another, as 1 and 2 do for 0 and 1.

    The usual codes are the set that most sites have; a tie goes to the sources.
    """
    varied = {s: sites[s] for s in dict.fromkeys((*sources, *sites)) if len(sites.get(s, ())) > 1}
    if not varied:
        return []
    usual = Counter(map(frozenset, varied.values())).most_common(1)[0][0]
    pooled = sum((Counter(own) for own in varied.values() if own.keys() == usual), Counter[Code]())
    apart = []
    for site, own in varied.items():
        lacking = sum(n for level, n in pooled.items() if level not in own) / pooled.total()
        strange = sum(n for level, n in own.items() if level not in usual)
        if min(lacking * sum(own.values()), strange) >= SURE:
            apart.append(site)
    return apart


def reworded(coded: Mapping[str, Mapping[str, int]], apart: Sequence[str]) -> list[str]:
    """Of the sites `apart`, those with about as many words as the other sites agree on.

    Wards and doctors are each site's own, and the other sites agree on none.
    """
    usual = usual_coding({site: own for site, own in coded.items() if site not in apart})
    return [
        s for s in apart if min(len(coded[s]), len(usual)) > 1 >= abs(len(coded[s]) - len(usual))
    ]


def renumbered(sites: Mapping[str, Mapping[int, int]], apart: Sequence[str]) -> list[str]:
    """Of the sites `apart`, those whose numbers are the usual ones under other names.

    A count or a grade may honestly run higher at one site, but then other sites reach its numbers
    too, or its shares do not match theirs in order.
    """
    others = {site: own for site, own in sites.items() if site not in apart}
    pooled, usual = sum(map(Counter, others.values()), Counter[int]()), sorted(usual_coding(others))
    found = []
    for site in apart:
        own, rows = sites[site], sum(sites[site].values())
        if len(own) == len(usual) and own.keys() - pooled.keys():
            pairs = zip(sorted(own), usual, strict=True)
            unlike = sum(abs(own[a] / rows - pooled[b] / pooled.total()) for a, b in pairs) / 2
            shifted = len({a - b for a, b in zip(sorted(own), usual, strict=True)}) == 1
            found += [site] * (len(usual) == 2 or (shifted and unlike < 0.25))
    return found
