"""How the sites of one process answer a round trip: call by call, and site by site."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fedmdmn.clients.gate import copied
from fedmdmn.clients.node import Node
from fedmdmn.clients.time_limit import Late, time_limit
from fedmdmn.core.method import Grouping
from fedmdmn.protocol.transport import Call, Cause, Failure, Replies, to_note, to_text
from fedmdmn.values import Json


def serve(nodes: Mapping[str, Node], calls: Sequence[Call], timeout: float | None) -> list[Replies]:
    """Give each turn `timeout` seconds. A late site ends the round trip, with no other reply."""
    replies: list[Replies] = [{} for _ in calls]
    with time_limit(timeout) as rewind:
        for number, call in enumerate(calls):
            for sites, turn in _turns(nodes, call):
                try:
                    rewind()
                    replies[number] |= turn()
                except Exception as error:
                    replies[number] |= dict.fromkeys(sites, nodes[sites[0]].failure(error))
                except Late:
                    late: Replies = {sites[0]: Failure(Cause.LATE, "out of time")}
                    return [late if each is call else {} for each in calls]
    return replies


def _turns(nodes: Mapping[str, Node], call: Call) -> Iterator[tuple[list[str], partial[Replies]]]:
    """First any sites that the handler's part answers for together, then the rest one by one."""
    alone, note = dict.fromkeys(call.sites), to_note(to_text(call.note))  # as over a wire
    if len(alone) > 1 and "turn" in call.note:
        fit = nodes[call.sites[0]].fits[call.note["fit"]]
        handler: Any = fit.handlers.get(call.note["exchange"])
        if isinstance(part := getattr(handler, "__self__", None), Grouping):
            for group in part.groups(handler, call.sites, call.note["round"]):
                yield group, partial(_together, [nodes[site] for site in group], call, handler)
                for site in group:
                    del alone[site]
    for site in alone:
        yield [site], partial(_alone, site, nodes[site], note, call)


def _alone(site: str, node: Node, note: Json, call: Call) -> Replies:
    return {site: node.answer(note, copied(call.shared | call.each.get(site, {})))}


def _together(nodes: Sequence[Node], call: Call, handler: Any) -> Replies:
    note, shared = call.note, copied(call.shared)
    fits = [node.fits[note["fit"]] for node in nodes]
    asked = ((fit.enter(note), shared | copied(call.each.get(fit.node.name, {}))) for fit in fits)
    replies: Replies = {}
    for fit, reply in zip(fits, handler.__self__.answer_group(asked), strict=True):
        try:
            replies[fit.node.name] = fit.node.send(note, handler, reply, fit.plan)
        except Exception as error:  # which is this site's, and not the group's
            replies[fit.node.name] = fit.node.failure(error)
    return replies
