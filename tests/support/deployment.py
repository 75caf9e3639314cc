"""A deployment's two apps in this process, with every message serialised and no network."""

import json
from contextlib import contextmanager

import torch
from federations import saved
from flwr.app import Context, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.node_pb2 import NodeInfo

from fedmdmn.apps import client_app
from fedmdmn.engines.grid import PinnedGrid
from fedmdmn.protocol import wire
from fedmdmn.protocol.invitation import Invitation
from fedmdmn.runs.deployment import coordinate


class Nodes(PinnedGrid):
    """The sites, and their coordinator's `Hosting`. Each config is a site's settings and its
    "site". If it has "invited", that changes the scenario which its invitation shows."""

    wait = 0

    def __init__(self, configs):
        super().__init__(range(10, 10 + len(configs)))
        self.configs, self.apps, self.files = dict(enumerate(configs, 10)), {}, {}

    @contextmanager
    def grid(self, resolved):
        for node, config in self.configs.items():
            settings = dict(config)
            shown = resolved.scenario.model_copy(update=settings.pop("invited", {}))
            site = settings.pop("site")
            invitation = Invitation(
                site=site, address="nowhere", secret="", certificate="", scenario=shown
            )
            (folder := self.folder / site).mkdir(exist_ok=True)
            (folder / "invitation.json").write_text(invitation.model_dump_json())
            settings = {"invitation": "invitation.json", "out": ".", "state": "state"} | settings
            (file := folder / "site.yaml").write_text(json.dumps(settings))
            self.files[node] = str(file)
            self.start(node)
        yield self

    def start(self, node):
        self.apps[node] = client_app()

    def get_nodes(self):
        return [NodeInfo(node_id=node, name=self.configs[node]["site"]) for node in self.apps]

    def answer(self, message):
        node = message.metadata.dst_node_id
        context = Context(0, node, {"settings": self.files[node]}, RecordDict(), {})
        with torch.random.fork_rng(devices=[]):  # as another process has its own
            reply = self.apps[node](message_from_proto(message_to_proto(message)), context)
        return message_from_proto(message_to_proto(reply))

    def deliver(self, messages, timeout):
        return [self.answer(each) for each in messages if each.metadata.dst_node_id in self.apps]


def note_of(message):
    """Its first call's. A run's last message has none."""
    return next((call.note for call in wire.calls_in({"": message}).values()), {})


def nodes_of(folder, sites, allow=()):
    """Each site's settings, for the files that `write_sites` put in `folder`/sites."""
    return [{"site": s, "data": str(folder / f"sites/{s}.npz"), "allow": [*allow]} for s in sites]


def deploy(folder, keys, nodes, out="run", path="nowhere", **more):
    """Each site's own files go into `folder`/SITE."""
    unseen = keys | {"data": keys["data"] | {"path": str(path)}}
    grid = nodes if isinstance(nodes, Nodes) else Nodes(nodes)
    grid.folder = folder
    return coordinate(saved(unseen, folder / "s.yaml"), grid, folder / out, **more)
