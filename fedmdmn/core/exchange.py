"""An exchange: the handler that a site runs, and the reply that it declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeVar, get_type_hints

import torch
from pydantic import BaseModel
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.names import fold

Payload = dict[str, Tensor]
Handler = Callable[[Any, Payload], Payload]
"""It takes a `Site`, of whichever subclass its method prepares, and the inbox."""


@dataclass(frozen=True)
class Carries:
    """One field of a site's reply: what it is, in words, and its shape.

    A size is a number, a key of `Part.sizes`, or "rows", which needs the scenario's `allow`.
    Unless the field is a `Total`, the server sees each site's own value.
    """

    kind: str
    shape: tuple[str | int, ...] = ()
    dtype: torch.dtype = torch.float32
    """Not checked for per-row data, whose type follows the data's."""


class PerSite(Carries):
    """A field of which the server needs each site's own value."""


class Total(Carries):
    """A field of which the server needs only the sum over sites, from `server.sum`."""


@dataclass(frozen=True)
class Record(PerSite):
    """A whole reply that is a validated object, and no tensor."""

    form: type[BaseModel] = field(kw_only=True)


UPDATE = Carries("model updates", ("model",))
LOSS = Carries("losses")
CLASS_COUNTS = Carries("class counts", ("outputs",), torch.int64)
TOTAL_UPDATE, TOTAL_LOSS = Total(UPDATE.kind, UPDATE.shape), Total(LOSS.kind)
RECORD = "record"

F = TypeVar("F", bound=Callable[..., Any])


def exchange(name: str | None = None, /, **reply: Carries) -> Callable[[F], F]:
    """Mark a function as one that runs at a site, and declare every field of its reply.

    `name`, by default the function's own, seeds the site's randomness: changing it changes models.
    """

    def mark(handler: F) -> F:
        vars(handler).update(reply=reply, exchange=name or handler.__name__)
        return handler

    return mark


def record(kind: str) -> Callable[[F], F]:
    """As `exchange`, for a function whose reply is the pydantic model that it says it returns."""

    def mark(handler: F) -> F:
        form = get_type_hints(handler)["return"]
        return exchange(**{RECORD: Record(kind, form=form)})(handler)

    return mark


def handler_name(handler: Any) -> str:
    """What a handler is called in a message."""
    part = getattr(handler, "__self__", None)
    return f"{part.name}.{handler.exchange}" if part else str(handler.exchange)


@dataclass(frozen=True)
class Declared:
    """What a handler says of its reply. The site and the server each hold the reply to it."""

    fields: Mapping[str, Carries]
    sizes: Mapping[str, int]

    @classmethod
    def by(cls, handler: Any) -> "Declared":
        """A handler is a part's method or, in the framework's own exchanges, a plain function."""
        if not (part := getattr(handler, "__self__", None)):
            return cls(handler.reply, {})
        fields = {
            name: PerSite(c.kind, c.shape, c.dtype) if name in part.unsummed else c
            for name, c in handler.reply.items()
        }
        return cls(fields, part.sizes)

    @property
    def record(self) -> Record | None:
        return found if isinstance(found := self.fields.get(RECORD), Record) else None

    @property
    def totals(self) -> list[str]:
        return [name for name, carries in self.fields.items() if isinstance(carries, Total)]

    def shape(self, name: str) -> tuple[str | int, ...]:
        """A field's, in numbers but for "rows"."""
        sizes = self.fields[name].shape
        return tuple(s if isinstance(s, int) or s == "rows" else self.sizes[s] for s in sizes)

    def forbidden(self, plan: Plan) -> str | None:
        """Why the handler may not answer, if it declares rows that the scenario does not allow."""
        for name, carries in self.fields.items():
            if "rows" in carries.shape:
                needed = self._permissions(name, prod(plan.inputs.shape))
                if not set(needed) & set(plan.scenario.allow):
                    return (
                        f"its {name} is per-row data ({carries.kind}), which the scenario does "
                        f"not allow. To permit that, add {needed[0]} to `allow`."
                    )
        return None

    def _permissions(self, name: str, inputs: int) -> tuple[str, ...]:
        """The entries of `allow`, any of which lets a field of rows leave.

        Whatever has a row for each row counts as the rows themselves, unless it is one value a
        row, the network's features or outputs, or "row features" of another width than `inputs`.
        """
        kind, rest = fold(self.fields[name].kind), list(self.fields[name].shape)
        rest.remove("rows")
        if "rows" in rest or kind in ("rows", "raw rows", "pooled rows", "pooled-rows"):
            return ("pooled-rows",)
        if not rest:
            return ("row-features", "pooled-rows")
        width = prod(size for size in self.shape(name) if isinstance(size, int))
        features = (kind == "row features" and width != inputs) or rest in (
            ["features"],
            ["outputs"],
        )
        return ("row-features",) if features else ("pooled-rows",)

    def broken_by(self, reply: Payload) -> str | None:
        """What is wrong with a reply's fields, shapes or types, if anything."""
        if reply.keys() != self.fields.keys():
            return f"it sent {sorted(reply)}, where {sorted(self.fields)} is declared."
        for name, carries in self.fields.items():
            value, shape = reply[name], self.shape(name)
            if not isinstance(value, Tensor):
                return f"its {name} is a {type(value).__name__}, and no tensor."
            if value.shape != shape and (
                value.ndim != len(shape)
                or any(s not in ("rows", n) for s, n in zip(shape, value.shape, strict=True))
            ):
                return f"its {name} has shape {tuple(value.shape)}, not {shape}."
            if value.dtype != carries.dtype and "rows" not in shape:
                return f"its {name} is {value.dtype}, not {carries.dtype}."
        return None


class Inbox(dict[str, Tensor]):
    """The tensors that a site was sent in one exchange."""

    predictor = ""
    """If they are a model's, its kind."""

    def __missing__(self, key: str) -> Tensor:
        raise NotSent(f'it reads inbox["{key}"], but was sent only {sorted(self)}')


class NotSent(KeyError):
    """A handler looked in its inbox for what the server did not put there."""
