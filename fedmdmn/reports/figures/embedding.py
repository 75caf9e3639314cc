"""A t-SNE of sampled rows' features, before and after training."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fedmdmn.data.archive import open_npz
from fedmdmn.reports.figures.canvas import MARKERS, Canvas, legend
from fedmdmn.reports.figures.graph import Graph
from fedmdmn.reports.page import COLOURS, Block
from fedmdmn.reports.words import joined
from fedmdmn.results.run import RunResult

MOST_KINDS = 12
Array = NDArray[Any]


def embedding(result: RunResult, graph: Graph, canvas: Canvas) -> Iterator[Block]:
    path = canvas.folder / "embedding.npz"
    if not path.is_file():
        return
    saved = open_npz(path, ["site", "label", "before", "after"], mend="Remove it.")
    site, label = saved["site"], saved["label"]
    points = {when: _tsne(saved[when]) for when in ("before", "after")}
    yield (
        f"Each mark is one of {len(site):,} sampled rows, placed by t-SNE so that rows the model "
        "sees as alike lie together. The axes, and the gaps between clumps, mean nothing."
    )
    figure, panels = _pair()
    kinds, names = _site_kinds(graph)
    _by_kind(panels, points, kinds[site], names)
    caption = "By site. Where adapting worked, the sites are mixed after training."
    yield canvas.picture("embedding-by-site", figure, caption)

    figure, panels = _pair()
    if classes := result.classes:
        _by_kind(panels, points, label.astype(int), classes)
    else:
        for axes, xy in zip(panels, points.values(), strict=True):
            marks = axes.scatter(xy[:, 0], xy[:, 1], 9, label, cmap="viridis", linewidths=0)
        figure.colorbar(marks, cax=panels[1].inset_axes((1.04, 0.2, 0.04, 0.6)), label="label")
    caption = "By label: the true one at a source, and the final model's prediction at a target."
    if result.task == "survival":
        caption = "By the final model's prediction: a higher one means an earlier event."
    yield canvas.picture("embedding-by-class", figure, caption)


def _tsne(features: Array) -> Array:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    # PCA, the default start, fails on features that are constant or one wide.
    tsne = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(features))


def _pair() -> tuple[Figure, list[Axes]]:
    figure = Figure((6.8, 3.3))
    panels = [figure.add_axes((left, 0, 0.485, 1)) for left in (0, 0.515)]
    for axes, title in zip(panels, ("Before training", "After training"), strict=True):
        axes.set(xticks=[], yticks=[], title=title)
        axes.spines[:].set_visible(True)
    return figure, panels


def _site_kinds(graph: Graph) -> tuple[Array, list[str]]:
    """Each site's entry in the legend. Many sites go by group, with the targets apart."""
    sites = graph.sites
    if len(sites) <= len(COLOURS):
        return np.arange(len(sites)), [s + " (target)" * (s in graph.targets) for s in sites]
    groups = [[i for i in group if sites[i] not in graph.targets] for group in graph.groups]
    groups = [group for group in groups if group]
    kinds = np.full(len(sites), len(groups))
    for number, group in enumerate(groups):
        kinds[group] = number
    names = [joined((sites[i] for i in group), 1) for group in groups]
    return kinds, [*names, f"{joined(graph.targets, 1)} (target)"]


def _by_kind(
    panels: list[Axes], points: dict[str, Array], kinds: Array, names: Sequence[str]
) -> None:
    """The commonest kinds get a colour and a shape each, and any others are grey."""
    found, counts = np.unique(kinds, return_counts=True)
    named = sorted(found[np.argsort(-counts, kind="stable")[:MOST_KINDS]].tolist())
    groups = [
        (names[kind], kinds == kind, COLOURS[n % len(COLOURS)], MARKERS[n % len(MARKERS)])
        for n, kind in enumerate(named)
    ]
    if len(found) > len(named):
        groups.insert(0, ("others", ~np.isin(kinds, named), "#c5cbd1", "."))
    for axes, xy in zip(panels, points.values(), strict=True):
        handles = [
            axes.plot(*xy[rows].T, marker, color=colour, markersize=3.5, mew=0, alpha=0.8)[0]
            for _, rows, colour, marker in groups
        ]
    legend(panels[1], handles, [name for name, *_ in groups], markerscale=2)
