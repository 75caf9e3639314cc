"""Flower's SuperLink state in the coordinator's own process, as a `Grid` whose nodes have names."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from threading import Event

from flwr.app import Message
from flwr.proto.message_pb2 import ObjectTree
from flwr.superlink.grid import InMemoryGrid

from fedmdmn.engines.flower.private import node_for, running_state
from fedmdmn.protocol.flower_private import set_id

LONG_POLL = 5
"""The seconds for which a site's request for a message is held, if there is none."""
PAUSE = 0.5
"""The most seconds between the coordinator's looks at who is there."""


class Link(InMemoryGrid):
    """A message travels whole in one request, where Flower would make one for each record."""

    def __init__(self) -> None:
        self.factory, self._state, run = running_state()
        super().__init__(self.factory)
        self.set_run(run)
        self.stirred = Event()
        """Set when a site has done something."""
        self._called: defaultdict[int, Event] = defaultdict(Event)

    def admit(self, key: bytes, site: str) -> int:
        return node_for(self._state, key, site)

    def site_of(self, key: bytes) -> str | None:
        node = self._state.get_node_id_by_public_key(key)
        return self._state.nodes[node].name if node else None

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            set_id(message, id := secrets.token_hex(32))
            self._state.object_store.preregister(self.run.run_id, ObjectTree(object_id=id))
            self._state.store_message_ins(message)
            self._called[message.metadata.dst_node_id].set()
            ids.append(id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """It first waits a moment for a site to do something."""
        self.stirred.wait(PAUSE)
        self.stirred.clear()
        replies = list(super().pull_messages(message_ids))
        self._state.delete_sessions_in_run(self.run.run_id)
        for reply in replies:
            self._state.object_store.delete(reply.metadata.message_id)
            self._state.object_store.delete(reply.metadata.reply_to_message_id)
        return replies

    def _unanswered(self, node: int) -> set[str]:
        with self._state.lock:
            return {
                id
                for id, message in self._state.message_ins_store.items()
                if message.metadata.dst_node_id == node
                and message.metadata.delivered_at
                and id not in self._state.message_ins_id_to_message_res_id
            }

    def awaits(self, node: int, message: str) -> bool:
        return message in self._unanswered(node)

    def hold(self, node: int) -> None:
        """Until there is a message for a node that asks for one, or for `LONG_POLL`.

        A site asks only when it has nothing to answer. So any message that it took and did not
        answer is lost, and Flower is left to report that.
        """
        with self._state.lock:
            self._state.delete_messages(lost := self._unanswered(node))
        if lost:
            self.stirred.set()
        self._called[node].wait(LONG_POLL)
        self._called[node].clear()

    def release(self) -> None:
        """Let go of the requests that are held."""
        for called in list(self._called.values()):
            called.set()
