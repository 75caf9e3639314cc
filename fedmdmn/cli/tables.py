"""Tables and warnings in the terminal. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table as Grid
from rich.text import Text

from fedmdmn.errors import Notice
from fedmdmn.studies.markup import filled
from fedmdmn.terminal import out


def show_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        out.print(f"Warning ({warning.kind}): {warning.message}")


def show_table(table: Sequence[Sequence[str]]) -> None:
    """Print it less its empty columns, and closed up if it would not fit."""
    headings, *rows = table = filled(table)
    roomy = sum(max(map(len, column)) + 3 for column in zip(*table, strict=True)) <= out.width
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, int(roomy)))
    for heading in headings:
        grid.add_column(Text(heading), overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    out.print(grid)


def show_figures(table: Sequence[Sequence[str]], naming: int = 1) -> None:
    """Print it in as many parts as fit, so that no figure is broken over two lines.

    The first `naming` columns say which row is which, and are in every part.
    """
    columns = list(zip(*filled(table), strict=True))
    if sum(max(map(len, column)) + 1 for column in columns) < out.width:
        show_table(table)
        return
    parts = [columns[: naming + 1]]
    for column in columns[naming + 1 :]:
        if sum(max(map(len, each)) + 3 for each in (*parts[-1], column)) > out.width:
            parts.append(columns[:naming])
        parts[-1].append(column)
    for part in parts:
        show_table(list(zip(*part, strict=True)))
