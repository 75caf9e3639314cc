"""All that the coordinator sends and receives in a run on the local engine."""

from dataclasses import dataclass

from fedmdmn.engines.local import LocalTransport
from fedmdmn.protocol.transport import Answer, Call, to_note


@dataclass(frozen=True)
class Heard:
    site: str
    call: Call
    answer: Answer

    @property
    def exchange(self):
        return self.call.note["exchange"]

    @property
    def inbox(self):
        return self.call.shared | self.call.each.get(self.site, {})

    @property
    def reply(self):
        return to_note(self.answer.text) | self.answer.tensors


def listen(monkeypatch):
    """A list that fills with each reply of each later run."""
    heard, deliver = [], LocalTransport.deliver

    def delivered(self, calls, timeout):
        replies = deliver(self, calls, timeout)
        for call, own in zip(calls, replies, strict=True):
            shared = {name: tensor.clone() for name, tensor in call.shared.items()}
            kept = Call(call.sites, call.note, shared, call.each)
            heard.extend(Heard(s, kept, a) for s, a in own.items() if isinstance(a, Answer))
        return replies

    monkeypatch.setattr(LocalTransport, "deliver", delivered)
    return heard
