"""Checked exchanges over a transport, and the ledger of what left each site."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from fedmdmn.core.exchange import Declared, Payload, Record, handler_name
from fedmdmn.core.plan import Plan
from fedmdmn.core.sums import Weights
from fedmdmn.errors import AtSite, RunError, UserError, listing
from fedmdmn.names import natural
from fedmdmn.protocol.masked import as_masked, unmaskable
from fedmdmn.protocol.transport import (
    UNREADABLE,
    Answer,
    Call,
    Cause,
    Failure,
    Replies,
    Transport,
    to_note,
)
from fedmdmn.server.lockstep import Lockstep
from fedmdmn.server.masking import Masking
from fedmdmn.server.room import Room
from fedmdmn.values import Json


@dataclass(frozen=True)
class Caller:
    """On whose behalf an exchange is made."""

    when: str = "before training"
    fit: int | None = None
    plan: Plan | None = None

    def refuse(self, site: str, what: str) -> RunError:
        method = self.plan.scenario.method if self.plan else ""
        plug_in = f'the method "{method}", ' * (":" in method)
        return RunError(f'{plug_in}site "{site}", {self.when}: {what}')


class Channel:
    """Talks to sites by name. A failed, silent or malformed reply fails the run."""

    def __init__(self, transport: Transport, timeout: float) -> None:
        self.transport, self.timeout = transport, timeout
        self.sites = tuple(sorted(transport.sites, key=natural))
        self.sent: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """Bytes that left each site, by kind."""
        self.exchanges = 0
        """Round trips. One carries a call of each fit that is under way."""
        self.lockstep = Lockstep(self._deliver)
        self.room = Room(self.lockstep)
        self._masking = Masking(
            self.lockstep,
            lambda handler, given: self.exchange(
                Caller(), handler, self.sites, {"arguments": given}
            ),
        )

    def carry_on(self, sent: Mapping[str, Mapping[str, int]], exchanges: int) -> None:
        """Count on from a saved ledger, unless this one is further on."""
        for site, own in sent.items():
            self.sent[site] |= Counter(own)
        self.exchanges = max(self.exchanges, exchanges)

    def exchange(
        self,
        caller: Caller,
        handler: Callable[..., Any],
        sites: Iterable[str],
        note: Json,
        shared: Payload | None = None,
        each: Mapping[str, Payload] | None = None,
        weights: Weights = None,
    ) -> dict[str, Any]:
        """Run a declared handler at some sites. Their checked replies, in the order of `sites`.

        Under masks, each total comes masked, and with its `weights` applied.
        """
        declared, wanted = Declared.by(handler), set(sites)
        if not (names := [site for site in self.sites if site in wanted]):
            return {}
        if caller.plan and (why := declared.forbidden(caller.plan)):
            raise caller.refuse(names[0], why)
        note = {"exchange": handler_name(handler), "fit": caller.fit} | note
        if (plan := caller.plan) and plan.scenario.privacy.masks:
            if why := unmaskable(plan, declared, names):
                raise UserError(why)
            if declared.totals:
                note["masks"] = self._masking.terms(plan, declared, names, weights)
                declared = as_masked(declared)
        replies = self.lockstep.send((Call(names, note, shared or {}, each or {}), caller))
        return {site: self._opened(caller, declared, site, replies[site]) for site in names}

    def _deliver(self, asked: list[tuple[Call, Caller]]) -> list[Replies]:
        calls, when = [call for call, _ in asked], asked[0][1].when
        self.exchanges += 1
        try:
            replies = self.transport.deliver(calls, self.timeout)
        except RunError as error:
            raise type(error)(f"{when}: {error}") from error
        # A worker gives up at its first late site, so the others' silence is not their fault.
        for blamed in (_late, lambda reply: reply is None):
            for (call, caller), own in zip(asked, replies, strict=True):
                if silent := [site for site in call.sites if blamed(own.get(site))]:
                    raise RunError(
                        f"{caller.when}: no answer from {listing(silent)} within "
                        f"{self.timeout:g} s. If the work is just slow, raise engine.timeout."
                    )
        return replies

    def _opened(
        self, caller: Caller, declared: Declared, site: str, reply: Answer | Failure
    ) -> BaseModel | Payload:
        if isinstance(reply, Failure):
            if reply.code == Cause.USER_MISTAKE:
                raise AtSite(reply.reason)
            what = {Cause.GARBLED: "its reply cannot be read: ", Cause.WITHHELD: ""}
            raise caller.refuse(site, what.get(reply.code, "it failed: ") + reply.reason)  # type: ignore[call-overload]
        if declared.record:
            return self._record(caller, declared.record, site, reply)
        if reply.text != "{}":
            raise caller.refuse(site, "its reply carries text that was not declared.")
        if why := declared.broken_by(reply.tensors):
            raise caller.refuse(site, why)
        for field in sorted(reply.tensors, key=lambda field: field != "loss"):
            if not np.isfinite((value := reply.tensors[field]).numpy()).all():
                raise caller.refuse(
                    site,
                    f"its {field} is not finite. Lower train.learning_rate, or look for extreme "
                    "values in its data.",
                )
            self.sent[site][declared.fields[field].kind] += value.nbytes
        return reply.tensors

    def _record(self, caller: Caller, record: Record, site: str, reply: Answer) -> BaseModel:
        if reply.tensors:
            raise caller.refuse(site, "its reply carries tensors that were not declared.")
        self.sent[site][record.kind] += len(reply.text)
        try:
            return record.form.model_validate(to_note(reply.text), context=(caller.plan, site))
        except ValidationError as error:
            first = error.errors()[0]
            what = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise caller.refuse(site, f"its reply is refused: {what:.200}.") from None
        except UNREADABLE as error:
            raise caller.refuse(site, f"its reply cannot be read: {error}") from error


def _late(reply: Answer | Failure | None) -> bool:
    return isinstance(reply, Failure) and reply.code == Cause.LATE
