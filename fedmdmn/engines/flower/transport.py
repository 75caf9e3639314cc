"""Exchanges with real sites, which can be cut off, go away, and lose what they held."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedmdmn.errors import RunError, listing
from fedmdmn.protocol import wire
from fedmdmn.protocol.transport import Call, Cause, Replies
from fedmdmn.protocol.turns import Turn
from fedmdmn.terminal import say

TRIES = 10
"""What is lost this often, at the same point of a run, is not lost by chance."""
PARTING = 3
"""The seconds for which a coordinator that is done waits for the sites to hear so."""


class StateLost(RunError):
    """A site was started again or rolled back, and does not hold what the last exchange left."""


def _quoted(sites: Collection[str]) -> str:
    return listing(f'"{site}"' for site in sites)


class Attendance:
    """Which sites are connected. It tells of those that are waited for, for up to `patience` s."""

    def __init__(self, grid: Grid, patience: float) -> None:
        self._grid, self._patience = grid, patience
        self._missing: list[str] = []
        self._since = time.monotonic()

    def nodes(self) -> dict[str, int]:
        return {node.name: node.node_id for node in self._grid.get_nodes()}

    def of(self, sites: Collection[str]) -> dict[str, int]:
        """The node of each of these sites that is there."""
        there = self.nodes()
        missing = [site for site in sites if site not in there]
        if missing != self._missing:
            say(f"Waiting for {_quoted(missing)}." if missing else "Every site is there.")
            self._missing, self._since = missing, time.monotonic()
        if missing and time.monotonic() - self._since > self._patience:
            raise RunError(
                f"{_quoted(missing)} did not come within {self._patience / 3600:g} hours (--wait). "
                "Add --resume to the same command to wait again."
            )
        return {site: there[site] for site in sites if site in there}


class FleetTransport:
    """One attempt at a run. A message that is lost is sent again, under the same number."""

    def __init__(self, grid: Grid, sites: Sequence[str], attendance: Attendance) -> None:
        self._grid, self.sites, self._attendance = grid, tuple(sites), attendance
        self._turns = dict.fromkeys(sites, Turn(secrets.token_hex(8)))

    def deliver(self, calls: Sequence[Call], timeout: float) -> list[Replies]:
        """`timeout` counts only while a site is there."""
        contents = wire.contents_for(calls)
        replies = self._replies(contents, timeout)
        self._turns |= {site: self._turns[site].next() for site in contents}
        if lost := [site for site in contents if _error_in(replies.get(site)) == Cause.STATE_LOST]:
            raise StateLost(f"{_quoted(lost)} was started again, or rolled back.")
        return wire.replies_in(replies, len(calls))

    def _replies(self, contents: Mapping[str, RecordDict], timeout: float) -> dict[str, Message]:
        unsent, tries = list(contents), Counter[str]()
        pending: dict[str, tuple[str, float]] = {}
        replies: dict[str, Message] = {}
        while unsent or any(time.monotonic() < deadline for _, deadline in pending.values()):
            for site, node in self._attendance.of(unsent).items():
                message = self._turns[site].mark(Message(contents[site], node, wire.MESSAGE_TYPE))
                [id] = self._grid.push_messages([message])
                pending[id] = site, time.monotonic() + timeout
                unsent.remove(site)
            for reply in self._grid.pull_messages(list(pending)):
                site, _ = pending.pop(reply.metadata.reply_to_message_id)
                if _error_in(reply) in (None, Cause.STATE_LOST):
                    replies[site] = reply
                    continue
                unsent.append(site)  # each of Flower's own errors means that something was lost
                tries[site] += 1
                if tries[site] == TRIES:
                    raise RunError(
                        f'a message to "{site}", or its reply, was lost {TRIES} times. See the '
                        "site's terminal. Then add --resume to the same command to carry on."
                    )
        return replies


def _error_in(reply: Message | None) -> int | None:
    return reply.error.code if reply and reply.has_error() else None


def part(grid: Grid, how: str) -> None:
    """Tell the sites that are there how the run ended, so that they can let go of it."""
    nodes, deadline = grid.get_node_ids(), time.monotonic() + PARTING
    messages = [Turn(how).mark(Message(RecordDict(), node, wire.MESSAGE_TYPE)) for node in nodes]
    pending = set(grid.push_messages(messages))
    while pending and time.monotonic() < deadline:
        pending -= {reply.metadata.reply_to_message_id for reply in grid.pull_messages(pending)}
