"""At the server: the sources whose classes go with the columns the wrong way round."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from fedmdmn.data.tables.trends import Trends
from fedmdmn.names import fold
from fedmdmn.tasks.classes import class_numbers, classes_of
from fedmdmn.values import Floats

_FALSE_ALARM = 0.005
"""The chance that any honest source's gaps fall so far short of the others'."""
_STRENGTH = 0.25
"""How much honest sources differ in the length of their gaps, as a part of it."""
_REVERSED = 1.645
"""The standard errors by which a named source's gaps point the wrong way."""
_BETWEEN = 0.15
"""In standard deviations: how much honest sources differ in the gap between two classes."""
_MARKED = 3 * _BETWEEN
"""Where the classes are closer than this in all columns together, honest sources may disagree."""
_ALIKE = 0.5
"""The cosine from which two sets of gaps point the same way."""


@dataclass(frozen=True)
class Swap:
    site: str
    classes: tuple[str, str]
    columns: list[str]
    """Those that show it best."""


def swapped(sources: Mapping[str, Trends]) -> list[Swap]:
    """At most one pair of classes a source. Where the sources split evenly, the first is right."""
    classes = classes_of(sum((Counter(own.rows) for own in sources.values()), Counter[str]()))
    numbers = class_numbers(classes)
    terms = sorted({term for own in sources.values() for term in own.scores})
    means: dict[str, dict[int, tuple[Floats, int]]] = {}
    for site, own in sources.items():
        scores = np.array([own.scores.get(term, [0] * len(own.rows)) for term in terms], float)
        means[site] = {
            numbers[fold(name)]: (column / np.sqrt(rows), rows)
            for (name, rows), column in zip(own.rows.items(), scores.T, strict=False)
        }
    pairs = list(combinations(sorted({c for own in means.values() for c in own}), 2))
    found: dict[str, Swap] = {}
    for first, second in pairs:
        sites = [site for site, own in means.items() if first in own and second in own]
        if len(sites) < 2:
            continue
        gaps = np.array([means[s][second][0] - means[s][first][0] for s in sites])
        noise = np.array([1 / means[s][first][1] + 1 / means[s][second][1] for s in sites])
        overlap = np.array([sources[site].overlap for site in sites])
        bound = NormalDist().inv_cdf(_FALSE_ALARM / len(pairs) / len(sites))
        odds = np.log([means[s][second][1] / means[s][first][1] for s in sites])
        for i, against in _reversed(gaps, noise, overlap, bound):
            if odds[i] * np.median(np.delete(odds, i)) > 1:  # its rare class is the others' too
                continue
            worst = dict.fromkeys(terms[t].partition("\n")[0] for t in np.argsort(against)[:4])
            swap = Swap(sites[i], (classes[first], classes[second]), list(worst)[:3])
            found.setdefault(sites[i], swap)
    return list(found.values())


def _reversed(
    gaps: Floats, noise: Floats, overlap: Floats, bound: float
) -> Iterator[tuple[int, Floats]]:
    """The sites whose `gaps` (sites, terms) mirror the others', and each term's part in that.

    `noise` is the variance of a site's gaps, and `bound` the z-score of too great a shortfall.
    """
    weights, signs = 1 / (noise + _BETWEEN**2), np.ones(len(gaps))
    error = np.sqrt(noise * overlap)

    def compared() -> tuple[Floats, Floats, Floats]:
        """For each site: the others' gaps, their length less noise, and its own along them."""
        weighted, rest = (signs * weights)[:, None] * gaps, weights.sum() - weights
        usual = (weighted.sum(axis=0) - weighted) / rest[:, None]
        squares = (usual**2).sum(axis=1) + 1e-12
        blur = ((weights**2 * noise).sum() - weights**2 * noise) / rest**2 * gaps.shape[1]
        length = (squares - blur).clip(0) / np.sqrt(squares)
        return usual, length, (gaps * usual).sum(axis=1) / np.sqrt(squares)

    for _ in gaps:  # turn the worst round first, so that it takes no honest site with it
        agreement = signs * compared()[2] / error
        if agreement.min() >= -_REVERSED:
            break
        signs[agreement.argmin()] *= -1
    if signs.sum() < 0 or (signs.sum() == 0 and signs[0] < 0):
        signs = -signs
    usual, length, along = compared()
    # Noise lengthens a small site's gaps, in directions of its own.
    own = np.sqrt(np.maximum((gaps**2).sum(axis=1) - noise * gaps.shape[1], along**2) + 1e-12)
    cosines, shortfall = along / own, (along - length) / np.hypot(error, _STRENGTH * length)
    if np.median(cosines[signs > 0]) < _ALIKE:
        return
    mirrored = (signs < 0) & (along < -_REVERSED * error) & (cosines < -_ALIKE)
    for i in np.flatnonzero(mirrored & (shortfall < bound) & (length > _MARKED)):
        yield int(i), gaps[i] * usual[i]
