"""The one port of a coordinator. It has Flower's routes for sites' messages, and one to join by.

Flower's Control API, which starts and stops runs, is not served anywhere.
"""

import logging
import socket
import ssl
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from threading import Thread

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware import Middleware
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router as fleet
from starlette.middleware.base import BaseHTTPMiddleware

from fedmdmn.data.reader import MAX_SITES
from fedmdmn.engines.flower.link import Link
from fedmdmn.engines.flower.roster import Roster, TurnedAway
from fedmdmn.errors import UserError
from fedmdmn.protocol.invitation import JOIN, SPENT_HEADER, Joined, Joining, fingerprint
from fedmdmn.terminal import say

FOR_MEMBERS = frozenset(
    f"/v1/fleet/{route}"
    for route in ("send-node-heartbeat", "pull-messages", "push-messages", "deactivate-node")
)
MOST_JOINING_BYTES = 4096


class _Door:
    """Flower's middleware checks each request's signature. This checks the rest."""

    def __init__(self, link: Link, roster: Roster) -> None:
        self._link, self._roster = link, roster
        self._said: set[str] = set()

    def _site(self, request: Request) -> str | None:
        try:
            key = b64decode(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""))
        except ValueError:
            return None
        return self._link.site_of(key)

    async def screen(
        self, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Before a body is read, so that a stranger cannot fill the memory."""
        path, headers = request.scope["path"], request.headers
        if path == JOIN:
            size = int(headers.get("content-length", 0))
            if "transfer-encoding" in headers or size > MOST_JOINING_BYTES:
                return Response(status_code=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        elif path not in FOR_MEMBERS:
            return Response(status_code=HTTPStatus.NOT_FOUND)
        elif not self._site(request):
            return Response(status_code=HTTPStatus.UNAUTHORIZED)
        response = await proceed(request)
        self._link.stirred.set()
        return response

    def join(self, joining: Joining) -> Joined:
        try:
            site = self._roster.admit(joining)
        except TurnedAway as refusal:
            self._say_once(str(refusal))
            status = HTTPStatus.FORBIDDEN if refusal.final else HTTPStatus.CONFLICT
            raise HTTPException(status, str(refusal)) from refusal
        key = joining.key.encode()
        self._say_once(f'"{site}" has joined, with the key {fingerprint(key)}.')
        return Joined(node=self._link.admit(key, site))

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            say(line)

    def attend(self, request: Request) -> None:
        """Once a request is authenticated. Flower would let a site post messages as anyone."""
        asked = request.state.protobuf_request
        if isinstance(asked, PullMessagesRequest):
            self._link.hold(asked.node.node_id)
        elif isinstance(asked, PushMessagesRequest):
            node, site = asked.node.node_id, self._site(request)
            assert site
            self._roster.note_spent(site, int(request.headers.get(SPENT_HEADER, 0)))
            for sent in (message.metadata for message in asked.messages_list):
                if sent.src_node_id != node or not self._link.awaits(
                    node, sent.reply_to_message_id
                ):
                    raise HTTPException(HTTPStatus.GONE, "No such reply is awaited from this site.")


@asynccontextmanager
async def _a_thread_for_each_site(app: FastAPI) -> AsyncIterator[None]:
    current_default_thread_limiter().total_tokens = 4 * MAX_SITES
    yield


def app_for(link: Link, roster: Roster) -> FastAPI:
    door = _Door(link, roster)
    middleware = [
        Middleware(BaseHTTPMiddleware, dispatch=door.screen),
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(NodeAuthMiddleware),
    ]
    app = FastAPI(openapi_url=None, middleware=middleware, lifespan=_a_thread_for_each_site)
    app.state.linkstate_factory = link.factory
    app.post(JOIN)(door.join)
    app.include_router(fleet, dependencies=[Depends(door.attend)])
    return app


def listening(host: str, port: int) -> socket.socket:
    """An empty `host` is every address of this machine."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise UserError(
            f"cannot listen on port {port}: {error.strerror}. Give --address another port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(listener: socket.socket, tls: ssl.SSLContext, roster: Roster) -> Iterator[Link]:
    logging.getLogger("flwr").setLevel(logging.WARNING)  # or it has a line for each reply
    link = Link()
    config = uvicorn.Config(
        app_for(link, roster),
        ssl_context_factory=lambda config, default: tls,
        loop="asyncio",
        ws="none",
        log_config=None,
        log_level="error",
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=60,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield link
    finally:
        server.should_exit = True
        link.release()
        thread.join(timeout=1)
