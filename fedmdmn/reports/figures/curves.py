"""A run's course over its rounds, from `metrics.jsonl`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedmdmn.reports.figures.canvas import Canvas, legend, line_style, panel
from fedmdmn.reports.page import Picture
from fedmdmn.reports.words import short
from fedmdmn.results.run import RunResult
from fedmdmn.tasks import score_named
from fedmdmn.tasks.task import task_in
from fedmdmn.values import Json

MOST_LINES = 6
MOST_TARGETS = 4
MOST_POINTS = 200


def _over_rounds(width: float, what: str) -> tuple[Figure, Axes]:
    figure, axes = panel(width, 1.9)
    axes.set(xlabel="round", ylabel=what)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    return figure, axes


def _lines(axes: Axes, rounds: Sequence[int], lines: Mapping[str, Sequence[float]]) -> None:
    """Name the first few lines, and draw the others in grey."""
    names = list(lines)[:MOST_LINES]
    marker = "o" if len(rounds) == 1 else None
    handles = [
        axes.plot(rounds, lines[name], marker=marker, **line_style(number))[0]
        for number, name in enumerate(names)
    ]
    if rest := [np.column_stack([rounds, line]) for line in list(lines.values())[MOST_LINES:]]:
        grey = LineCollection(rest, colors="#c5cbd1", linewidths=0.7, zorder=1)
        axes.add_collection(grey)
        axes.autoscale_view()
        legend(axes, [*handles, grey], [*names, f"{len(rest):,} more"])
    else:
        legend(axes, handles, names)


def _are_matching_weights(logged: object, result: RunResult) -> bool:
    shape = (len(result.sites),)
    return isinstance(logged, dict) and all(
        np.shape(logged.get(t, ())) == shape for t in result.targets
    )


def weight_courses(result: RunResult, metrics: list[Json], canvas: Canvas) -> Iterator[Picture]:
    # A plug-in method may log something else under the same name.
    lines = [line for line in metrics if _are_matching_weights(line.get("weights"), result)]
    lines = lines[:: -max(1, len(lines) // MOST_POINTS)][::-1]
    for number, target in enumerate(list(result.targets)[:MOST_TARGETS] if lines else (), 1):
        course = np.array([line["weights"][target] for line in lines]).T
        by_site = {result.sites[i]: course[i] for i in np.argsort(-course.mean(axis=1))}
        del by_site[target]
        figure, axes = _over_rounds(5.6, "matching weight")
        _lines(axes, [line["round"] for line in lines], by_site)
        axes.set_ylim(bottom=0)
        axes.set_title(f"Weights given by {short(target)}")
        yield canvas.picture(
            f"weights-by-round-{number}",
            figure,
            f"The weights that {target} used in each round. Training draws the sites together, so "
            "these can drift from the likeness weights, measured before it.",
        )


_LOSSES = {
    "loss": ("labelled loss", "The loss on the sources' labelled rows. It should fall."),
    "domain_loss": (
        "domain loss",
        "The loss by which this method draws the sites together. Its scale and direction are "
        "the method's own.",
    ),
}
_CRITIC = (
    "How far apart the critic finds the sites. It rises while the critic learns, and falls if "
    "the sites are drawn together."
)


def learning_curves(result: RunResult, metrics: list[Json], canvas: Canvas) -> Iterator[Picture]:
    for key, (what, caption) in _LOSSES.items():
        points = [
            (line["round"], line[key]) for line in metrics if isinstance(line.get(key), float)
        ]
        if len(points) > 1:  # a model that is solved in one round has no course
            if key == "domain_loss" and any("weights" in line for line in metrics):
                caption = _CRITIC
            figure, axes = _over_rounds(3.2, what)
            axes.plot(*zip(*points, strict=True), **line_style(0))
            yield canvas.picture(key.replace("_", "-"), figure, caption)
    checks = {line["round"]: line["validation"] for line in metrics if "validation" in line}
    scores = {
        site: [check[site]["score"] for check in checks.values()]
        for site, first in next(iter(checks.values()), {}).items()
        if "score" in first
    }
    if scores and len(metrics) > 1:
        shown = score_named("accuracy") if result.classes else task_in(result).scores[0]
        figure, axes = _over_rounds(5.6, shown.words)
        worst_first = sorted(scores, key=lambda site: shown.sign * scores[site][-1])
        _lines(axes, list(checks), {site: scores[site] for site in worst_first})
        if shown.form == "percentage":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        yield canvas.picture(
            "validation",
            figure,
            "Each source's score on rows kept out of training, worst first. No target's labels "
            "are used here.",
        )
