"""From every method's scores to its standing against the baseline."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fedmdmn.results.comparison import Cell, Contrast, Difference, Standing
from fedmdmn.studies.paired import estimate, over_targets
from fedmdmn.studies.statistics import DIGITS, mean, mean_ranks, number, spread
from fedmdmn.values import Floats

BASELINE, LINEAR = "fedavg", "linear"


def standings(
    tables: Mapping[str, Sequence[Floats]],
    targets: Sequence[str],
    sign: int,
    unranked: Collection[str],
    baseline: str = BASELINE,
) -> dict[str, Standing]:
    """Each method's entry in `comparison.json`, from its table for `paired` at each target.

    A cell that no method has is passed over. A method that lacks any other has no overall
    figures: they would be of easier or harder cells than the rest's.
    """
    scores = {method: np.stack([t[:, 0] for t in own]) for method, own in tables.items()}
    counted = np.asarray(np.isfinite(np.stack(list(scores.values()))).any(axis=0))
    rows = [t for t, seeds in enumerate(counted) if seeds.any()]
    whole_seeds = counted[rows].all(axis=0)
    means = {
        method: np.array([table[t, counted[t]].mean() for t in rows])
        for method, table in scores.items()
    }
    ranked = [m for m in scores if m not in unranked and mean(means[m]) is not None]
    places = mean_ranks(sign * np.stack([means[m] for m in ranked])) if ranked else ()
    ranks = dict(zip(ranked, map(float, places), strict=True))

    def against(method: str, other: str) -> tuple[Contrast, list[Difference]]:
        """Overall, and at each target."""
        each = [Difference(difference=None, interval=None) for _ in targets]
        compared = rows if method != other and other in tables else ()
        changes = {t: (tables[method][t] - tables[other][t])[counted[t]] for t in compared}
        for t, own in changes.items():
            if mean(own[:, 0]) is not None and (found := estimate(own)):
                each[t] = Difference(difference=found.mean, interval=found.interval)
        by_target = np.array([each[t].difference for t in rows], dtype=float)
        difference, worse = mean(by_target), int((sign * by_target.round(DIGITS) < 0).sum())
        overall = Contrast(
            difference=difference,
            interval=each[rows[0]].interval
            if len(rows) == 1
            else over_targets([*changes.values()]),
            worse=None if difference is None else worse,
        )
        return overall, each

    entries = {}
    for method, table in scores.items():
        overall, each = against(method, baseline)
        complete = mean(means[method]) is not None
        entries[method] = Standing(
            mean=mean(means[method]),
            spread=spread(table[rows][:, whole_seeds].mean(axis=0)) if complete else None,
            **dict(overall),
            rank=ranks.get(method),
            against_linear=against(method, LINEAR)[0],
            targets={
                target: Cell(
                    mean=mean(table[t, counted[t]]),
                    spread=spread(table[t, counted[t]]),
                    **dict(each[t]),
                    scores=list(map(number, table[t])),
                )
                for t, target in enumerate(targets)
            },
        )
    return entries
