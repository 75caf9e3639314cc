"""Which sources a model leaned on: the weights that trained it."""

from collections.abc import Iterator

from fedmdmn.reports.figures.canvas import Canvas, panel
from fedmdmn.reports.figures.curves import MOST_TARGETS
from fedmdmn.reports.page import COLOURS, Block
from fedmdmn.reports.words import joined, short, weight
from fedmdmn.results.run import RunResult

MOST_BARS = 20
_KINDS = {
    "labels": "each source's share of the labelled loss",
    "matching": "how strongly training drew the target towards each source (the labels were "
    "shared as the table shows)",
}


def reliance(result: RunResult, canvas: Canvas) -> Iterator[Block]:
    """Nothing for a lone source, or for a stored run with no trained weights."""
    trained = result.trained_weights if len(result.sources) > 1 else {}
    distinct: dict[tuple[float, ...], list[str]] = {}
    for target, weights in trained.items():
        distinct.setdefault(tuple(weights.values()), []).append(target)
    for number, targets in enumerate(list(distinct.values())[:MOST_TARGETS], 1):
        weights = trained[targets[0]]
        order = sorted(weights, key=lambda site: -weights[site])[:MOST_BARS]
        figure, axes = panel(3.6, 0.2 + 0.22 * len(order))
        bars = axes.barh(range(len(order)), [weights[s] for s in order], color=COLOURS[0])
        axes.bar_label(bars, [weight(weights[site]) for site in order], padding=3, size=8)
        axes.set_yticks(range(len(order)), [short(site) for site in order])
        axes.set(xlabel="trained weight", title=f"For {short(joined(targets, 2), 48)}")
        axes.invert_yaxis()
        cut = f" These are the largest {MOST_BARS}." * (len(weights) > MOST_BARS)
        yield canvas.picture(
            f"trained-weights-{number}",
            figure,
            f"The weights that trained the model: {_KINDS[result.trained_by]}, averaged over "
            f"the rounds.{cut} A large weight shows reliance, not benefit; a study measures that.",
        )
