"""The one way out of a site. Every reply of every exchange leaves through `let_out`."""

from typing import Any

import torch
from pydantic import BaseModel

from fedmdmn.core.exchange import Declared, Payload
from fedmdmn.core.plan import Plan
from fedmdmn.errors import Refusal
from fedmdmn.methods.private.cohort import Noised
from fedmdmn.privacy.masks import Keyring, Offer
from fedmdmn.protocol.masked import SecureSum
from fedmdmn.protocol.replies import Ready, Reply
from fedmdmn.protocol.transport import DTYPES, Answer, Withheld, to_text
from fedmdmn.values import Json

_MAY_TRAVEL = frozenset(DTYPES.values())


def let_out(
    handler: Any, reply: Payload | BaseModel, plan: Plan | None, note: Json, ring: Keyring | None
) -> Answer:
    """The reply as it travels, if it is as declared and allowed. There is no plan before a fit."""
    declared = Declared.by(handler)
    if plan and (why := declared.forbidden(plan)):
        raise Withheld(why)
    if declared.record:
        assert isinstance(reply, declared.record.form)
        return Answer(to_text(reply.model_dump(exclude_unset=True)), {})
    if not isinstance(reply, dict):
        raise Withheld(f"{handler.__name__} returns {type(reply).__name__}, not a dict of tensors.")
    if why := declared.broken_by(reply):
        raise Withheld(why)
    for name, value in reply.items():
        if value.dtype not in _MAY_TRAVEL:
            raise Withheld(f"its {name} is of type {value.dtype}, which cannot be sent.")
    if plan and plan.scenario.privacy.masks:
        return Answer("{}", _masked(copied(reply), declared, note, ring))
    return Answer("{}", copied(reply))


def require_noised(handler: Any, reply: Payload | BaseModel) -> None:
    """Under `privacy.epsilon`, a reply is noised sums, or of a form that says nothing of rows."""
    if isinstance(reply, dict) and all(isinstance(value, Noised) for value in reply.values()):
        return
    if type(reply) in (Offer, Reply) or (isinstance(reply, Ready) and not reply.warnings):
        return
    raise Refusal(
        f"privacy.epsilon covers `run` alone. It does not let a site answer {handler.__name__}, "
        "which has no noise and is not charged to the budget."
    )


def _masked(reply: Payload, declared: Declared, note: Json, ring: Keyring | None) -> Payload:
    """Each total is weighted and masked. The other fields stay as they are."""
    if not declared.totals:
        return reply
    if not ring:
        raise Withheld("it has not met its peers, and so cannot mask its totals.")
    terms = SecureSum.model_validate(note["masks"])
    at, values = terms.sites.index(ring.name), {name: reply[name] for name in declared.totals}
    values |= {name: values[name] * weights[at] for name, weights in terms.weights.items()}
    words = ring.mask({n: value.numpy() for n, value in values.items()}, terms.sites, terms.number)
    return reply | {name: torch.from_numpy(own) for name, own in words.items()}


def copied(tensors: Payload) -> Payload:
    """So that neither end holds a tensor that the other can change."""
    return {
        key: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }
