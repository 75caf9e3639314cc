"""The `ClientApp` of a real site. It answers each numbered message once, and in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from fedmdmn.clients.app import answer_all
from fedmdmn.clients.deployed import DeployedNode
from fedmdmn.clients.log import SENT
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.site_settings import read_settings
from fedmdmn.confinement import confined
from fedmdmn.errors import UserError
from fedmdmn.protocol.transport import Cause
from fedmdmn.protocol.turns import FAILED, FINISHED, Turn

SETTINGS = "settings"
"""The key of Flower's node config that names the site's file of settings."""


class RealSite:
    """Its rows stay loaded from run to run, unless their files change."""

    def __init__(self, file: Path) -> None:
        self.settings, self.invitation = read_settings(file)
        self._cache, self._files = RowCache(), list[object]()
        self._node: DeployedNode | None = None
        self._turn: Turn | None = None
        self._reply = RecordDict()

    @contextmanager
    def confined(self) -> Iterator[None]:
        with confined(self.settings.plugins, self.settings.pretrained):
            yield

    def new_node(self) -> DeployedNode:
        name, data = self.invitation.site, self.settings.data
        stats = ((file, file.stat()) for file in sorted([data, *data.rglob("*")]) if file.is_file())
        ours = (self.settings.out, self.settings.state)
        files: list[object] = [
            (file, stat.st_size, stat.st_mtime_ns)
            for file, stat in stats
            if not any(map(file.is_relative_to, ours))
        ]
        if files != self._files:
            self._cache, self._files = RowCache(alone=name), files
        return DeployedNode(self.invitation, self.settings, self._cache)

    def answer(self, message: Message) -> Message:
        turn = Turn.of(message)
        if turn.attempt in (FINISHED, FAILED):
            self._node, self._reply = None, RecordDict()
        elif turn != self._turn:  # or else the reply was lost, and is sent again
            if not turn.number:
                self._node = self.new_node()
            elif not (self._turn and turn == self._turn.next()):
                self._node = None
            if not self._node:
                return Message(Error(int(Cause.STATE_LOST), "state lost"), reply_to=message)
            self._reply = self._work(self._node, message)
        self._turn = turn
        return Message(self._reply, reply_to=message)

    def _work(self, node: DeployedNode, message: Message) -> RecordDict:
        """Nothing leaves before it is in the log."""
        node.note_the_time()
        with self.confined():
            [reply] = answer_all([(message, node)], None)
        node.log.write(self.settings.out / SENT)
        return reply.content


class DeployedSiteApp(ClientApp):
    def __init__(self) -> None:
        super().__init__()
        self._site: RealSite | None = None
        self.train()(lambda message, context: self.site(context).answer(message))

    def site(self, context: Context) -> RealSite:
        if SETTINGS not in context.node_config:
            raise UserError("A site is started with `fedmdmn site`: see docs/deployment.md.")
        self._site = self._site or RealSite(Path(str(context.node_config[SETTINGS])))
        return self._site
