"""Which row of a file is its header, and what it names."""

from collections.abc import Callable, Collection, Sequence
from statistics import median_low

from fedmdmn.data.reader import MAX_FEATURES
from fedmdmn.errors import UserError
from fedmdmn.names import fold

UNNAMED = "(unnamed)"
"""A first column without a name: the row index that pandas and R write."""
TOP = 60
"""The header is looked for in this many rows."""


class Wanted:
    """The names that a header probably has, and the columns whose cells are needed."""

    def __init__(
        self,
        expected: Collection[str] = (),
        only: Collection[str] | None = None,
        skip: Collection[str] = (),
        also: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """A column that `also` takes, by its name, is kept beside those of `only`."""
        self._also = also
        self._expected, self._skip = set(map(fold, expected)), set(map(fold, skip))
        self._only = None if only is None else set(map(fold, only))

    def found(self, row: Sequence[object]) -> int:
        """How many of the expected names a row has."""
        return len(self._expected.intersection(map(fold, row)))

    def keeps(self, name: str) -> bool:
        if self._only is not None and self._also(name):
            return True
        return fold(name) not in self._skip and (self._only is None or fold(name) in self._only)

    def positions(self, names: dict[int, str]) -> list[int]:
        """The columns to keep, and the unnamed ones among them, which must prove empty."""
        return [
            i for i in range(max(names, default=-1) + 1) if i not in names or self.keeps(names[i])
        ]


def filled(row: Sequence[object]) -> int:
    """How many cells are not blank."""
    return sum(bool(str(cell).strip()) for cell in row)


def header_at(file: str, top: Sequence[Sequence[object]], wanted: Wanted) -> int:
    """The first row with the most expected names or, with none, the first that is no title."""
    if not top:
        raise UserError(f"{file}: the file is empty. It needs a header and rows.")
    widths = [filled(row[1:]) for row in top]
    usual = median_low(widths)
    return max(range(len(top)), key=lambda i: (wanted.found(top[i]), widths[i] >= usual))


def column_names(where: str, header: Sequence[str], wanted: Wanted) -> dict[int, str]:
    """The named columns, by position. Only those that are not needed may share a name."""
    if len(header) > MAX_FEATURES:
        raise UserError(f"{where}: {len(header):,} columns; the limit is {MAX_FEATURES:,}.")
    bare = (name.replace("__index_level_0__", "").strip("\ufeff").strip() for name in header)
    names = {i: name or UNNAMED for i, name in enumerate(bare) if name or not i}
    first: dict[str, int] = {}
    for position, name in names.items():
        if first.setdefault(fold(name), position) != position and wanted.keeps(name):
            raise UserError(
                f"{where}: columns {first[fold(name)] + 1} and {position + 1} are both named "
                f'"{name}". Rename or remove one, or list the name under data.drop.'
            )
    return names
