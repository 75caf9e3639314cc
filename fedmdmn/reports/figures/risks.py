"""Predicted risks against what happened, from the totals that a target sent."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import PercentFormatter

from fedmdmn.reports.figures.canvas import GREY, MARKERS, Canvas, legend, line_style, panel
from fedmdmn.reports.figures.curves import MOST_TARGETS
from fedmdmn.reports.page import COLOURS, Picture, Table
from fedmdmn.reports.words import counted, short
from fedmdmn.results.run import RunResult

_RISK_GROUPS = (["all"], ["lower risk", "higher risk"], ["low risk", "middle risk", "high risk"])


def calibration_plots(result: RunResult, canvas: Canvas) -> Iterator[Picture]:
    binned = [(name, own.calibration) for name, own in result.targets.items() if own.calibration]
    for number, (name, bins) in enumerate(binned[:MOST_TARGETS], 1):
        expected, observed = np.array([(each.expected, each.observed) for each in bins]).T
        ends = np.array([each.interval for each in bins])
        top = min(1.0, 1.05 * max(expected.max(), ends.max()))
        figure, axes = panel(2.8, 2.8)
        axes.plot([0, top], [0, top], color=GREY, linestyle="--", linewidth=1)
        axes.vlines(expected, *ends.T, color=COLOURS[0], linewidth=1, clip_on=False)
        axes.plot(expected, observed, "o", color=COLOURS[0], markersize=4, clip_on=False)
        axes.set(xlim=(0, top), ylim=(0, top), title=short(name), xlabel="predicted risk")
        axes.set_ylabel(f"observed: {short(result.event, 32)}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.08 else None))
        yield canvas.picture(
            f"calibration-{number}",
            figure,
            f"Calibration at {name}: its rows in {counted(len(bins), 'bin')} by predicted risk, "
            "with 95% intervals. On the dashed line the risks are right; above it they are too "
            "low, and below it too high.",
        )


def survival_curves(result: RunResult, canvas: Canvas) -> Iterator[Picture | Table]:
    followed = [(name, own.curves) for name, own in result.targets.items() if own.curves]
    for number, (name, curves) in enumerate(followed[:MOST_TARGETS], 1):
        if not (times := sorted({point.time for curve in curves for point in curve.at})):
            continue
        (figure, axes), handles, names = panel(4.2, 2.6), [], _RISK_GROUPS[len(curves) - 1]
        for i, curve in enumerate(curves):
            points = [(p.time, p.survival, *p.interval) for p in curve.at]
            time, survival, low, high = np.array([(0, 1, 1, 1), *points]).T
            style = line_style(i)
            axes.fill_between(time, low, high, color=style["color"], alpha=0.15, linewidth=0)
            handles += axes.plot(time, survival, marker=MARKERS[i], ms=3.5, clip_on=False, **style)
        axes.set(xlim=(0, times[-1]), title=short(name), xlabel="time", ylabel="free of the event")
        axes.set_ylim(max(0, axes.get_ylim()[0]), 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        legend(axes, handles, names)
        yield canvas.picture(
            f"survival-{number}",
            figure,
            f"Survival at {name}, in {counted(len(curves), 'group')} by predicted risk, with 95% "
            "intervals. The further apart the curves, the better the model. They are Kaplan-Meier "
            "estimates at the marked times only, so no row's own time left the site.",
        )
        yield Table(
            ("group", "rows", "events", *(f"{time:g}" for time in times)),
            [
                (
                    group,
                    *(f"{count:,}" for count in (curve.rows, curve.events)),
                    *({p.time: f"{p.at_risk:,}" for p in curve.at}.get(t, "") for t in times),
                )
                for group, curve in zip(names, curves, strict=True)
            ],
            f"Each group at {name}, and its rows still at risk at each time.",
        )
