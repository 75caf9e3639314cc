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
