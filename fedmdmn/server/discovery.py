"""On a real SuperLink: find out which node is which site."""

import time
from collections.abc import Mapping, Sequence

from flwr.app import Message
from flwr.serverapp import Grid

from fedmdmn.clients.enrolling import hello
from fedmdmn.core.exchange import handler_name
from fedmdmn.errors import RunError, UserError, listing
from fedmdmn.names import fold
from fedmdmn.protocol import wire
from fedmdmn.protocol.replies import Hello
from fedmdmn.protocol.transport import UNREADABLE, Call, Failure, to_note
from fedmdmn.server import superlink
from fedmdmn.server.superlink import SuperNode, online
from fedmdmn.stamp import other_release


class _Roster:
    """What is known of each node. `owners` gives each site by its key, if sites have keys."""

    def __init__(self, sites: Sequence[str], owners: Mapping[bytes, str] | None) -> None:
        self._spelling, self._owners = {fold(site): site for site in sites}, owners
        self.sites: dict[str, SuperNode] = {}
        self.refused: dict[SuperNode, str] = {}

    def may_be_asked(self, node: SuperNode) -> bool:
        """A node with a strange key is sent nothing."""
        if self._owners is not None and node.key not in self._owners:
            self.refused[node] = "is refused: its key is no site's."
        return node not in self.refused

    def hear(self, node: SuperNode, reply: Message) -> None:
        owner = self._owners[node.key] if self._owners else None
        whose = f'has the key of "{owner}", but ' if owner else ""
        if isinstance(said := _heard(reply), str):
            self.refused[node] = f"{whose}cannot take part: {said}"
        elif owner and fold(said.site) != fold(owner):
            self.refused[node] = f'is refused: it {whose}says that it is "{said.site}".'
        elif (site := self._spelling.get(fold(said.site))) is None:
            self.refused[node] = f'is "{said.site}", which is not in this run.'
        elif difference := other_release(said.version, said.code):
            raise UserError(f'site "{site}" {difference}')
        elif self.sites.setdefault(site, node) != node:
            raise UserError(f'two SuperNodes say that they are "{site}". Stop one of them.')


def discover(
    grid: Grid, sites: Sequence[str], owners: Mapping[bytes, str] | None, timeout: float
) -> dict[str, SuperNode]:
    """Each site's node, once all have connected. Other nodes take no part."""
    roster, deadline = _Roster(sites, owners), time.monotonic() + timeout
    asked: set[SuperNode] = set()
    pending: dict[str, SuperNode] = {}
    told: set[str] = set()
    while True:
        there = online(grid)
        roster.sites = {site: node for site, node in roster.sites.items() if node in there}
        if new := [node for node in there - asked if roster.may_be_asked(node)]:
            named = {str(node.id): node.id for node in new}
            call = Call(list(named), {"exchange": handler_name(hello)}, {}, {})
            ids = grid.push_messages(list(wire.messages_for([call], named).values()))
            pending |= {id: node for id, node in zip(ids, new, strict=True) if id}
        asked |= there
        for reply in grid.pull_messages(list(pending)) if pending else ():
            roster.hear(pending.pop(reply.metadata.reply_to_message_id), reply)
        lines = [f"Node {node.id} {why}" for node, why in roster.refused.items()]
        missing = [site for site in sites if site not in roster.sites]
        absent = f"no SuperNode has answered as {listing(missing)}."
        for line in [*lines, *[f"Waiting: {absent}"] * bool(missing and not pending)]:
            if line not in told:
                print(line, flush=True)
                told.add(line)
        if not missing:
            return roster.sites
        if time.monotonic() > deadline:
            raise RunError(" ".join([f"after {timeout:g} s (engine.timeout),", absent, *lines]))
        time.sleep(min(superlink.PAUSE, timeout))


def _heard(message: Message) -> Hello | str:
    """What a node says of itself, or why it says nothing."""
    try:
        reply = wire.replies_in({"": message}, 1)[0][""]
        if isinstance(reply, Failure):
            return f"{reply.reason:.300}"
        return Hello.model_validate(to_note(reply.text))
    except UNREADABLE:
        return "its reply cannot be read."
