"""A study's curves, and its matrices of sources by targets."""

from collections.abc import Iterator

import numpy as np

from fedmdmn.reports import words
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.heat import heat_map
from fedmdmn.reports.figures.intervals import Gain, Scale, bands
from fedmdmn.reports.page import Picture
from fedmdmn.reports.words import DOSES, short
from fedmdmn.results.study import Study
from fedmdmn.tasks import score_named

_AXES = {"strength": "strength of the fault", "sources": "sources with the fault"}


def nearest(saved: Study, name: str, number: int, canvas: Canvas) -> Iterator[Picture]:
    if not (steps := saved.targets[name].nearest):
        return
    counts, scale = range(1, len(steps) + 1), Scale(saved.score)
    figure, axes = bands(counts, {saved.method: [step.score for step in steps]}, scale, 6.4)
    axes.set(xlabel="sources, nearest first", ylabel=scale.words)
    if len(steps) <= 40:
        added = [f"+ {short(step.added)}" for step in steps]
        axes.set_xticks(counts, added, rotation=90 * (sum(map(len, added)) > 60))
    caption = f"The score at {name} as sources are added. The band is a 95% interval."
    yield canvas.picture(f"nearest-{number}", figure, caption)


def doses(saved: Study, name: str, number: int, canvas: Canvas) -> Iterator[Picture]:
    """A stored study may have one curve only: its method's score against the strength."""
    scale = Scale(saved.score)
    for which, harm in enumerate(saved.targets[name].dose or (), 1):
        what = "loss of" if harm.curves else ""
        what = f"{'rise in' if what and not saved.higher_is_better else what} {scale.words}"
        alone = {"strength": {saved.method: harm.points}}
        for dose, curves in (harm.curves or alone).items():
            amounts = [point.dose for point in next(iter(curves.values()))]
            lines = {
                method: [p.harm if harm.curves else p.score for p in own]
                for method, own in curves.items()
            }
            figure, axes = bands(amounts, lines, scale, 3.4)
            title = harm.kind + f" at {short(harm.site)}" * (dose == "strength")
            axes.set(xticks=amounts, xlabel=_AXES[dose], ylabel=what.strip(), title=title)
            yield canvas.picture(
                f"dose-{number}-{which}" + "-sources" * (dose == "sources"),
                figure,
                f"The {what.strip()} at {name} against {DOSES[dose].format(**dict(harm))}. "
                "Bands are 95% intervals.",
            )


def label_shift(saved: Study, name: str, number: int, canvas: Canvas) -> Iterator[Picture]:
    points = saved.targets[name].label_shift or []
    ticks = [
        words.factor(p.factor) + ("" if p.event_share is None else f"\n{p.event_share:.0%}")
        for p in points
    ]
    label = "factor on the odds" + ", and share of events" * ("%" in "".join(ticks))
    for key, methods in points[0].scores.items() if points else ():
        lines = {m: [point.scores[key][m].score for point in points] for m in methods}
        figure, axes = bands(range(len(points)), lines, scale := Scale(key), 3.4)
        axes.set_xticks(range(len(points)), ticks)
        axes.set(xlabel=label, ylabel=scale.words, title=f"Label shift at {short(name)}")
        caption = f"The {scale.words} at {name} under label shift. Bands are 95% intervals."
        if key == saved.score:
            caption += f" {words.LABEL_SHIFT}"
        yield canvas.picture(f"label-shift-{number}-{key}", figure, caption)


def effects(gains: dict[str, dict[str, Gain]], scale: Scale, canvas: Canvas) -> Iterator[Picture]:
    """`gains` are by target, then by source."""
    gains = {target: own for target, own in gains.items() if own}
    if len(gains) < 2:
        return
    sources = dict.fromkeys(site for own in gains.values() for site in own)
    order = [*(site for site in gains if site in sources), *(s for s in sources if s not in gains)]
    found = [[own.get(site) for own in gains.values()] for site in order]
    means = np.array([[gain.mean if gain else np.nan for gain in row] for row in found])
    widths = [np.ptp(gain.interval) for row in found for gain in row if gain and gain.interval]
    # Scaled to its own largest value, a matrix of pure noise would be drawn in full colour.
    top = max(float(np.nanmax(np.abs(means))), float(np.median(widths or [0])), 1e-9)
    factor = 100 if scale.percent else 1
    means, top = factor * means, factor * top
    cells = [
        [scale.number(gain.mean) + "*" * (gain.tone != "plain") if gain else "" for gain in row]
        for row in found
    ]
    names, columns = [*map(short, order)], [*map(short, gains)]
    figure, axes = heat_map(means, names, cells, scale.label, top, columns, -top)
    axes.set(xlabel="target", ylabel="source", title=scale.label)
    yield canvas.picture(
        f"effects-{scale.key}",
        figure,
        f"How much better each target's {scale.words} is with each source than without it. Blue "
        "helps and red harms; noise stays pale. A star, where there is room for numbers, "
        "marks a verdict.",
    )


def transfer(saved: Study, canvas: Canvas) -> Iterator[Picture]:
    if not (matrix := saved.transfer):
        return
    sites = list(dict.fromkeys([*matrix, *(site for row in matrix.values() for site in row)]))
    means = [[own.mean if (own := row.get(s)) else None for s in sites] for row in matrix.values()]
    key, values = saved.score, np.array(means, dtype=float)
    if np.isnan(values).all():
        return
    marked = saved.targets if len(saved.targets) < len(sites) else ()
    figure, axes = heat_map(
        values,
        [short(site) for site in matrix],
        [[words.score(key, mean, digits=0) for mean in row] for row in means],
        score := score_named(key).words,
        columns=[short(site) + " ◆" * (site in marked) for site in sites],
        bottom=max(0.0, float(np.nanmin(values))),
    )
    axes.set(xlabel="scored at", ylabel="trained on", title=score)
    caption = f"The {score} of a model trained on one source alone."
    yield canvas.picture("transfer", figure, caption + " ◆ is a target." * bool(marked))
