"""Warnings about a finished model. Only the last needs a target's labels."""

from collections.abc import Iterator, Mapping

from fedmdmn.core.plan import Plan
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.errors import Notice
from fedmdmn.results.sites import Target
from fedmdmn.tasks.task import Task
from fedmdmn.values import Json

FAR = 2.0
"""A target is far when its nearest source is this many times as far as sources are apart."""
ENOUGH_ROWS = 20
"""With fewer, one class for every row of a target is no surprise."""


def far_targets(plan: Plan, distances: Distances) -> Iterator[Notice]:
    """Targets much farther from their nearest source than any source may be from its own."""
    sources = ~plan.is_target()
    if len(plan.sources) < 2:
        return
    for target in plan.targets:
        ratio = distances.remoteness(plan.index[target], sources)
        if ratio > FAR:
            yield Notice(
                target,
                "far-target",
                f'"{target}" is {ratio:.1f} times as far from its nearest source as any source is '
                "from another. Their scores say little about it; check its units and coding.",
            )


def worsening(plan: Plan, curve: list[Json], targets: Mapping[str, Target]) -> Iterator[Notice]:
    """Signs that adapting did harm: the sources' accuracy fell, or a target's classes merged."""
    points = [line["validation"] for line in curve if "validation" in line]
    if not plan.labels.classes or len(points) < 4:
        return
    scored = [site for site in plan.sources if "score" in points[0][site]]
    means = [sum(point[s]["score"] for s in scored) / max(len(scored), 1) for point in points]
    if max(means) - means[-1] > 0.1:
        yield Notice(
            None,
            "alignment-hurts",
            f"The sources' own accuracy fell from {max(means):.0%} to {means[-1]:.0%} as the sites "
            "were drawn together. Compare with fedavg, or adapt less strongly.",
        )
    for target in plan.targets:
        largest = [max(point[target]["predicted_shares"]) for point in points]
        # The curve sees every nth row, and in a sorted file those can all be of one class.
        largest[-1] = max(targets[target].predicted_shares)
        if largest[-1] > max(0.9 if len(plan.labels.classes) > 2 else 0.99, min(largest) + 0.25):
            yield Notice(
                target,
                "alignment-hurts",
                f'The predictions for "{target}" collapsed onto one class during training '
                f"({largest[-1]:.0%} of rows, from {min(largest):.0%}). Compare with fedavg.",
            )


def one_class(plan: Plan, target: str, entry: Target) -> Iterator[Notice]:
    """A target whose rows all get one class, which accuracy hides when the others are rare."""
    shares = entry.predicted_shares or [0]
    if max(shares) >= 0.995 and entry.n >= ENOUGH_ROWS:
        other = ", or set threshold to the risk at which you would act" * (len(shares) == 2)
        yield Notice(
            target,
            "one-class",
            f'At "{target}" the model names "{plan.labels.classes[shares.index(max(shares))]}" for '
            f"{max(shares):.1%} of rows, so it finds hardly any row of another class. Rank rows by "
            f"their probabilities instead{other}; if the method adapts, try fedavg too.",
        )


def no_better_than_trivial(task: Task, target: str, entry: Target) -> Iterator[Notice]:
    lead = task.scores[0]
    own, trivial = entry.scores[lead.name], entry.trivial.get(lead.name)
    if own is not None and trivial is not None and lead.sign * own <= lead.sign * trivial:
        yield Notice(
            target,
            "no-better-than-trivial",
            f'At "{target}" the model ({lead.brief} {lead.written(own)}) does no better than '
            f"always {task.trivial} ({lead.written(trivial)}).",
        )
