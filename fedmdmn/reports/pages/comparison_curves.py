"""A comparison's curves: each method's score against rounds, bytes and the target's labels."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from fedmdmn.reports import words
from fedmdmn.reports.figures.canvas import MARKERS, Canvas, legend, line_style, panel
from fedmdmn.reports.figures.intervals import Scale
from fedmdmn.reports.page import Picture
from fedmdmn.results.comparison import Comparison, CurvePoint

_ONLY_SCORE = "The targets' labels only score these points: no round is chosen by them."
_AXES = {
    "round": ("round", f"A run that has ended keeps its last score. {_ONLY_SCORE}"),
    "bytes": (
        "bytes so far, to and from all sites",
        "The same points, against the method's own traffic.",
    ),
    "labels": (
        "labels that the target hands over",
        "Each finished model is taught with labels drawn at random, as by `fedmdmn adapt`. Their "
        "rows are never scored.",
    ),
}


def curves(saved: Comparison, names: Mapping[str, str], canvas: Canvas) -> Iterator[Picture]:
    """`names` say how each method is shown."""
    for axis in _AXES:
        lines = {
            names[label]: own.label_curve if axis == "labels" else own.round_curve
            for label, own in saved.methods.items()
        }
        if any(point.mean is not None for line in lines.values() for point in line):
            yield _picture(axis, lines, Scale(saved.score), canvas)


def _picture(
    axis: str, lines: Mapping[str, Sequence[CurvePoint]], scale: Scale, canvas: Canvas
) -> Picture:
    figure, axes = panel(4.6, 2.2)
    handles = {}
    for number, (name, points) in enumerate(lines.items()):
        if not points:
            continue
        table = [(getattr(point, axis), point.mean, point.spread) for point in points]
        (x, means, spreads), style = np.array(table, dtype=float).T, line_style(number)
        lows, highs, colour = means - spreads, means + spreads, style["color"]
        if (x == x[0]).all():  # as for linear, which sends all its bytes before the first round
            axes.vlines(x[-1], lows[-1], highs[-1], color=colour, alpha=0.15, lw=8)
        else:
            axes.fill_between(x, lows, highs, color=colour, alpha=0.15, lw=0)
        marker = MARKERS[number % len(MARKERS)]
        size = 4 if len(points) > 1 else 7
        (handles[name],) = axes.plot(x, means, marker=marker, markersize=size, **style)
    if axis == "labels":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5]))
    else:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        fine = axis == "round" or high < 100 * low
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if fine else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        written = words.size if axis == "bytes" else "{:g}".format
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: written(value)))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if scale.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    label, caption = _AXES[axis]
    axes.set(xlabel=label, ylabel=scale.words)
    legend(axes, list(handles.values()), list(handles))
    lead = "Means over seeds and targets; a band is one standard deviation over seeds."
    return canvas.picture(f"curve-{axis}", figure, f"{lead} {caption}")
