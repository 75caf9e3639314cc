"""Matplotlib, set up so that names stay text and the same results give the same bytes."""

import csv
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedmdmn.files import as_text
from fedmdmn.reports.page import COLOURS, Picture, Table
from fedmdmn.reports.words import short

GREY = "#8a939b"
MARKERS = "os^Dv<>PX*"
_DASHES = ("-", "--", "-.", ":")
_METADATA = ("Creator", "Date", "Format", "Type")
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedmdmn",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titley": 1.0,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "black",
    "ytick.labelcolor": "black",
    "legend.frameon": False,
    "savefig.bbox": "tight",
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # An SVG keeps its text, and the browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@dataclass(frozen=True)
class Canvas:
    """Collects a report's figures, which are saved once the whole page is made."""

    folder: Path
    pdf: bool = False
    files: dict[str, bytes] = field(default_factory=dict)
    """By name in the folder."""

    def table(self, name: str, table: Table) -> Table:
        """Save it as a CSV file too."""
        buffer = StringIO()
        csv.writer(buffer).writerows(map(as_text, row) for row in (table.columns, *table.rows))
        self.files[f"tables/{name}.csv"] = buffer.getvalue().encode("utf-8-sig")
        return table

    def picture(self, name: str, figure: Figure, caption: str) -> Picture:
        buffer, box = StringIO(), figure.get_tightbbox().padded(0.1)  # "tight" would draw it twice
        figure.savefig(buffer, format="svg", bbox_inches=box, metadata=dict.fromkeys(_METADATA))
        svg = buffer.getvalue()
        svg = svg[svg.index("<svg") :]
        self.files[f"figures/{name}.svg"] = svg.encode()
        if self.pdf:
            figure.savefig(
                file := BytesIO(), format="pdf", bbox_inches=box, metadata={"CreationDate": None}
            )
            self.files[f"figures/{name}.pdf"] = file.getvalue()
        return Picture(name, Markup(svg), caption)


def panel(width: float, height: float) -> tuple[Figure, Axes]:
    """One plot of this size in inches. Its labels lie outside, and saving takes them in."""
    figure = Figure((width, height))
    return figure, figure.add_axes((0, 0, 1, 1))


def rule_rows(axes: Axes) -> None:
    """For a plot with a name on each row: a faint line along each, in place of an axis."""
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.grid(axis="y", color="#eef0f2")
    axes.set_axisbelow(True)


def line_style(number: int) -> dict[str, Any]:
    """Lines differ in their dashes as well as their colour."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def legend(
    axes: Axes, handles: Sequence[Artist], names: Sequence[str], markerscale: float = 1
) -> None:
    """A legend at the right. Names go in afterwards: Matplotlib drops any that starts with `_`."""
    box = axes.legend(
        handles,
        ["name"] * len(names),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        markerscale=markerscale,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(short(name, 32))
