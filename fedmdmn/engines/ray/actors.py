"""Sites pinned to long-lived Ray actors."""

import gc
import pickle
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from flwr.app import Context, Message, RecordDict
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedmdmn.clients.app import SiteApp, answer_all
from fedmdmn.clients.node import NodeConfig
from fedmdmn.engines.grid import PinnedGrid, WorkerLost
from fedmdmn.engines.ray.cluster import settle_in, worker_options
from fedmdmn.engines.ray.machines import check_releases
from fedmdmn.engines.ray.placement import Seat, place
from fedmdmn.errors import listing
from fedmdmn.memory import return_freed_memory
from fedmdmn.names import fold
from fedmdmn.protocol.flower_private import RUN_ID

NodeConfigs = Mapping[int, NodeConfig]
GRACE = 120
"""Seconds for a worker to start, on top of its time to answer."""
LARGE = 2**24
"""Bytes. After a larger reply, a worker gives back the room that it took, for the server's turn."""


class _Worker:
    def __init__(self, configs: NodeConfigs, settings: dict[str, Any]) -> None:
        settle_in(settings)
        torch.set_num_threads(1)
        app = SiteApp()
        self._nodes = {
            node: app.node(Context(RUN_ID, node, dict(config), RecordDict(), {}))
            for node, config in configs.items()
        }
        gc.freeze()  # or each full collection walks all that PyTorch and Flower imported

    def deliver(self, messages: bytes, timeout: float | None) -> bytes:
        """Pickled here, since Ray's own pickler calls back into Python for every object."""
        asked = [(each, self._nodes[each.metadata.dst_node_id]) for each in pickle.loads(messages)]
        replies = pickle.dumps(answer_all(asked, timeout))
        if len(replies) > LARGE:
            return_freed_memory()
        return replies


def _named(seats: list[Seat]) -> dict[str, str]:
    hosted: dict[str, list[str]] = defaultdict(list)
    for seat in seats:
        hosted[seat.machine] += [f'"{site}"' for site in seat.sites]
    return {id: f"the machine of site {listing(sorted(sites))}" for id, sites in hosted.items()}


class RayGrid(PinnedGrid):
    """Each actor gets one call an exchange, so a broadcast is copied once for each actor."""

    def __init__(
        self, ray: Any, configs: NodeConfigs, workers: int | None, settings: dict[str, Any]
    ) -> None:
        super().__init__(configs)
        self._ray, self._configs, self._settings = ray, configs, settings
        self._node = {str(config["site"]): node for node, config in configs.items()}
        machines = {m["NodeID"]: m["Resources"] for m in ray.nodes() if m["Alive"]}
        self._seats = place(list(self._node), machines, workers)
        self._seat_of = {self._node[s]: i for i, seat in enumerate(self._seats) for s in seat.sites}
        if "home" not in settings:  # the user's own cluster
            self._configs = {node: {**config, "apart": 1} for node, config in configs.items()}
            check_releases(ray, _named(self._seats))
        self._class = ray.remote(**worker_options(settings))(_Worker)
        self._actors = [self._start(seat) for seat in self._seats]

    def _start(self, seat: Seat) -> Any:
        nodes = (self._node[site] for site in seat.sites)
        where = NodeAffinitySchedulingStrategy(seat.machine, soft=not seat.bound)
        settings, hosted = self._settings, {None, *map(fold, seat.sites)}
        if rows := settings["given"]:  # a worker gets only its own sites' rows
            own = {site: each for site, each in rows.items() if (site and fold(site)) in hosted}
            settings = settings | {"given": own}
        return self._class.options(scheduling_strategy=where).remote(
            {node: {**self._configs[node], "gpu": seat.number} for node in nodes}, settings
        )

    def deliver(self, messages: list[Message], timeout: float | None) -> list[Message]:
        batches = defaultdict(list)
        for message in messages:
            batches[self._seat_of[message.metadata.dst_node_id]].append(message)
        calls = {
            self._actors[i].deliver.remote(pickle.dumps(batch), timeout): i
            for i, batch in batches.items()
        }
        # A worker times each of its sites. This limit is for one that is stuck beyond interrupting.
        patience = timeout and 2 * timeout + GRACE
        ready, _ = self._ray.wait(list(calls), num_returns=len(calls), timeout=patience)
        replies, lost = [], []
        for call in ready:
            try:
                replies += pickle.loads(self._ray.get(call))
            except self._ray.exceptions.RayError as error:
                seat, cause = self._seats[calls[call]], type(error).__name__
                self._ray.kill(self._actors[calls[call]])
                self._actors[calls[call]] = self._start(seat)
                lost += seat.sites
        if lost:
            raise WorkerLost(f"the worker that hosts {listing(sorted(lost))} was lost ({cause}).")
        return replies

    def close(self) -> None:
        for actor in self._actors:
            self._ray.kill(actor)
