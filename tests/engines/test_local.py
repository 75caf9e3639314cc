import pytest
import torch

from fedmdmn.clients.gate import let_out
from fedmdmn.clients.node import Node
from fedmdmn.core.exchange import PerSite, exchange
from fedmdmn.engines.local import LocalTransport
from fedmdmn.protocol.transport import Call


def delivered(monkeypatch, answer, shared, dtype=torch.float32, **note):
    handler = exchange(update=PerSite("any", (2,), dtype))(answer)
    monkeypatch.setattr(
        Node, "answer", lambda *given: let_out(handler, answer(*given), None, {}, None)
    )
    call = Call(["a", "b"], {"exchange": "any", **note}, shared, {})
    return LocalTransport([{"site": "a"}, {"site": "b"}]).deliver([call], 60)[0]


def test_neither_end_can_change_what_the_other_holds(monkeypatch):
    """The sites of a process share one copy of a call's note, and each has its own tensors."""
    sent, steps, kept = torch.zeros(2), [2, 2], []

    def answer(node, note, inbox):
        kept.append(inbox["model"].add_(note["steps"].pop()))
        return {"update": kept[-1]}

    replies = delivered(monkeypatch, answer, {"model": sent}, steps=steps)
    kept[0].zero_()
    assert sent.tolist() == [0, 0] and steps == [2, 2]
    assert [reply.tensors["update"].tolist() for reply in replies.values()] == [[2, 2], [2, 2]]


@pytest.mark.parametrize("dtype", [torch.int32, torch.float16])
def test_a_tensor_that_no_wire_would_carry_is_refused(monkeypatch, dtype):
    replies = delivered(monkeypatch, lambda *_: {"update": torch.ones(2, dtype=dtype)}, {}, dtype)
    assert f"type {dtype}, which cannot be sent" in replies["a"].reason
