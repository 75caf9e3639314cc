"""A forest plot of the rehearsals, above the forecasts that they bear out."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedmdmn.reports.figures.canvas import GREY, legend, panel, rule_rows
from fedmdmn.reports.page import COLOURS
from fedmdmn.reports.words import short
from fedmdmn.results.run import RehearsalScores
from fedmdmn.results.sites import Target
from fedmdmn.tasks.task import Score


def rehearsal_forest(
    score: Score, rehearsals: Sequence[RehearsalScores], targets: Mapping[str, Target]
) -> Figure:
    """A row for each rehearsal that defines `score`, and then one for each target."""
    name, handles = score.name, {}
    defined = [r for r in rehearsals if name in r.scores and name in r.implied]
    known = sorted(defined, key=lambda r: r.scores[name] or 0)
    count = len(known) + len(targets)
    figure, axes = panel(4.4, 0.45 + count * (0.26 if count <= 12 else 0.18))
    if known:
        rows, true = range(len(known)), np.array([r.scores[name] for r in known])
        lows, highs = zip(*(r.ranges[name] for r in known), strict=True)
        axes.hlines(rows, lows, highs, colors=COLOURS[0])
        handles["scored in rehearsal"] = axes.plot(true, rows, "s", color=COLOURS[0], ms=4)[0]
        implied = [r.implied[name] for r in known]
        handles["implied without labels"] = axes.plot(implied, rows, "o", color=GREY, mfc="none")[0]
    places = [len(known) + 0.5 + i for i in range(len(targets))]
    for row, entry in zip(places, targets.values(), strict=True):
        forecast = entry.forecast[name]
        if forecast.range:
            axes.hlines(row, *forecast.range, colors=COLOURS[1], linewidth=3)
        handles["forecast"] = axes.plot(forecast.estimate or 0, row, "D", color=COLOURS[1], ms=8)[0]
        if own := entry.measure(name):
            handles["scored at the target"] = axes.plot(own.value, row, "k|", ms=13, mew=2)[0]
    names = [f"{short(r.site)} ({r.n:,})" for r in known] + [short(t) for t in targets]
    axes.set_yticks([*range(len(known)), *places], names)
    for label in axes.get_yticklabels()[len(known) :]:
        label.set_fontweight("bold")
    axes.set(ylim=(places[-1] + 0.8, -0.8), xlabel=score.words)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    if score.form == "percentage":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    rule_rows(axes)
    legend(axes, list(handles.values()), list(handles))
    return figure
