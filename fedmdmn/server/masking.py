"""The server's half of a secure sum: it passes public keys on, and sets each sum's terms."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from fedmdmn.clients import enrolling
from fedmdmn.core.exchange import Declared
from fedmdmn.core.plan import Plan
from fedmdmn.core.sums import Weights, weights_of
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.privacy.masks import FEWEST
from fedmdmn.server.lockstep import Lockstep
from fedmdmn.values import Json

Ask = Callable[[Callable[..., Any], Json], dict[str, Any]]
"""Runs a handler, with some arguments, at every site."""


class Masking:
    """Sites meet anew for each channel, so a sum that is repeated after a loss has new masks."""

    def __init__(self, lockstep: Lockstep[Any, Any], ask: Ask) -> None:
        self._lockstep, self._ask = lockstep, ask
        self._numbers, self._met, self._meeting = count(), False, False

    def terms(self, plan: Plan, declared: Declared, sites: list[str], weights: Weights) -> Json:
        """As `protocol.masked.SecureSum`. The call must be the next that this strand sends."""
        self._meet()
        positions = [plan.index[site] for site in sites]
        given = {field: weights_of(weights, field, positions) for field in declared.totals}
        uneven = {field: own for field, own in given.items() if set(own) != {1}}
        return {"number": next(self._numbers), "sites": sites, "weights": uneven}

    def _meet(self) -> None:
        self._lockstep.wait_until(lambda: not self._meeting)
        if self._met:
            return
        self._meeting = True
        try:
            offers = self._ask(enrolling.offer, {})
            self._ask(enrolling.meet, {"peers": {s: own.model_dump() for s, own in offers.items()}})
            self._met = True
        finally:
            self._meeting = False


def require_enough(plan: Plan) -> None:
    if plan.scenario.privacy.masks and len(plan.sources) < FEWEST:
        raise UserError(
            f"privacy.masks: a sum hides a source only among {FEWEST} or more, and there is just "
            f"{listing(plan.sources)}. Add a source, or set privacy.masks to false."
        )


def subtractable(plan: Plan, rehearsed: bool) -> Iterable[Notice]:
    """Where the coordinator holds totals with and without one source."""
    if not plan.scenario.privacy.masks:
        return
    if rehearsed and len(plan.sources) < 2 * FEWEST:
        yield Notice(
            None,
            "masks-subtractable",
            f"With under {2 * FEWEST} sources, each rehearsal leaves out one. By subtracting "
            "totals, the coordinator can then work out a source's own sums, which only the gate "
            "protects. To prevent that, name a method and set `forecast: false`.",
        )
    elif not plan.scenario.participation.full:
        yield Notice(
            None,
            "masks-subtractable",
            "Rounds have different sources. By subtracting their totals, the coordinator can come "
            "near to one source's own update. To prevent that, remove `participation`.",
        )
