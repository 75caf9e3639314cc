"""Every site in this process, by direct calls: for tests, sweeps and small federations."""

from collections.abc import Sequence

from fedmdmn.clients.host import serve
from fedmdmn.clients.node import Node, NodeConfig
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.protocol.transport import Call, Replies


class LocalTransport:
    def __init__(self, configs: Sequence[NodeConfig], cache: RowCache | None = None) -> None:
        cache = cache or RowCache()
        nodes = (Node({**config, "gpu": i}, cache) for i, config in enumerate(configs))
        self._nodes = {node.name: node for node in nodes}
        self.sites = tuple(self._nodes)

    def deliver(self, calls: Sequence[Call], timeout: float) -> list[Replies]:
        return serve(self._nodes, calls, timeout)
