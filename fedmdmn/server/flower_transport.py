"""Exchanges as messages over a Flower `Grid`."""

from collections.abc import Mapping, Sequence

from flwr.app import Message
from flwr.serverapp import Grid

from fedmdmn.protocol import wire
from fedmdmn.protocol.transport import Call, Replies


class FlowerTransport:
    def __init__(self, grid: Grid, nodes: Mapping[str, int]) -> None:
        """`nodes` gives the node that each site is."""
        self._grid, self._nodes = grid, nodes
        self.sites = tuple(nodes)

    def deliver(self, calls: Sequence[Call], timeout: float) -> list[Replies]:
        return wire.replies_in(self._received(calls, timeout), len(calls))

    def _received(self, calls: Sequence[Call], timeout: float) -> dict[str, Message]:
        messages = wire.messages_for(calls, self._nodes)
        received = self._grid.send_and_receive(messages.values(), timeout=timeout)
        by_node = {reply.metadata.src_node_id: reply for reply in received}
        return {site: by_node[node] for site, node in self._nodes.items() if node in by_node}
