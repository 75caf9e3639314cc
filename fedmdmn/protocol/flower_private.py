"""Everything used here that Flower does not make public. Flower's minor version is pinned."""

from typing import Any, TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN_ID, SERVER_NODE = 1, 1

__all__ = [
    "RUN_ID",
    "SERVER_NODE",
    "Run",
    "become_node",
    "become_server",
    "entries",
    "raw_array",
    "record_of",
    "set_id",
]

R = TypeVar("R", ArrayRecord, ConfigRecord, RecordDict)
_EMPTY = {kind: vars(kind()) for kind in (ArrayRecord, ConfigRecord, RecordDict)}


def become_server(run: int = RUN_ID) -> Run:
    """Let this process create messages."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run, SERVER_NODE, 1
    return Run.create_empty(run)


def become_node() -> None:
    """Let this process reply to them."""
    TaskIdentity.task_id = 1


def set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


# Flower's constructors and accessors check types, at more than the cost of a small site's work.


def raw_array(dtype: str, shape: tuple[int, ...], data: bytes) -> Array:
    array = object.__new__(Array)
    array.__dict__.update(dtype=dtype, shape=shape, stype="raw", data=data)
    return array


def record_of(kind: type[R], content: dict[str, Any]) -> R:
    record = object.__new__(kind)
    record.__dict__.update(_EMPTY[kind], _data=content)
    return record


def entries(record: object) -> dict[str, Any]:
    """The dictionary inside a record."""
    found: dict[str, Any] = record.__dict__["_data"]
    return found
