"""A site's end: Flower's Fleet client, with only an outgoing connection and no bundle of code."""

import secrets
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from importlib.metadata import version

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.app import Message
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import DeactivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedmdmn.engines.flower.certificate import trusting_only
from fedmdmn.engines.flower.private import CLOCK_TOLERANCE
from fedmdmn.errors import UserError
from fedmdmn.protocol.flower_private import become_node, set_id
from fedmdmn.protocol.invitation import JOIN, SPENT_HEADER, Invitation, Joined, Joining
from fedmdmn.stamp import code_stamp
from fedmdmn.terminal import say

SILENCE = 15
"""The seconds after which a connection that carries nothing is taken to be cut."""
SLOWEST_UPLOAD = 20_000
"""Bytes a second. Python's TLS has one deadline for all that is sent, so it must allow for that."""
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5
"""The seconds between tries to connect."""


class Connection(FleetHttpClient):
    """It joins, and joins again after any fault, for as long as it takes."""

    def __init__(
        self, invitation: Invitation, key: EllipticCurvePrivateKey, spent: Callable[[], int]
    ) -> None:
        super().__init__(
            f"https://{invitation.address}",
            interceptors=[NodeAuthHttpInterceptor(key, key.public_key())],
            verify=trusting_only(invitation.certificate),
            timeout=SILENCE,
        )
        self._client.follow_redirects = False  # or the coordinator could send it to other hosts
        self._invitation, self._spent = invitation, spent
        self.key = public_key_to_bytes(key.public_key())
        self._node: Node | None = None
        self._trouble: str | None = "it has not joined"
        self._pause = FIRST_PAUSE
        become_node()

    def join(self) -> Node:
        joining = Joining(
            site=self._invitation.site,
            secret=self._invitation.secret,
            key=self.key.decode(),
            clock=time.time(),
            version=version("fedmdmn"),
            code=code_stamp(),
            spent=self._spent(),
        )
        response = self._client.post(self._base_url + JOIN, json=joining.model_dump())
        if response.status_code == HTTPStatus.FORBIDDEN:
            raise UserError(response.json()["detail"])
        node = Node(node_id=Joined.model_validate_json(response.raise_for_status().content).node)
        self._beat(node)
        if self._trouble:
            say(f'Joined {self._invitation.address} as "{joining.site}".')
        self._trouble = None
        return node

    def _beat(self, node: Node) -> None:
        beat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL)
        self.SendNodeHeartbeat(beat)

    def _is_heard(self) -> bool:
        """A fault is left to the next request for a message, which meets it too and tells it."""
        try:
            if node := self._node:
                self._beat(node)
        except httpx.HTTPError:
            return False
        return True

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Heartbeats tell the coordinator that a site which is slow to answer is still there."""
        heart = HeartbeatSender(self._is_heard)
        heart.start()
        try:
            yield
        finally:
            heart.stop()
            self._client.timeout = httpx.Timeout(1)
            with suppress(httpx.HTTPError):  # then the coordinator notices within a minute
                if self._node:
                    self.DeactivateNode(DeactivateNodeRequest(node_id=self._node.node_id))
            self.close()

    def receive(self) -> Message:
        while True:
            with self._recovering():
                self._node = self._node or self.join()
                found = self.PullMessages(PullMessagesRequest(node=self._node)).messages_list
                self._pause = FIRST_PAUSE
                if found:
                    return message_from_proto(found[0])

    def send(self, reply: Message) -> None:
        """If it is lost, the coordinator asks again."""
        set_id(reply, id := secrets.token_hex(32))
        request = PushMessagesRequest(
            node=self._node,
            messages_list=[message_to_proto(reply)],
            message_object_trees=[ObjectTree(object_id=id)],
        )
        self._client.headers[SPENT_HEADER] = str(self._spent())
        upload = min(request.ByteSize() / SLOWEST_UPLOAD, CLOCK_TOLERANCE[1])
        self._client.timeout = httpx.Timeout(SILENCE + upload)
        with self._recovering():
            self.PushMessages(request)
        self._client.timeout = httpx.Timeout(SILENCE)

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            if (trouble := self._cause(error)) not in (None, self._trouble):
                say(f"{trouble} Trying again until it works.")
                self._trouble = trouble
            time.sleep(self._pause)
            self._node, self._pause = None, min(2 * self._pause, LONGEST_PAUSE)

    def _cause(self, error: httpx.HTTPError) -> str | None:
        """None where joining again will mend it, or name it."""
        there = f"The coordinator at {self._invitation.address}"
        if isinstance(error, httpx.HTTPStatusError):
            status = error.response.status_code
            if status == HTTPStatus.CONFLICT:
                return str(error.response.json()["detail"])
            stale = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.GONE)
            return None if stale else f"{there} answers with the HTTP status {status}."
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, ssl.SSLCertVerificationError):
            return f"{there} cannot be reached ({error}). It may have finished, or not started."
        if cause.verify_code in _OUT_OF_DATE:
            return f"{there} has a certificate that is out of date, or this clock is wrong."
        return (
            f"{there} shows another certificate than the invitation's, so nothing is sent. If it "
            "has a new one, ask for the invitation again. A proxy must not open this traffic."
        )


_OUT_OF_DATE = 9, 10
"""OpenSSL's codes for a certificate that is not yet valid, and for one that has expired."""
