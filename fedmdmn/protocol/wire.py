"""Calls and their replies in the form of Flower's messages.

A message holds records named "NUMBER PART": a call's `note`, `shared` and `own`, and its reply's
`note` and `tensors`, or else its `failure`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.protocol.flower_private import entries, raw_array, record_of
from fedmdmn.protocol.transport import (
    DTYPES,
    UNREADABLE,
    Answer,
    Call,
    Cause,
    Failure,
    Replies,
    to_note,
    to_text,
)

MESSAGE_TYPE = "train"
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def to_array(tensor: Tensor) -> Array:
    """Raw bytes: Flower's default form parses a text header for every array."""
    values = tensor.numpy(force=True)
    return raw_array(_NAMES.get(tensor.dtype) or values.dtype.name, values.shape, values.tobytes())


def to_tensor(array: Array) -> Tensor:
    """A copy in PyTorch's own memory, whose fixed alignment keeps rounding the same."""
    if array.dtype not in DTYPES:
        raise ValueError(f"an array of type {array.dtype!r:.20}")
    values = np.frombuffer(array.data, array.dtype).reshape(array.shape)
    tensor = torch.empty(values.shape, dtype=DTYPES[array.dtype])
    tensor.numpy()[...] = values
    return tensor


def to_record(tensors: Mapping[str, Tensor]) -> ArrayRecord:
    return record_of(ArrayRecord, {key: to_array(tensor) for key, tensor in tensors.items()})


def _text(text: str) -> ConfigRecord:
    return record_of(ConfigRecord, {"json": text})


def _tensors(record: object) -> Payload:
    return {key: to_tensor(array) for key, array in entries(record).items()}


def _numbered(content: RecordDict) -> dict[int, dict[str, Any]]:
    """A message's records, by call and then by part."""
    found: dict[int, dict[str, Any]] = {}
    for name, record in entries(content).items():
        number, part = name.split()
        found.setdefault(int(number), {})[part] = record
    return found


def contents_for(calls: Sequence[Call]) -> dict[str, RecordDict]:
    """One for each site that is called. What sites share is not copied."""
    contents: dict[str, dict[str, Any]] = {}
    for number, call in enumerate(calls):
        note, shared = _text(to_text(call.note)), to_record(call.shared)
        common = {f"{number} note": note, f"{number} shared": shared}
        for site in call.sites:
            (content := contents.setdefault(site, {})).update(common)
            if site in call.each:
                content[f"{number} own"] = to_record(call.each[site])
    return {site: record_of(RecordDict, content) for site, content in contents.items()}


def messages_for(calls: Sequence[Call], nodes: Mapping[str, int]) -> dict[str, Message]:
    contents = contents_for(calls).items()
    return {site: Message(content, nodes[site], MESSAGE_TYPE) for site, content in contents}


def calls_in(messages: Mapping[str, Message]) -> dict[int, Call]:
    """The calls in some sites' messages of one round trip, by number and in order."""
    parts: dict[int, dict[str, dict[str, Any]]] = {}
    for site, message in messages.items():
        for number, own in _numbered(message.content).items():
            parts.setdefault(number, {})[site] = own
    calls = {}
    for number, sites in sorted(parts.items()):
        first = next(iter(sites.values()))
        each = {site: _tensors(own["own"]) for site, own in sites.items() if "own" in own}
        note = to_note(entries(first["note"])["json"])
        calls[number] = Call(list(sites), note, _tensors(first["shared"]), each)
    return calls


def reply_to(message: Message, replies: Mapping[int, Answer | Failure]) -> Message:
    """A site's replies, by the calls' numbers."""
    content: dict[str, Any] = {}
    for number, reply in replies.items():
        if isinstance(reply, Failure):
            fault = {"code": int(reply.code), "reason": reply.reason}
            content[f"{number} failure"] = record_of(ConfigRecord, fault)
        else:
            content[f"{number} note"] = _text(reply.text)
            content[f"{number} tensors"] = to_record(reply.tensors)
    return Message(record_of(RecordDict, content), reply_to=message)


def replies_in(messages: dict[str, Message], calls: int) -> list[Replies]:
    """For each of so many calls, the replies among the sites' messages, which it takes out."""
    found: list[Replies] = [{} for _ in range(calls)]
    for site in list(messages):
        for number, reply in _opened(messages.pop(site), range(calls)).items():
            found[number][site] = reply
    return found


def _opened(message: Message, calls: range) -> Mapping[int, Answer | Failure]:
    if message.has_error():
        return dict.fromkeys(calls, Failure(message.error.code, str(message.error.reason)))
    try:
        parts = _numbered(message.content)
        return {number: _reply(parts[number]) for number in calls if number in parts}
    except UNREADABLE as error:
        return dict.fromkeys(calls, Failure(Cause.GARBLED, str(error)))


def _reply(parts: Mapping[str, Any]) -> Answer | Failure:
    if "failure" in parts:
        fault = entries(parts["failure"])
        return Failure(int(fault["code"]), str(fault["reason"]))
    if type(parts["tensors"]) is not ArrayRecord:
        raise TypeError("tensors that are no arrays")
    return Answer(str(entries(parts["note"])["json"]), _tensors(parts["tensors"]))
