"""Our site as a client of Flower's simulation, where any actor may get any site's next message.

So its state travels in its `Context`, as Flower asks. An actor keeps the rows that it has read.
"""

import json

import torch
from flwr.app import ConfigRecord
from flwr.clientapp import ClientApp

from fedmdmn.clients.app import SiteApp
from fedmdmn.memory import keep_freed_memory
from fedmdmn.protocol import wire

_SITES, _SPACES = SiteApp(), ("state", "scratch")
torch.set_num_threads(1)
keep_freed_memory()


def answer(message, context):
    context.node_config["site"] = name = message.metadata.group_id
    node, kept = _SITES.node(context), context.state
    if "prepare" in kept and not node.fits:
        node.answer(json.loads(kept["prepare"]["note"]), {})
    for fit in node.fits.values():
        for space in set(_SPACES) & set(kept):
            fit.states[space].data = {k: wire.to_tensor(v) for k, v in kept[space].items()}
    if "prepare" not in kept:
        [call] = wire.calls_in({name: message}).values()
        if call.note["exchange"] == "prepare":
            kept["prepare"] = ConfigRecord({"note": json.dumps(call.note)})
    reply = _SITES.answer(message, context)
    for fit in node.fits.values():
        for space in _SPACES:
            kept[space] = wire.to_record(fit.states[space])
    return reply


CLIENT = ClientApp()
CLIENT.train()(answer)
