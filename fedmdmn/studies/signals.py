"""What a run says of each source without a target's labels, and whether that told the truth."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from fedmdmn.errors import Notice
from fedmdmn.results.run import RunResult
from fedmdmn.results.sites import Bound
from fedmdmn.results.study import (
    Agreement,
    Correlation,
    Matrix,
    RaisedWarning,
    StudiedSource,
    StudiedTarget,
)
from fedmdmn.studies.statistics import DIGITS, auc, mantel, mean, spearman
from fedmdmn.tasks import task_class

Distances = dict[str, dict[str, float | None]]
SUSPECT = {
    "matching_weight": -1,
    "distance": 1,
    "source_error": 1,
    "label_conflict": 1,
    "trained_weight": -1,
}
"""Each signal, and the way in which it moves for a source to be wary of."""
_SCORED = "no-better-than-trivial"
"""The one warning that rests on a target's labels, and so is no signal."""


def source_error(result: RunResult, source: str) -> float | None:
    """A source's error on its validation rows."""
    return task_class(result.task).error(result.sources[source].scores)


def _average(values: Iterable[float | None]) -> float | None:
    return mean([value for value in values if value is not None])


def distance(results: Sequence[RunResult], site: str, other: str) -> float | None:
    return _average(result.distances.get(site, {}).get(other) for result in results)


def signals(results: Sequence[RunResult], target: str, source: str) -> dict[str, float | None]:
    """Means over the runs, which differ in their seed."""
    return {
        "matching_weight": _average(r.matching_weights[target][source] for r in results),
        "distance": distance(results, target, source),
        "source_error": _average(source_error(r, source) for r in results),
        "label_conflict": _average((r.label_conflict or {}).get(source) for r in results),
        "trained_weight": _average(r.trained_weights[target][source] for r in results),
    }


def bound(results: Sequence[RunResult], target: str) -> Bound:
    bounds = [result.targets[target].bound for result in results]
    return Bound(
        source_error=_average(own.source_error for own in bounds),
        distance=_average(own.distance for own in bounds),
    )


def agreement(
    sources: Mapping[str, StudiedSource], planted: Collection[str]
) -> dict[str, Agreement]:
    """How well each signal ranks a target's sources as their effects, or the planted harms, do."""
    found = {}
    for signal, sign in SUSPECT.items():
        suspicion = {
            site: sign * value
            for site, own in sources.items()
            if (value := own.signals[signal]) is not None
        }
        harm = {s: -round(e.mean, DIGITS) for s in suspicion if (e := sources[s].effect)}
        wary = [suspicion[site] for site in harm]
        found[signal] = Agreement(
            spearman=spearman(wary, list(harm.values())),
            auc=auc(wary, [sources[site].verdict == "harmful" for site in harm]),
            auc_planted=auc(list(suspicion.values()), [site in planted for site in suspicion]),
        )
    return found


def distances(results: Sequence[RunResult]) -> Distances:
    sites = list(dict.fromkeys(site for result in results for site in result.sites))
    return {s: {d: distance(results, s, d) for d in sites if d != s} for s in sites}


def correlations(
    far: Distances, entries: Mapping[str, StudiedTarget], transfer: Matrix | None, sign: int
) -> dict[str, Correlation | None]:
    """Of transfer, and of effects, with the distances between sites."""
    measured = {target: entry.effects("effect") for target, entry in entries.items()}
    effects: Matrix = {s: {t: own.get(s) for t, own in measured.items()} for s in entries}

    def correlation(matrix: Matrix, sign: int) -> Correlation | None:
        """Over the sites that are both a source and a scored target."""
        both = [s for s in matrix if s in far and any(row.get(s) for row in matrix.values())]
        both = [s for s in both if any(matrix[s].values())]
        cells = [(s, t) for s in both for t in both]
        apart = np.array([far[s].get(t, 0) for s, t in cells], dtype=float)
        means = [0 if s == t else own.mean if (own := matrix[s].get(t)) else None for s, t in cells]
        merits, shape = sign * np.array(means, dtype=float), (len(both), len(both))
        whole = np.isfinite(apart + merits).all()
        return mantel(apart.reshape(shape), merits.reshape(shape)) if whole else None

    return {"transfer": correlation(transfer or {}, sign), "effect": correlation(effects, 1)}


def warnings(results: Sequence[RunResult]) -> list[RaisedWarning]:
    """For each site and kind, those of the first run that raised any: one a column, say."""
    first: dict[tuple[str | None, str], list[Notice]] = {}
    seeds: Counter[tuple[str | None, str]] = Counter()
    for result in results:
        raised: dict[tuple[str | None, str], list[Notice]] = {}
        for warning in result.warnings:
            if warning.kind != _SCORED:
                raised.setdefault((warning.site, warning.kind), []).append(warning)
        seeds.update(raised.keys())
        first |= {key: alike for key, alike in raised.items() if key not in first}
    return [
        RaisedWarning(**asdict(warning), seeds=seeds[key])
        for key, alike in first.items()
        for warning in alike
    ]
