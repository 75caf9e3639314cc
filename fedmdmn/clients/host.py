"""How the sites of one process answer a round trip: call by call, and site by site."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fedmdmn.clients.gate import copied
from fedmdmn.clients.node import Node
from fedmdmn.clients.time_limit import Late, time_limit
from fedmdmn.core.method import Grouping
from fedmdmn.core.site import Site
from fedmdmn.protocol.transport import Call, Cause, Failure, Replies, to_note, to_text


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
    alone, text = dict.fromkeys(call.sites), to_text(call.note)
    if len(alone) > 1 and "turn" in call.note:
        for group in _groups([nodes[site] for site in alone], call):
            names = [site.name for site in group]
            yield names, partial(_together, nodes, call, group)
            alone = {site: None for site in alone if site not in names}
    for site in alone:
        yield [site], partial(_alone, site, nodes[site], text, call)


def _alone(site: str, node: Node, note: str, call: Call) -> Replies:
    """The note passes through JSON and tensors are copied, as they would be on a wire."""
    return {site: node.answer(to_note(note), copied(call.shared | call.each.get(site, {})))}


def _groups(nodes: Sequence[Node], call: Call) -> list[list[Site]]:
    number = call.note["fit"]
    handler: Any = nodes[0].fits[number].handlers.get(call.note["exchange"])
    entered = (node.fits[number].enter(call.note) for node in nodes)
    part = getattr(handler, "__self__", None)
    return part.groups(handler, entered) if isinstance(part, Grouping) else []


def _together(nodes: Mapping[str, Node], call: Call, sites: Sequence[Site]) -> Replies:
    fit = nodes[sites[0].name].fits[call.note["fit"]]
    handler: Any = fit.handler(call.note)
    fit.enter(call.note)  # the first site's generator serves them all
    own = [copied(call.each.get(site.name, {})) for site in sites]
    replies = handler.__self__.answer_group(sites, copied(call.shared), own)
    return {
        site.name: nodes[site.name].send(call.note, handler, reply, fit.plan)
        for site, reply in zip(sites, replies, strict=True)
    }
