"""The terminal's two streams, and progress on them. Users' text is never read as markup."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import progress
from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def say(line: str) -> None:
    """An event in a command that may run for days."""
    err.print(f"{time.strftime('%a %H:%M:%S')} {line}")


class Advance(Protocol):
    def __call__(self, done: int, total: int, /, unit: str = ...) -> None: ...


def unheard(done: int, total: int, /, unit: str = "") -> None:
    """An `Advance` for work that no one watches."""


@contextmanager
def progress_bar(title: str, unit: str, shown: bool) -> Iterator[Advance]:
    """Yield `advance(done, total)`: a bar with the time left, or a line each tenth in a log.

    A call with another `unit` is of other work, which has a bar of its own.
    """
    if not (shown and err.is_terminal):
        starts: dict[str, tuple[int, float]] = {}
        tenths: dict[str, int] = {}

        def log(done: int, total: int, /, unit: str = unit) -> None:
            now, tenth = time.monotonic(), done * 10 // total
            first, began = starts.setdefault(unit, (done, now))
            if shown and tenth > tenths.setdefault(unit, tenth) and done > first:
                tenths[unit], left = tenth, (now - began) / (done - first) * (total - done)
                err.print(f"{title}: {done}/{total} {unit}, {left:.0f} s left")

        yield log
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=err, refresh_per_second=4, transient=True) as bar:
        tasks = {unit: bar.add_task("loading", total=None)}

        def draw(done: int, total: int, /, unit: str = unit) -> None:
            if unit not in tasks:
                tasks[unit] = bar.add_task(unit)
            bar.update(tasks[unit], description=f"{title}, {unit}", completed=done, total=total)

        yield draw
