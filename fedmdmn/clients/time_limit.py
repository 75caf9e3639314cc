"""A time limit on work in this thread, so that the site that overran it can be named."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Late(BaseException):
    """Not an `Exception`, so that a site's own code does not swallow it."""


def _ring(number: int, frame: object) -> None:
    raise Late


@contextmanager
def time_limit(seconds: float | None) -> Iterator[Callable[[], object]]:
    """Yield a function: `seconds` after its latest call, `Late` is raised.

    It does nothing on Windows, off the main thread, or while the caller has a timer of its own.
    """
    if (
        not seconds
        or sys.platform == "win32"
        or threading.current_thread() is not threading.main_thread()
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        yield lambda: None
        return
    before = signal.signal(signal.SIGALRM, _ring)
    try:
        yield lambda: signal.setitimer(signal.ITIMER_REAL, seconds)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
