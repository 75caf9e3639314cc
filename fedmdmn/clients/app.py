"""The Flower `ClientApp` that every site runs."""

from collections.abc import Sequence

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedmdmn.clients.host import serve
from fedmdmn.clients.node import Node
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.protocol import wire


class SiteApp(ClientApp):
    """Keeps, for as long as its process lives, the data of the nodes that it serves."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[tuple[int, int], Node] = {}
        self._cache = RowCache()
        self.train()(self.answer)

    def node(self, context: Context) -> Node:
        key = context.run_id, context.node_id
        if key not in self._nodes:
            self._nodes[key] = Node(context.node_config, self._cache)
        return self._nodes[key]

    def answer(self, message: Message, context: Context) -> Message:
        return answer_all([(message, self.node(context))], None)[0]


def answer_all(asked: Sequence[tuple[Message, Node]], timeout: float | None) -> list[Message]:
    """The replies of one process's nodes to their messages of one round trip."""
    messages = {node.name: message for message, node in asked}
    calls = wire.calls_in(messages)
    replies = serve({node.name: node for _, node in asked}, list(calls.values()), timeout)
    numbered = list(zip(calls, replies, strict=True))
    return [
        wire.reply_to(message, {number: own.pop(site) for number, own in numbered if site in own})
        for site, message in messages.items()
    ]
