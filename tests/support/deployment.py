"""A deployment's logic, with every message serialised and given to a new app, in this process."""

from itertools import count

import torch
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_public_key,
)
from federations import saved
from flwr.app import Context, RecordDict
from flwr.common.serde import (
    context_from_proto,
    context_to_proto,
    message_from_proto,
    message_to_proto,
)
from flwr.proto.node_pb2 import NodeInfo
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from fedmdmn.apps import client_app
from fedmdmn.engines.grid import PinnedGrid
from fedmdmn.protocol import wire
from fedmdmn.runs.deployment import coordinate


def key_pair():
    """A private key and its public key, as `ssh-keygen -t ecdsa -b 384` writes them."""
    key = ec.generate_private_key(ec.SECP384R1())
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH),
    )


class Nodes(PinnedGrid):
    """As a SuperLink has them. A config's "key" is the public key that its node proved."""

    def __init__(self, configs):
        super().__init__(range(10, 10 + len(configs)))
        self.configs, self.contexts, self.online = dict(enumerate(configs, 10)), {}, {}
        self.asked, self.starts = set(), count()
        for node in self.configs:
            self.start(node)

    def start(self, node):
        config = dict(self.configs[node])
        key = public_key_to_bytes(load_ssh_public_key(config.pop("key", None) or key_pair()[1]))
        self.contexts[node] = Context(7, node, config, RecordDict(), {})
        self.online[node] = NodeInfo(
            node_id=node, public_key=key, last_activated_at=str(next(self.starts))
        )

    def get_nodes(self):
        return list(self.online.values())

    def deliver(self, messages, timeout):
        replies = []
        for message in messages:
            self.asked.add(node := message.metadata.dst_node_id)
            if node not in self.online:
                continue
            context = self.contexts[node] = context_from_proto(
                context_to_proto(self.contexts[node])
            )
            with torch.random.fork_rng(devices=[]):  # as another process has its own
                reply = client_app()(message_from_proto(message_to_proto(message)), context)
            replies.append(message_from_proto(message_to_proto(reply)))
        return replies[::-1]


def first_note(messages):
    return next(iter(wire.calls_in({"": messages[0]}).values())).note


def nodes_of(folder, sites, allow=()):
    """Each site's --node-config, for the files that `write_sites` put in `folder`/sites."""
    own = {"allow": ",".join(allow)}
    return [
        {"site": s.upper(), "data": str(folder / f"sites/{s}.npz"), "out": str(folder / s), **own}
        for s in sites
    ]


def deploy(folder, keys, nodes, **more):
    unseen = keys | {"data": keys["data"] | {"path": "nowhere"}}
    config = {"scenario": saved(unseen, folder / "s.yaml"), "out": str(folder / "run"), **more}
    grid = nodes if isinstance(nodes, Nodes) else Nodes(nodes)
    return coordinate(grid, Context(7, 1, {}, RecordDict(), config))
