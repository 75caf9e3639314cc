"""A coordinator's real port, over TLS on loopback, and what it refuses."""

import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.serde import message_to_proto
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.superlink.main import create_app

from fedmdmn import UserError
from fedmdmn.engines.flower.certificate import Certificate, key_in, trusting_only
from fedmdmn.engines.flower.connection import Connection
from fedmdmn.engines.flower.port import FOR_MEMBERS, listening, serving
from fedmdmn.engines.flower.roster import Roster
from fedmdmn.protocol.flower_private import set_id
from fedmdmn.protocol.invitation import JOIN, Invitation
from fedmdmn.scenario import Scenario

SITES = ["bern", "../Zürich"]


class Hub:
    def __init__(self, folder):
        self.folder, self.stack = folder, ExitStack()

    def start(self, anew=()):
        self.stack.close()
        listener = self.stack.enter_context(listening("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.certificate, roster = (
            Certificate.made_in(self.folder),
            Roster(self.folder, SITES, anew),
        )
        self.unused = roster.invite(self.address, self.certificate.pem, Scenario(data={}))
        self.link = self.stack.enter_context(
            serving(listener, self.certificate.for_serving(), roster)
        )
        files = roster.invitations.iterdir()
        self.invitations = {each.site: each for each in map(Invitation.read, files)}

    def site(self, name="bern", key=None, spent=0, **changes):
        invitation = self.invitations[name].model_copy(update=changes)
        key = key_in(self.folder / f"keys/{key or SITES.index(name)}.pem")
        return self.stack.enter_context(Connection(invitation, key, lambda: spent))

    def names(self):
        return {node.name for node in self.link.get_nodes()}

    def ask(self, node):
        return self.link.push_messages([Message(RecordDict(), node.node_id, "train")])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr("fedmdmn.engines.flower.link.LONG_POLL", 0.05)
    monkeypatch.setattr("fedmdmn.engines.flower.link.PAUSE", 0)
    (hub := Hub(tmp_path)).start()
    yield hub
    hub.stack.close()


def status_of(request):
    with pytest.raises(httpx.HTTPStatusError) as refused:
        request()
    return refused.value.response.status_code


def first_trouble(connection, monkeypatch, capsys):
    """What a site says before it tries again."""
    stopping = SimpleNamespace(time=time.time, sleep=lambda seconds: 1 / 0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("fedmdmn.engines.flower.connection.time.sleep", stopping.sleep)
        patch.setattr(connection, "PullMessages", lambda request: pytest.fail("it joined"))
        connection.receive()
    return capsys.readouterr().err


def test_an_invitation_works_once_and_its_key_works_again_after_a_restart(hub):
    assert set(hub.unused) == set(SITES)
    hub.site().join()
    hub.start()
    assert set(hub.unused) == {"../Zürich"}
    with pytest.raises(UserError, match="has been used, with another key"):
        hub.site(key="another").join()
    assert not hub.names()
    hub.site().join()
    assert hub.names() == {"bern"}


def test_inviting_anew_drops_the_old_key_and_the_old_invitation(hub):
    hub.site().join()
    secret = hub.invitations["bern"].secret
    hub.start(anew=["Bern"])
    with pytest.raises(UserError, match="not one that is valid here"):
        hub.site(secret=secret).join()
    hub.site(key="another").join()
    assert hub.names() == {"bern"}


def test_an_unknown_key_gets_nothing(hub):
    hub.ask(node := hub.site().join())
    stranger = hub.site(key="unknown", secret="guess")
    with pytest.raises(UserError, match="not one that is valid here"):
        stranger.join()
    assert status_of(partial(stranger.PullMessages, PullMessagesRequest(node=node))) == 401


def test_a_site_cannot_be_another(hub):
    bern, zurich = hub.site(), hub.site("../Zürich")
    node = zurich.join()
    with pytest.raises(UserError, match="not one that is valid here"):
        hub.site("../Zürich", site="bern").join()
    with pytest.raises(UserError, match="came with the key of another site"):
        hub.site(key="1").join()
    [asked] = hub.ask(berns := bern.join())
    assert status_of(partial(zurich.PullMessages, PullMessagesRequest(node=berns))) == 401
    # Nor may it answer in another's place, or post a message as the coordinator would.
    answer, order = (
        Message(RecordDict(), reply_to=bern.receive()),
        Message(RecordDict(), 9, "train"),
    )
    hub.ask(node)
    forged = Message(RecordDict(), reply_to=zurich.receive())
    forged.metadata.__dict__["_src_node_id"] = berns.node_id
    for message in (answer, order, forged):
        set_id(message, "a" * 64)
        request = PushMessagesRequest(
            node=node,
            messages_list=[message_to_proto(message)],
            message_object_trees=[ObjectTree(object_id="a" * 64)],
        )
        assert status_of(partial(zurich.PushMessages, request)) == 410
    assert not hub.link.pull_messages([asked])
    bern.send(answer)
    assert len(hub.link.pull_messages([asked])) == 1


def test_no_run_can_be_started_or_stopped_even_by_a_site(hub):
    (bern := hub.site()).join()
    others = create_app().openapi()["paths"].keys() - FOR_MEMBERS
    assert {"/v1/control/start-run", "/v1/control/stop-run", "/v1/fleet/get-fab"} <= others
    for path in [*others, "/docs", "/v1/fleet/%2e%2e/control/start-run"]:
        request = PullMessagesRequest()
        signed = partial(
            bern._unary_unary,
            path=path,
            rpc_method="",
            request=request,
            response_type=type(request),
        )
        assert status_of(signed) == 404


def test_a_stranger_cannot_have_a_large_request_read(hub):
    with httpx.Client(verify=trusting_only(hub.certificate.pem)) as client:
        post = partial(client.post, content=bytes(5000))
        assert post(f"https://{hub.address}{JOIN}").status_code == 413
        assert post(f"https://{hub.address}/v1/fleet/push-messages").status_code == 401


def test_a_site_sends_nothing_to_another_certificate(hub, tmp_path, monkeypatch, capsys):
    other = Certificate.made_in(tmp_path / "other").pem
    assert "another certificate" in first_trouble(hub.site(certificate=other), monkeypatch, capsys)
    assert not hub.names()


@pytest.mark.parametrize(("off", "words"), [(60, "60 s ahead of"), (-3600, "3,600 s behind")])
def test_a_wrong_clock_is_named_at_both_ends(hub, monkeypatch, capsys, off, words):
    clock = SimpleNamespace(time=lambda: time.time() + off, sleep=None)
    monkeypatch.setattr("fedmdmn.engines.flower.connection.time", clock)
    said = first_trouble(hub.site(), monkeypatch, capsys)
    assert said.count(f'The clock at "bern" is {words}') == 2


@pytest.mark.parametrize(("name", "message"), [("version", "fedmdmn 9"), ("code_stamp", "build")])
def test_a_site_with_another_fedmdmn_is_named(hub, monkeypatch, name, message):
    monkeypatch.setattr(f"fedmdmn.engines.flower.connection.{name}", lambda *_: "9")
    with pytest.raises(UserError, match=f'"bern" has .*{message}'):
        hub.site().join()


def test_a_budget_that_was_rolled_back_is_noticed(hub):
    hub.ask((bern := hub.site(spent=7)).join())
    bern.send(Message(RecordDict(), reply_to=bern.receive()))
    hub.start()
    with pytest.raises(UserError, match=r"rolled back: .* holds 6 answers, and it has given 7"):
        hub.site(spent=6).join()
    hub.site(spent=7).join()


def test_a_message_that_was_taken_and_not_answered_is_reported_lost_and_leaves_nothing(hub):
    [asked] = hub.ask(node := (bern := hub.site()).join())
    bern.receive()
    assert not hub.link.pull_messages([asked])
    bern.PullMessages(PullMessagesRequest(node=node))
    [report] = hub.link.pull_messages([asked])
    assert report.error.code == 3 and not len(hub.link.state.object_store)


def test_a_large_reply_has_longer_to_arrive(hub, monkeypatch, capsys):
    [asked] = hub.ask((bern := hub.site()).join())
    content = RecordDict({"large": ConfigRecord({"bytes": bytes(10**6)})})
    reply, awaits = Message(content, reply_to=bern.receive()), hub.link.awaits
    monkeypatch.setattr(hub.link, "awaits", lambda *asked: time.sleep(0.3) or awaits(*asked))
    monkeypatch.setattr("fedmdmn.engines.flower.connection.SILENCE", 0.1)
    bern._client.timeout = httpx.Timeout(0.1)
    bern.send(reply)
    assert "cannot be reached" not in capsys.readouterr().err
    assert hub.link.pull_messages([asked])[0].content["large"]["bytes"] == bytes(10**6)


def test_a_site_names_why_it_cannot_connect(hub, monkeypatch, capsys):
    with listening("127.0.0.1", 0) as closed:
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    assert "refused" in first_trouble(hub.site(address=address), monkeypatch, capsys)
