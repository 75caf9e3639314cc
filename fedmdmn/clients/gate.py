"""The one way out of a site. Every reply of every exchange leaves through `let_out`."""

from typing import Any

import torch
from pydantic import BaseModel

from fedmdmn.core.exchange import Declared, Payload
from fedmdmn.core.plan import Plan
from fedmdmn.protocol.transport import DTYPES, Answer, Withheld, to_text

_MAY_TRAVEL = frozenset(DTYPES.values())


def let_out(handler: Any, reply: Payload | BaseModel, plan: Plan | None) -> Answer:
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
    return Answer("{}", copied(reply))


def copied(tensors: Payload) -> Payload:
    """So that neither end holds a tensor that the other can change."""
    return {
        key: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }
