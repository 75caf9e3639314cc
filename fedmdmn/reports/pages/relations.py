"""The part of any report that says which sites are alike."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fedmdmn.reports.figures.canvas import GREY, Canvas, panel
from fedmdmn.reports.figures.curves import MOST_TARGETS
from fedmdmn.reports.figures.graph import Graph
from fedmdmn.reports.figures.heat import heat_map
from fedmdmn.reports.figures.layout import ONE_RING, Layout, lay_out
from fedmdmn.reports.page import COLOURS, Block, Finding, Table
from fedmdmn.reports.words import amount, joined, short, weight

_ALIKE = "No two sites can be told apart."
_ALIGN = {"start": "left", "middle": "center", "end": "right"}


def likeness(graph: Graph) -> list[Finding]:
    """Nothing for two sites, each of which can only give the other all its weight."""
    if len(graph.sites) < 3:
        return []
    note = "Likeness is judged on the measurements alone, not on the labels."
    if graph.all_alike:
        why = "No two are farther apart than chance would put samples of their size."
        return [Finding("The sites cannot be told apart.", f"{why} {note}")]
    nearest, sources = [], len(graph.sites) - len(graph.targets)
    for target in list(graph.targets)[:3] if sources > 1 else ():
        close = graph.nearest(target)
        nearest.append(
            f"Among the sources, {target} is most like {joined(close, 5)}."
            if len(close) < sources or not graph.floors
            else f"No source is clearly more like {target} than another."
        )
    groups = [[graph.sites[i] for i in group] for group in graph.groups]
    if len(groups) == 1:
        grouping = "The sites form no clear groups."
    else:
        listed = "; ".join(joined(group, len(group)) for group in groups)
        grouping = f"The sites fall into {len(groups)} groups"
        grouping += f": {listed}." if len(listed) <= 160 else ", shown in the pictures below."
    first, *rest = *nearest, grouping
    return [Finding(first, " ".join([*rest, note]))]


def relations(graph: Graph, canvas: Canvas) -> list[Block]:
    """The graph and the heat map. Also saves `graph.png` and `graph.graphml`."""
    if not graph.sites:
        return []
    layout = lay_out(graph)
    figure = _drawn(replace(layout, shown=0) if graph.all_alike else layout)
    canvas.picture("graph", figure, "")
    figure.savefig(png := BytesIO(), format="png", dpi=130)
    canvas.files.update({"graph.png": png.getvalue(), "graph.graphml": graph.graphml().encode()})
    if graph.all_alike:
        return [f"{_ALIKE} So the likeness weights are equal, and there is no graph.", *_far(graph)]
    words = (
        "Before training, each site shares out a likeness weight of 1 among the others, giving "
        "most to those whose data is most like its own. A line shows the mean of the two weights "
        "between its sites. Weights are relative: even a site unlike all others has a nearest. "
        "They are not the weights that trained the model."
    )
    if len(layout.nodes) < len(graph.sites):
        words += (
            f" The graph shows {len(layout.nodes)} of the {len(graph.sites):,} sites: the targets "
            "and those nearest to them. The heat map shows all."
        )
    order = [i for group in graph.communities for i in graph.chained(group)]
    if len(order) <= ONE_RING:
        order = graph.chained(order)
    names = [short(graph.sites[i]) + " ◆" * (graph.sites[i] in graph.targets) for i in order]
    values = np.where(np.eye(len(order)), np.nan, graph.matrix[np.ix_(order, order)])
    cells = [[f"{value:.2f}" for value in row] for row in values.tolist()]
    heat, axes = heat_map(values, names, cells, "likeness weight")
    axes.set(xlabel="to this site", ylabel="weight given by this site")
    caption = "Likeness weights, with alike sites side by side. Each row sums to 1. ◆ is a target."
    return [words, layout, canvas.picture("weights", heat, caption), *_far(graph)]


def _far(graph: Graph) -> Iterator[Table]:
    rows = [
        (
            target,
            site,
            *(amount(each[target][site]) for each in (graph.distances, graph.errors, graph.floors)),
            "yes" if graph.told_apart(target, site) else "no",
        )
        for target in (list(graph.targets)[:MOST_TARGETS] if graph.floors else ())
        for site in sorted(graph.distances[target], key=graph.distances[target].__getitem__)
    ]
    if rows:
        yield Table(
            ("target", "site", "distance", "standard error", "noise floor", "told apart"),
            rows,
            "Distances are measured on rows that the critic did not train on. Up to the noise "
            "floor, chance alone could give them; small sites have a high floor.",
        )


def _drawn(layout: Layout) -> Figure:
    figure, axes = panel(layout.width / 96, layout.height / 96)
    axes.set(xlim=(0, layout.width), ylim=(layout.height, 0))
    axes.set_axis_off()
    edges = layout.edges[: layout.shown]
    lines = [[(end.at.real, end.at.imag) for end in (edge.one, edge.other)] for edge in edges]
    widths = [0.75 * edge.width for edge in edges]
    axes.add_collection(LineCollection(lines, linewidths=widths, colors=GREY, zorder=1))
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
    for edge in edges:
        x, y = edge.label_at.real, edge.label_at.imag
        axes.text(x, y, edge.label, size=8, ha="center", va="center", bbox=box, in_layout=False)
    for target, marker, area in ((False, "o", 190), (True, "D", 230)):
        nodes = [node for node in layout.nodes if node.target == target]
        at = np.array([node.at for node in nodes])
        fill = [COLOURS[node.group % len(COLOURS)] for node in nodes]
        rim = "black" if target else "white"
        axes.scatter(at.real, at.imag, area, fill, marker=marker, edgecolors=rim, linewidths=1.5)
    for node in layout.nodes:
        axes.text(
            node.label_at.real,
            node.label_at.imag,
            node.label,
            size=10,
            weight="bold" if node.target else "normal",
            ha=_ALIGN[node.anchor],
            va="center",
            rotation=-node.angle,
            rotation_mode="anchor",
        )
    key = "◆ target   ● source   " + (
        f"Lines: mean likeness weight of {weight(edges[-1].weight)} or more" if edges else _ALIKE
    )
    axes.text(layout.width / 2, layout.height + 8, key, ha="center", color="#444444")
    return figure
