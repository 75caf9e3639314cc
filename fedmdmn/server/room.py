"""Which fits the sites hold at one time, within a bound on their memory."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

from fedmdmn.core.plan import Plan
from fedmdmn.server.lockstep import Lockstep

MOST_BYTES = 2**29
"""For all the fits that advance together, over all sites. A larger fit goes on alone."""
_COPIES = 8
"""Of the model at a site: its values, gradient and momentum, and those in messages."""


def bytes_of(plan: Plan, model: int) -> int:
    """About what a fit takes, over all its sites, if its model has so many values."""
    return 4 * (sum(plan.rows) * prod(plan.inputs.shape) + _COPIES * model * len(plan.sites))


class Room:
    """A fit that is not in use stays at the sites until another comes in."""

    def __init__(self, lockstep: Lockstep[Any, Any]) -> None:
        self._lockstep = lockstep
        self._uses: Counter[int] = Counter()
        self.held: dict[int, int] = {}
        """The bytes of each fit that the sites hold, by its number."""

    @contextmanager
    def using(self, fit: int, size: int) -> Iterator[bool]:
        """Wait until there is room for the fit. Yields whether it is new to the sites."""
        if new := fit not in self.held:
            self._lockstep.wait_until(lambda: self._has_room(size) or self._lockstep.stalled)
            self.held = {n: taken for n, taken in self.held.items() if self._uses[n]} | {fit: size}
        self._uses[fit] += 1
        try:
            yield new
        except BaseException:
            if new:  # the sites may not have finished taking it in
                del self.held[fit]
            raise
        finally:
            self._uses -= Counter([fit])

    def _has_room(self, size: int) -> bool:
        taken = sum(self.held.get(fit, 0) for fit in self._uses)
        return not taken or taken + size <= MOST_BYTES
