"""A validation's figures: forest plots, and calibration and decision curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedmdmn.reports.figures.canvas import GREY, legend, panel
from fedmdmn.reports.page import COLOURS
from fedmdmn.reports.words import short
from fedmdmn.results.record import Interval
from fedmdmn.results.validation import NetBenefit, Pooled, Validation
from fedmdmn.tasks.task import Score

MOST_SITES = 60
IDEAL = {"calibration_slope": 1, "observed_expected": 1, "mean_error": 0}


def written(score: Score, value: float) -> str:
    """A ratio has two decimals, so that a column of them lines up."""
    ratio = IDEAL.get(score.name) == 1 and abs(value) < 100
    return f"{value:z.2f}" if ratio else score.written(value)


def spanned(score: Score, interval: Interval | None) -> str:
    return " to ".join(written(score, end) for end in interval or ())


def with_interval(score: Score, value: float | None, interval: Interval | None) -> str:
    if value is None:
        return ""
    return written(score, value) + f" ({spanned(score, interval)})" * bool(interval)


@dataclass(frozen=True)
class Line:
    """One row of a forest plot."""

    name: str
    value: float
    interval: Interval
    rows: int


def forest(score: Score, lines: Sequence[Line], pooled: Pooled) -> Figure:
    """The lines, with marks that grow with their rows, above the pooled score and a new site's."""
    count, most = len(lines), max(line.rows for line in lines)
    figure, axes = panel(3.4, 0.3 + (count + 2.5) * (0.25 if count <= 12 else 0.17))
    values, (lows, highs) = [e.value for e in lines], zip(*(e.interval for e in lines), strict=True)
    axes.hlines(range(count), lows, highs, colors=COLOURS[0], linewidth=1)
    sizes = [8 + 42 * (line.rows / most) ** 0.5 for line in lines]
    axes.scatter(values, range(count), sizes, marker="s", color=COLOURS[0], zorder=3)
    places, names = list(map(float, range(count))), [short(line.name, 28) for line in lines]
    figures = [with_interval(score, line.value, line.interval) for line in lines]
    if pooled.estimate is not None and (interval := pooled.interval):
        row, corners = count + 0.5, [interval[0], pooled.estimate, interval[1], pooled.estimate]
        axes.fill(corners, [row, row - 0.4, row, row + 0.4], color="black")
        axes.axvline(pooled.estimate, color=GREY, linewidth=0.8)
        places, names = [*places, row], [*names, "pooled"]
        figures.append(with_interval(score, pooled.estimate, interval))
    if pooled.prediction:
        axes.hlines(count + 1.6, *pooled.prediction, colors=COLOURS[1], linewidth=3)
        places, names = [*places, count + 1.6], [*names, "at a new site"]
        figures.append(spanned(score, pooled.prediction))
    if score.name in IDEAL:
        axes.axvline(IDEAL[score.name], color="black", linewidth=0.8, linestyle="--")
    # One small site's interval must not squeeze all the others.
    reach = 1.5 * float(np.median(np.subtract(highs, lows)))
    left, right = axes.get_xlim()
    axes.set_xlim(max(left, min(values) - reach), min(right, max(values) + reach))
    axes.set(ylim=(places[-1] + 0.8, -0.8), xlabel=score.words)
    beside = axes.secondary_yaxis("right")
    for side, labels in ((axes, names), (beside, figures)):
        side.set_yticks(places, labels)
        side.tick_params(axis="y", length=0)
        for label in side.get_yticklabels()[count:]:
            label.set_fontweight("bold")
    axes.spines.left.set_visible(False)
    beside.spines.right.set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if score.form == "percentage":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def calibration(validation: Validation) -> Figure:
    """Each site's bins in grey, behind those of all sites together."""
    figure, axes = panel(3.0, 3.0)
    own = [site.calibration for site in validation.sites.values() if site.calibration]
    for bins in own:
        points = np.array([(each.expected, each.observed) for each in bins]).T
        faint = axes.plot(*points, ".-", color=GREY, alpha=0.45, linewidth=0.6, markersize=2.5)
    points = np.array([(each.expected, each.observed) for each in validation.calibration]).T
    joint = axes.plot(*points, "o-", color=COLOURS[0], markersize=4.5, linewidth=1.8, zorder=3)
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    low, high, what = min(ends), max(ends), short(validation.outcome, 32)
    axes.set(xlabel=f"predicted {what}", ylabel=f"observed {what}")
    if validation.task != "regression":
        low, high = 0, min(high, 1)
        axes.set(xlabel="predicted risk", ylabel=f"observed: {what}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
            axis.set_major_formatter(PercentFormatter(1, decimals=0 if high > 0.08 else None))
    ideal = axes.plot([low, high], [low, high], color="black", linestyle="--", linewidth=0.8)
    axes.set(xlim=(low, high), ylim=(low, high))
    legend(axes, [*joint, *faint, *ideal], ["all sites", "one site", "ideal"])
    return figure


def decisions(curve: Sequence[NetBenefit]) -> Figure:
    """Up to the last threshold at which the model treats anyone."""
    figure, axes = panel(3.6, 2.6)
    last = max((number for number, each in enumerate(curve) if each.model), default=0)
    points = [(each.threshold, each.model, each.treat_all) for each in curve[: last + 2]]
    thresholds, model, everyone = np.array(points).T
    handles = axes.plot(thresholds, model, color=COLOURS[0], linewidth=1.8, zorder=3)
    handles += axes.plot(thresholds, everyone, color=COLOURS[1], linestyle="--")
    handles.append(axes.axhline(0, color="black", linewidth=0.8))
    top = max(model.max(), everyone.max(), 0.01)
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.12 * top, 1.08 * top), ylabel="net benefit")
    axes.set_xlabel("risk from which to treat")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes, handles, ["follow the model", "treat everyone", "treat no one"])
    return figure
