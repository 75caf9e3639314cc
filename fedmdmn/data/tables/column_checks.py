"""At the server: what is amiss in one column, from every site's sums."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmdmn.checks import Finding, Stop, stop
from fedmdmn.data.outliers import ENOUGH
from fedmdmn.data.tables.codings import (
    SURE,
    numbered_apart,
    renumbered,
    reworded,
    usual_coding,
    worded_apart,
)
from fedmdmn.data.tables.identifiers import named_as_code
from fedmdmn.data.tables.leaks import leak_in
from fedmdmn.data.tables.sums import ColumnSums, TableSums
from fedmdmn.data.tables.usual import Usual
from fedmdmn.data.units import Size, figure, other_units, units_stop
from fedmdmn.errors import listing
from fedmdmn.moments import mean_and_scale
from fedmdmn.values import Json

Found = Iterator[Finding | Stop]

_UNLEARNT = 0.1
"""The share of a target's values that may be categories that no source has, with no warning."""
_SPARSE = 0.05
_VITAL = re.compile(
    r"(?<![a-z])(age|[sd]?bp|bmi|hr|hg?b|temp)(?![a-z])|chol|gluc|pressure|systol|diastol|weight"
    r"|height|pulse|heart.?rate|temperature|sodium|creatinine|ha?emoglobin"
)
"""What no living patient has none of."""


@dataclass(frozen=True)
class SiteColumns:
    """One column's sums at every site."""

    key: str
    sites: Mapping[str, TableSums]
    sources: Sequence[str]

    @cached_property
    def have(self) -> dict[str, ColumnSums]:
        tables = self.sites.items()
        return {site: sums.columns[self.key] for site, sums in tables if self.key in sums.columns}

    @property
    def name(self) -> str:
        return next(iter(self.have.values())).name

    @cached_property
    def filled(self) -> dict[str, ColumnSums]:
        filled = {site: sums for site, sums in self.have.items() if sums.present}
        if any(sums.kind != "category" for sums in filled.values()):
            return {site: sums for site, sums in filled.items() if not sums.blank}
        return filled

    @cached_property
    def taught(self) -> dict[str, ColumnSums]:
        return {site: self.filled[site] for site in self.sources if site in self.filled}

    @cached_property
    def targets(self) -> list[str]:
        return [site for site in self.sites if site not in self.sources]

    @cached_property
    def figures(self) -> dict[str, Json]:
        return {site: sums.moments for site, sums in self.filled.items() if sums.moments}

    @cached_property
    def few(self) -> bool:
        return all(sums.few for sums in self.filled.values())

    @cached_property
    def years(self) -> bool:
        """Whether its numbers are calendar years."""
        spans = [(*mean_and_scale([own]),) for own in self.figures.values()]
        named = any(word in self.key for word in ("year", "yr", "jahr", "ann", "año"))
        return bool(self.levels or named) and all(
            1900 < m[0] < 2100 and s[0] < 30 for m, s in spans
        )

    @cached_property
    def levels(self) -> list[int]:
        """Its values, if they are a few whole numbers everywhere: codes or counts, with no unit."""
        own = [sums.levels for sums in self.filled.values()]
        return sorted(set[int]().union(*own)) if self.few and any(own) else []

    @cached_property
    def sizes(self) -> dict[str, Size]:
        sizes = {}
        for site, own in {} if self.levels else self.figures.items():
            if logs := self.filled[site].logs:
                count = own["count"][0] * max(1 - logs.zeros, 0.05)
                sizes[site] = Size(count, logs.mean, logs.spread)
            elif (
                (size := Size.of(own)) and size.spread < 0.5 and own["count"][0] >= ENOUGH / 2
            ):  # a skewed column's are unsteady
                sizes[site] = size
        return sizes

    def usual(self) -> Usual:
        """Only what is set is stored."""
        filled, every = self.share(self.sources), self.filled.values()
        usual = Usual(filled=round(filled, 1))
        if filled < 1:
            usual.gaps = True
        if empty := [site for site in self.sites if 5 * self.share([site]) <= filled]:
            usual.empty_at = empty
        if coded := {
            site: sums.categories for site, sums in self.filled.items() if sums.categories
        }:
            common = usual_coding(coded)
            alike = (
                4 * sum(own.get(w, 0) for w in common) > 3 * sum(own.values())
                for own in coded.values()
            )
            usual.shared_words = self.few and all(alike)
            return usual
        usual.levels, usual.natural = self.levels, all(sums.natural for sums in every)
        if self.sizes:
            count, centre, spread = np.array(list(self.sizes.values())).T
            middle = float(np.average(centre, weights=count))
            usual.size = round(middle, 3), round(float(np.average(spread, weights=count)), 3)
            usual.reach = float(np.ceil(8 * np.abs(centre - middle).max()) / 8)
            usual.zeros = any(sums.zeros for sums in every)
        return usual

    def share(self, sites: Sequence[str]) -> float:
        """Of these sites' rows, those that have a value."""
        present = sum(self.filled[site].present for site in sites if site in self.filled)
        return present / sum(self.sites[site].rows for site in sites)

    def finding(
        self, kind: str, detail: str = "", sites: Sequence[str] = (), mended: bool = False
    ) -> Finding:
        return Finding(kind, self.name, detail, sites[0] if len(sites) == 1 else None, mended)

    def others(self, sites: Sequence[str]) -> str:
        rest = [site for site in self.filled if site not in sites]
        return rest[0] if len(rest) == 1 else "the other sites"


def leak(column: SiteColumns) -> Found:
    """A strong measurement that the targets have too may be honest, and only gets a warning."""
    evidence = {s: own for s in column.sources if (own := column.have[s].label)}
    few = all(sums.few for sums in column.taught.values())
    verdicts = [leak_in(outcome, few) for outcome in zip(*evidence.values(), strict=True)]
    if not any(verdicts):
        return
    strong = "strong" in verdicts
    lacking = [site for site in column.targets if _hardly_varies(column, site, or_lacks=strong)]
    if not strong and any(len(sums.categories) > 3 for sums in column.taught.values()):
        lacking = []  # a site may well offer only one of many treatments
    if "presence" in verdicts:
        how = "whether it has a value tells the outcome"
    elif "copy" in verdicts:
        how = "it is all but a copy of it"
    elif lacking:
        how = f"it largely settles it there, and hardly varies at {listing(lacking)}"
    else:
        yield from [column.finding("label-leak")] * strong
        return
    yield stop("label-leak", column.name, list(evidence), how=how)


def _hardly_varies(column: SiteColumns, target: str, or_lacks: bool) -> bool:
    if 2 * column.share([target]) < column.share(column.sources):
        return or_lacks
    sums = column.filled[target]
    constant = sums.moments["squares"][0] == 0 if sums.moments else len(sums.categories) == 1
    # A rare value may be absent by chance, or hidden by the gate.
    counts = [[*(own.levels or own.categories).values()] or [0] for own in column.taught.values()]
    others = 1 - sum(map(max, counts)) / sum(own.present for own in column.taught.values())
    return constant and others * sums.present >= 2 * SURE


def gaps(column: SiteColumns) -> Found:
    usual = column.share(column.sources)
    if usual < _SPARSE:
        yield column.finding("sparse-column")
    shares = {site: column.share([site]) for site in column.targets}
    if short := {s: n for s, n in shares.items() if usual - n > 0.5 or (usual > 0.2 and not n)}:
        detail = listing((f"{1 - n:.0%} missing at {site}" for site, n in short.items()), 3)
        yield column.finding("missing-at-target", detail, list(short))


def words(column: SiteColumns) -> Found:
    if any(sums.written == "lettered" for sums in column.taught.values()):
        yield column.finding("lettered-codes")
    coded = {site: sums.categories for site, sums in column.filled.items() if sums.categories}
    learnt = {word for sums in column.taught.values() for word in sums.categories}
    if odd := worded_apart(coded, column.sources):
        yield from _coded_apart(column, coded, odd, reworded(coded, odd) if column.few else [])
    for site in (site for site in coded if site not in odd):
        unlearnt = {word: n for word, n in coded[site].items() if word not in learnt}
        if (share := sum(unlearnt.values()) / column.filled[site].present) > _UNLEARNT:
            detail = f"{share:.0%} of rows at {site} count as missing: {listing(unlearnt, 3)}"
            yield column.finding("categories", detail, [site])


def _coded_apart(
    column: SiteColumns, coded: Mapping[str, Mapping[str, int]], odd: list[str], recoded: list[str]
) -> Found:
    """The `odd` sites have codes of their own, which at the `recoded` stand for the usual ones."""
    if recoded:
        usual = usual_coding({site: own for site, own in coded.items() if site not in odd})
        here, there = (listing(sorted(codes), 5) for codes in (coded[recoded[0]], usual))
        others = column.others(odd)
        yield stop("categories", column.name, recoded, here=here, usual=there, others=others)
    else:
        yield column.finding("categories", f"{listing(odd, 4)}: {listing(coded[odd[0]], 3)}", odd)


def numbers(column: SiteColumns, per_site: bool) -> Found:
    """With `per_site` scaling, a site's unit and origin do not matter."""
    written = {sums.written for sums in column.filled.values()}
    coded = "padded" in written or (named_as_code(column.name) and not column.few)
    if "bounds" in written:
        yield column.finding("bounds")
    elif coded:
        yield column.finding("numeric-codes")
    if found := list(_doubtful_codes(column)):
        yield from found
        if any(isinstance(each, Stop) for each in found):
            return
    if coded or per_site:
        return
    if column.few:
        levels = {site: sums.levels for site, sums in column.filled.items()}
        named = {site: {str(n): rows for n, rows in own.items()} for site, own in levels.items()}
        if odd := numbered_apart(levels, column.sources):
            yield from _coded_apart(column, named, odd, renumbered(levels, odd))
            return
    yield from list(_units(column)) or list(_out_of_range(column)) or _mixed(column)


def _doubtful_codes(column: SiteColumns) -> Found:
    """A 0 or a 99 that stands out may be real, but hardly so if most sites never have it."""
    doubted = {site: sums.doubtful for site, sums in column.filled.items() if sums.doubtful}
    measured = [own for site, own in column.figures.items() if not column.filled[site].few]
    mean, spread = (float(f[0]) for f in mean_and_scale(measured)) if measured else (0, 1)
    for site, own in column.figures.items():
        if own["squares"] == [0] and own["mean"][0] in (0, -1) and abs(mean) > 2 * spread:
            doubted[site] = own["mean"]
    for code in sorted(set().union(*doubted.values())):
        sites = [site for site, codes in doubted.items() if code in codes]
        without = [
            site
            for site, sums in column.filled.items()
            if site not in sites and code not in sums.levels and not (code == 0 and sums.zeros)
        ]
        common = sum(column.filled[site].present for site in without) >= 10 * SURE
        foreign = common and 2 * len(without) >= len(column.filled)
        if column.few:  # a longer scale may honestly reach -1 at some sites only
            odd = all(len(column.filled[site].levels) <= 2 for site in without)
            foreign &= len(sites) <= max(1, len(column.filled) / 3)
        else:
            odd = abs(code - mean) > 2 * spread
            if foreign and (rest := [column.figures[s] for s in without if s in column.figures]):
                usual, scale = mean_and_scale(rest)
                foreign = abs(code - usual[0]) > 3.5 * scale[0]
            foreign |= code in (88, 99) or (code == 0 and bool(_VITAL.search(column.key)))
        if odd and foreign:
            yield stop("missing-code", column.name, sites, codes=f"{code:.15g}")
        elif odd or code:
            yield column.finding("missing-code", f"{code:.15g} at {listing(sites, 3)}", sites)


def _units(column: SiteColumns) -> Found:
    odd = other_units(sizes := column.sizes, column.sources)
    if sure := {site: multiple for site, multiple in odd.items() if multiple.sure}:
        yield units_stop(column.name, sure, [site for site in sizes if site not in odd])
    elif odd:
        detail = listing((f"{multiple.times} at {site}" for site, multiple in odd.items()), 3)
        yield column.finding("other-units", detail, list(odd))


def _out_of_range(column: SiteColumns) -> Found:
    """Of each target and, where the others can outvote it, of the farthest source."""
    figures = column.figures
    taught, suspects = [site for site in figures if site in column.sources], list(column.targets)
    if len(taught) > 2:
        means = np.array([figures[site]["mean"][0] for site in taught])
        suspects.append(taught.pop(int(np.abs(means - np.median(means)).argmax())))
    if column.few or not any(figures[site]["squares"][0] for site in taught):
        return
    for site in (site for site in suspects if site in figures):
        usual = (figures[s] for s in column.sources if s != site and s in figures)
        mean, spread = (float(each[0]) for each in mean_and_scale(usual))
        (count,), (here,), (squares,) = (figures[site][k] for k in ("count", "mean", "squares"))
        if count >= ENOUGH and apart(here, (squares / count) ** 0.5, mean, spread):
            facts = {"here": figure(here), "usual": figure(mean), "spread": figure(spread)}
            yield stop("out-of-range", column.name, [site], others=column.others([site]), **facts)


def _mixed(column: SiteColumns) -> Found:
    """Of a site whose values span powers of ten, where every other site's keep close together."""
    spreads = {site: sums.logs.spread for site, sums in column.filled.items() if sums.logs}
    if len(spreads) > 1:
        *others, site = sorted(spreads, key=spreads.__getitem__)
        enough = column.filled[site].present >= 3 * ENOUGH
        if enough and spreads[site] > max(0.8, 3.5 * spreads[others[-1]]):
            yield stop("mixed-values", column.name, [site], others=column.others([site]))


def apart(mean: float, spread: float, usual_mean: float, usual_spread: float) -> bool:
    """Whether two sets of values have next to none in common."""
    return abs(mean - usual_mean) > 3 * (max(spread, usual_spread) + usual_spread)
