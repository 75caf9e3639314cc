"""Everything a local cluster needs that Ray does not make public. Flower pins Ray's version."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_NEEDLESS = ("start_api_server", "start_monitor", "start_log_monitor")


def reread_token() -> None:
    """Ray keeps what it first read of `RAY_AUTH_MODE` and `RAY_AUTH_TOKEN`."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
    Config.initialize("")


@contextmanager
def lean_and_local() -> Iterator[None]:
    """Keep Ray on loopback even if it was imported earlier, and start three daemons fewer.

    They are the dashboard's head, the autoscaler and the log forwarder: a Python process each.
    """
    from ray._private import node, ray_constants

    with ExitStack() as stack:
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        for name in _NEEDLESS:
            stack.enter_context(patch.object(node.Node, name, lambda *args, **keys: None))
        yield
