"""Estimates with their intervals, as a figure and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedmdmn.reports.figures.canvas import MARKERS, legend, line_style, panel, rule_rows
from fedmdmn.reports.page import COLOURS, Tone
from fedmdmn.reports.words import VERDICTS, amount, short
from fedmdmn.results.study import Estimate
from fedmdmn.tasks import score_named

MOST_ROWS = 50
_MARKS: dict[Tone, tuple[str, str]] = {
    "bad": (COLOURS[1], "X"),
    "plain": ("#68727b", "o"),
    "good": (COLOURS[0], "s"),
}
EFFECTS: dict[Tone, str] = dict(zip(_MARKS, VERDICTS.values(), strict=True))


@dataclass(frozen=True)
class Gain:
    """A change in a score, signed so that above zero is better."""

    mean: float
    interval: Sequence[float] | None

    @property
    def tone(self) -> Tone:
        low, high = self.interval or (0, 0)
        return "good" if low > 0 else "bad" if high < 0 else "plain"

    def reversed(self) -> "Gain":
        return Gain(-self.mean, self.interval and sorted(-end for end in self.interval))


@dataclass(frozen=True)
class Scale:
    """How changes in one score are written."""

    key: str

    @property
    def words(self) -> str:
        return score_named(self.key).words

    @property
    def percent(self) -> bool:
        return score_named(self.key).form == "percentage"

    @property
    def label(self) -> str:
        change = "fall" if score_named(self.key).sign < 0 else "gain"
        return f"{change} in {self.words}" + " (points)" * self.percent

    def number(self, value: float) -> str:
        size = abs(value)
        text = f"{size * 100:.1f}" if self.percent else amount(size)
        text = f"{size:.3f}" if score_named(self.key).form == "fraction" else text
        return "\N{MINUS SIGN}" * (value < 0) + text

    def span(self, gain: Gain) -> str:
        return " to ".join(map(self.number, gain.interval or ()))

    def said(self, gain: Gain) -> str:
        """Such as `3.1 points better (95% interval 1.0 to 5.2)`."""
        way, gain = ("better", gain) if gain.mean >= 0 else ("worse", gain.reversed())
        interval = ""
        if gain.interval:
            low, high = (self.number(abs(end)) for end in gain.interval)
            other = "worse" if way == "better" else "better"
            ends = f"{low} {other} to {high} {way}" if gain.interval[0] < 0 else f"{low} to {high}"
            interval = f" (95% interval {ends})"
        return f"{self.number(gain.mean)}{' points' * self.percent} {way}{interval}"


def forest(
    gains: Mapping[str, Gain], scale: Scale, words: Mapping[Tone, str], title: str
) -> Figure:
    """A row an estimate, worst first. Of very many, those at the two ends."""
    names = sorted(gains, key=lambda name: gains[name].mean)
    if len(names) > MOST_ROWS:
        title += f" ({MOST_ROWS // 2} at each end, of {len(names):,})"
        del names[MOST_ROWS // 2 : -MOST_ROWS // 2]
    figure, axes = panel(4.6, 0.25 + len(names) * (0.26 if len(names) <= 12 else 0.17))
    axes.axvline(0, color="black", linewidth=0.8)
    factor, handles = 100 if scale.percent else 1, {}
    for tone, (colour, marker) in _MARKS.items():
        rows = {row: gains[name] for row, name in enumerate(names) if gains[name].tone == tone}
        if not rows:
            continue
        ends = [gain.interval or (gain.mean, gain.mean) for gain in rows.values()]
        lows, highs = ([factor * end for end in side] for side in zip(*ends, strict=True))
        axes.hlines(list(rows), lows, highs, colors=colour)
        means = [factor * gain.mean for gain in rows.values()]
        handles[words[tone]] = axes.plot(means, list(rows), marker, color=colour)[0]
    axes.set_yticks(range(len(names)), [short(name, 32) for name in names])
    axes.set(ylim=(len(names) - 0.3, -0.7), xlabel=scale.label, title=title)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    rule_rows(axes)
    legend(axes, list(handles.values()), list(handles))
    return figure


def bands(
    x: Sequence[float], lines: Mapping[str, Sequence[Estimate | None]], scale: Scale, width: float
) -> tuple[Figure, Axes]:
    """Estimates along `x`, with their intervals. One that is missing leaves a gap."""
    figure, axes = panel(width, 2.0)
    nan, handles = float("nan"), []
    for number, estimates in enumerate(lines.values()):
        means = [e.mean if e else nan for e in estimates]
        lows, highs = zip(
            *(e.interval if e and e.interval else (nan, nan) for e in estimates), strict=True
        )
        style, marker = line_style(number), MARKERS[number % len(MARKERS)]
        axes.fill_between(x, lows, highs, color=style["color"], alpha=0.15, linewidth=0)
        handles += axes.plot(x, means, marker=marker, markersize=4, **style)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if scale.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(lines) > 1:
        legend(axes, handles, list(lines))
    return figure, axes
