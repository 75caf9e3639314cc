"""The sentences under a comparison's table."""

from collections.abc import Iterator, Mapping

import numpy as np

from fedmdmn.errors import listing
from fedmdmn.results.comparison import Standing, counted_targets
from fedmdmn.studies.batch import Batch
from fedmdmn.studies.layouts import Layout, layout_notes
from fedmdmn.studies.ranking import LINEAR
from fedmdmn.studies.selection import Candidate
from fedmdmn.studies.statistics import DIGITS
from fedmdmn.studies.trials import Probes, Template
from fedmdmn.tasks.task import Score

Chosen = Mapping[str, Mapping[str, Candidate]]
"""By row, then by target."""


def of_targets(
    template: Template, layouts: Mapping[str, Layout], probes: Probes, halved: bool
) -> Iterator[str]:
    """Which sites took part, and which of a target's rows were scored."""
    distinct = list(dict.fromkeys(layouts.values()))
    yield from layout_notes(template, distinct)
    if unscored := [t for layout in distinct for t in layout.targets if t not in layouts]:
        what = "Not scored" if probes.unseen else "Adapted to but not scored"
        yield f"{what}, for lack of labels: {listing(unscored)}."
    if probes.unseen:
        yield (
            "Domain generalisation: a target took no part in training, nor in scaling the inputs. "
            "It is scored as `predict` would treat a new site."
        )
    held_out = template.resolved.scenario.train.holdout
    if halved:
        yield (
            "Because some of the target's labels are used, every method is scored on one half of a "
            "target with no test split, and may use only the other (train.holdout: 0.5)."
        )
    elif not (probes.unseen or held_out or {*layouts} <= {*template.inventory.with_tests}):
        yield "A target with no test split is scored on the rows it adapted to, without labels."


def _varies(scores: list[float]) -> bool:
    return max(scores) - min(scores) > 1e-6


def of_methods(methods: dict[str, Standing]) -> Iterator[str]:
    counted = counted_targets(methods)
    if blank := [t for t in next(iter(methods.values())).targets if t not in counted]:
        yield f"Not counted, since the score is not defined there: {listing(blank)}."
    if LINEAR not in {entry.method for entry in methods.values()}:
        yield f"On inputs this large {LINEAR} is slow. For that baseline, add it to --methods."
    points = (point for entry in methods.values() for point in entry.label_curve)
    if counted and (many := sorted({point.labels for point in points if point.mean is None})):
        yield (
            f"No score for {listing(map(str, many))} target labels: some target has fewer among "
            "the rows that are not scored."
        )
    curves = [[p.mean for p in e.label_curve if p.mean is not None] for e in methods.values()]
    if (curves := [own for own in curves if own[1:]]) and not any(map(_varies, curves)):
        yield (
            "The target's labels left this score as it was. A few labels only recalibrate a model, "
            "which keeps the order of its risks: with two classes, --score brier shows the gain."
        )
    for method, entry in methods.items():
        if entry.chose:
            runs = listing(f"{name} in {count}" for name, count in entry.chose.items())
            yield f"{method} chose {runs} of its {sum(entry.chose.values())} runs."
        if entry.reference:
            yield f"{method} is a reference, and is not ranked: {entry.reference}."
        if entry.unguarded:
            yield f"{method} is unguarded: nothing undoes its adapting where that goes wrong."
        if entry.mean is None and counted:
            yield f"{method} has no mean or rank: a run failed, or its score is undefined."


def against_trivial(chosen: Chosen, score: Score, batch: Batch) -> Iterator[str]:
    """A method can rank first and still be of no use."""
    for method, by in chosen.items():
        pairs = [
            (own, batch.results[trial].targets[target].trivial[score.name])
            for target, candidate in by.items()
            for trial in candidate.trials
            if np.isfinite(own := batch.score(trial, target, score.name))
        ]
        if pairs:
            ours, trivial = np.array(pairs, dtype=float).mean(axis=0)
            if score.sign * round(ours - trivial, DIGITS) <= 0:
                yield (
                    f"On average {method} ({ours:.3f}) does no better than the trivial predictor "
                    f"({trivial:.3f}), which gives every row the same answer."
                )
