"""What travels between the server and the sites, whatever carries it."""

import errno
import json
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import isfinite
from typing import Any, Protocol, Self

import torch

from fedmdmn.core.exchange import Payload
from fedmdmn.errors import RunError, UserError
from fedmdmn.values import Json

DTYPES = {name: getattr(torch, name) for name in ("float32", "float64", "int64", "bool")}
"""The types of tensor that may travel."""

UNREADABLE = (KeyError, TypeError, ValueError, RecursionError)
"""What opening a malformed reply can raise."""


@dataclass(frozen=True)
class Call:
    """Each of `sites` gets the note, the shared tensors and any of its own."""

    sites: Sequence[str]
    note: Json
    shared: Payload
    each: Mapping[str, Payload]


@dataclass(frozen=True)
class Answer:
    """A site's reply, not yet checked."""

    text: str
    """Its note, as JSON."""
    tensors: Payload


class Cause(IntEnum):
    SITE_FAULT, USER_MISTAKE, LATE, GARBLED, WITHHELD, STATE_LOST = range(1001, 1007)


class Withheld(RunError):
    """A site kept back a reply that was not as declared, or not allowed. It quotes no data."""


@dataclass(frozen=True)
class Failure:
    """Why a site has no answer. The code is a `Cause`, or one of Flower's own."""

    code: int
    reason: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, UserError):
            return cls(Cause.USER_MISTAKE, str(error))
        if isinstance(error, Withheld):
            return cls(Cause.WITHHELD, str(error))
        if isinstance(error, RunError):
            return cls(Cause.SITE_FAULT, str(error))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return cls(Cause.SITE_FAULT, f"{error}. Make room, then add --resume to carry on.")
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        return cls(Cause.SITE_FAULT, reason)


Replies = dict[str, Answer | Failure]
"""To one call, by site."""


class Transport(Protocol):
    """Carries calls, in one message a site. Neither end holds a tensor the other can change."""

    @property
    def sites(self) -> Sequence[str]: ...

    def deliver(self, calls: Sequence[Call], timeout: float) -> list[Replies]:
        """One round trip. For each call, the replies that came within `timeout` seconds."""


def to_text(note: Json) -> str:
    return json.dumps(note) if note else "{}"


def to_note(text: str) -> Json:
    note = {} if text == "{}" else _JSON.decode(text)
    if not isinstance(note, dict):
        raise ValueError("a note that is no JSON object")
    return note


def _not_finite(word: str) -> Any:
    raise ValueError(f"the non-finite value {word}")


def _finite(digits: str) -> float:
    return number if isfinite(number := float(digits)) else float(_not_finite(digits[:20]))


_JSON = json.JSONDecoder(parse_constant=_not_finite, parse_float=_finite)
