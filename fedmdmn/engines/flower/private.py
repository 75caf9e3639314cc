"""The parts of Flower's SuperLink and SuperNode that we assemble. Its minor version is pinned."""

from flwr.common.constant import (
    HEARTBEAT_DEFAULT_INTERVAL,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    SYSTEM_TIME_TOLERANCE,
    TIMESTAMP_TOLERANCE,
    Status,
)
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.superlink.federation import NoOpFederationManager

from fedmdmn.protocol.flower_private import Run, become_server

CLOCK_TOLERANCE = SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE
"""The seconds by which a site's clock may be ahead, and behind, for its signatures to hold."""


def running_state() -> tuple[LinkStateFactory, InMemoryLinkState, Run]:
    """A SuperLink's state, in memory, with one run under way. The run has no bundle of code."""
    objects = ObjectStoreFactory()
    factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), objects)
    state = factory.state()
    assert isinstance(state, InMemoryLinkState)
    number = state.create_run(
        None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
    )
    for task in state.task_store.values():
        task.status.status = Status.RUNNING
    become_server(number)
    return factory, state, state.get_run_info(run_ids=[number])[0]


def node_for(state: InMemoryLinkState, key: bytes, name: str) -> int:
    return state.get_node_id_by_public_key(key) or state.create_node(
        NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, HEARTBEAT_DEFAULT_INTERVAL, name=name
    )
