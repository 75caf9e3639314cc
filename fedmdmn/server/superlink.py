"""Exchanges with real SuperNodes, which can go away and come back."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from fedmdmn.errors import RunError, listing
from fedmdmn.protocol import wire
from fedmdmn.protocol.flower_private import NODE_UNAVAILABLE
from fedmdmn.protocol.transport import Call, Replies

PAUSE = 0.5
"""Seconds between looks at the SuperLink."""


class SiteGone(RunError):
    """A SuperNode has stopped or been cut off, and what it held in memory may be lost."""


@dataclass(frozen=True)
class SuperNode:
    """One start of a node. With a key of its own, a node keeps its id when it starts again."""

    id: int
    started: str
    key: bytes


def online(grid: Grid) -> set[SuperNode]:
    return {SuperNode(n.node_id, n.last_activated_at, n.public_key) for n in grid.get_nodes()}


class SuperLinkTransport:
    def __init__(self, grid: Grid, nodes: Mapping[str, SuperNode]) -> None:
        self._grid, self._nodes = grid, nodes
        self.sites = tuple(nodes)

    def deliver(self, calls: Sequence[Call], timeout: float) -> list[Replies]:
        """If a site is gone, the others finish first, so that they have nothing left to do."""
        there, deadline = online(self._grid), time.monotonic() + timeout
        messages = wire.messages_for(calls, {site: node.id for site, node in self._nodes.items()})
        self._raise_if([site for site in messages if self._nodes[site] not in there])
        ids = list(self._grid.push_messages(list(messages.values())))
        if len(ids) != len(messages):
            raise RunError("the SuperLink refused a message as too large. Use a smaller model.")
        pending = {id: site for id, site in zip(ids, messages, strict=True) if id}
        gone = [site for site in messages if site not in pending.values()]
        replies: dict[str, Message] = {}
        while pending and time.monotonic() < deadline:
            there = online(self._grid)
            for reply in self._grid.pull_messages(list(pending)):
                site = pending.pop(reply.metadata.reply_to_message_id)
                replies[site] = reply
                if reply.has_error() and reply.error.code == NODE_UNAVAILABLE:
                    gone.append(site)
            for id in [id for id, site in pending.items() if self._nodes[site] not in there]:
                gone.append(pending.pop(id))
            time.sleep(PAUSE if pending else 0)
        self._raise_if(gone)
        return wire.replies_in(replies, len(calls))

    def _raise_if(self, gone: list[str]) -> None:
        if gone:
            named = listing(f'"{site}"' for site in sorted(gone))
            raise SiteGone(f"the SuperNode of {named} is gone: it was stopped, or cut off.")
