"""Each limit on what is under way at once, at its edge and one past it, under a cap on memory."""

import asyncio
import contextlib
import json
import socket as tcp
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from envhost_gateway import limits
from harness.calls import Native, ok, refused, socket
from harness.service import eventually
from tests.support.capped import CappedService

PING, PONG = b"\x89\x80" + bytes(4), b"\x8a\x00"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with CappedService(tmp_path_factory.mktemp("under-way"), step_deadline_s=120) as running:
        yield running


@pytest.fixture
def service(capped):
    with capped.unharmed():
        yield capped


@pytest.fixture
def gate(service):
    """A closed gate, at which nobody has waited yet."""
    for path in service.gate.iterdir():
        path.unlink()
    yield SimpleNamespace(open=(service.gate / "open").touch, waiting=lambda: len(list(service.gate.glob("waiting-*"))))
    (service.gate / "open").touch()


def at(url):
    return SimpleNamespace(ws_url=url.replace("http", "ws"))


def step_of(session, **action):
    return {"op": "step", "session_id": session.id, "action": action, "step": 1}


@contextlib.contextmanager
def sending(url, head):
    """The replies to a connection that has sent this much of a request."""
    with tcp.create_connection(("127.0.0.1", urlsplit(url).port), 60) as connection, connection.makefile("rb") as reply:
        connection.sendall(head)
        yield connection, reply


@contextlib.contextmanager
def announcing(url, size):
    """The replies on a socket that has begun a message of that size, once the gateway has seen its beginning."""
    upgrade = "GET /v1/ws HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    upgrade += f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    with sending(url, upgrade.encode()) as (connection, reply):
        while reply.readline().strip():
            pass
        connection.sendall(PING + b"\x81\xff" + size.to_bytes(8) + bytes(4))
        assert reply.read(2) == PONG
        yield reply


def test_sockets_and_operations_under_way(service):
    sessions = [Native(service.http, "bulky") for _ in range(4)]
    with service.other_gateway(max_sockets=2, max_operations=3) as url:
        with socket(at(url), "/v1/ws") as one, socket(at(url), "/v1/ws"):
            with pytest.raises(InvalidStatus) as third, socket(at(url), "/v1/ws"):
                pass
            *taken, extra = one.ask({"ops": list(map(step_of, sessions))})["results"]
        assert (third.value.response.status_code, third.value.response.headers["Retry-After"]) == (503, "1")
        assert [each["step"] for each in taken] == [1, 1, 1]
        assert (extra["error"]["code"], extra["error"]["retry_after"]) == ("unavailable", 1)
        assert ok(sessions[3].through(url).step())["step"] == 1


def test_large_messages_that_are_still_arriving(service):
    def step(size):
        return service.http.post(f"/v1/sessions/{session.id}/step", content=b'{"action":{}}'.ljust(size))

    session, large = Native(service.http, "bulky"), limits.LARGE_BYTES + 1
    with contextlib.ExitStack() as held:
        for _ in range(limits.LARGE_BYTES_AT_ONCE // limits.MESSAGE_BYTES - 1):
            held.enter_context(announcing(service.url, limits.MESSAGE_BYTES))
        held.enter_context(announcing(service.url, limits.MESSAGE_BYTES - large))
        assert ok(step(large))["step"] == 1
        assert "large messages" in refused(response := step(large + 1), 503, "unavailable")
        assert response.headers["Retry-After"] == "1"
        with socket(service, "/v1/ws") as opened, pytest.raises(ConnectionClosedError, match=r"1013.*large messages"):
            assert opened.ask('{"ops":[]}'.ljust(large))["results"] == []
            opened.ask('{"ops":[]}'.ljust(large + 1))
        held.enter_context(announcing(service.url, large))
        refused(step(large), 503, "unavailable")
        assert ok(step(limits.LARGE_BYTES))["step"] == 2
    eventually(lambda: step(limits.MESSAGE_BYTES).is_success, what="room, once the senders have gone")


def test_a_large_message_that_stops_arriving(service):
    session, large = Native(service.http, "bulky"), limits.LARGE_BYTES + 1
    head = f"POST /v1/sessions/{session.id}/step HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {large + 1}\r\n\r\n"
    with (
        service.other_gateway("tests.support.hasty_gateway") as url,
        sending(url, head.encode() + b'{"action":{}}'.ljust(large)) as (_, over_http),
        announcing(url, large) as on_a_socket,
    ):
        assert over_http.readline().split()[1] == b"400"
        assert on_a_socket.read()[2:] == (1013).to_bytes(2) + b"a large message took too long to arrive"
    assert ok(session.latest())["step"] == 0


def catch_up(service):
    """The gateway has had its chance to read what was sent before, on any connection."""
    for _ in range(3):
        ok(service.http.get("/readyz"))


def test_messages_under_way_on_the_batch_socket(service, gate):
    *held, last = (Native(service.http, "bulky") for _ in range(limits.MESSAGES_UNDER_WAY))
    with socket(service, "/v1/ws") as opened:
        for session in held:
            opened.send(json.dumps({"ops": [step_of(session, do="wait")], "id": "held"}))
        assert opened.ask({"ops": [], "id": "the last to fit"})["id"] == "the last to fit"
        opened.send(json.dumps({"ops": [step_of(last, do="wait")], "id": "held"}))
        opened.send(json.dumps({"ops": [], "id": "one more"}))
        catch_up(service)
        gate.open()
        replies = [json.loads(opened.recv(120)) for _ in range(limits.MESSAGES_UNDER_WAY + 1)]
    assert replies[0]["id"] == "held"
    assert [each["step"] for reply in replies for each in reply["results"]] == [1] * limits.MESSAGES_UNDER_WAY


def test_messages_under_way_on_openenvs_socket(service, gate):
    with socket(service, "/envs/bulky/ws") as opened:
        opened.ask({"type": "reset", "data": {}})
        opened.send(json.dumps({"type": "step", "data": {"do": "wait"}}))
        opened.send("refused as soon as it is read")
        eventually(gate.waiting)
        catch_up(service)
        gate.open()
        assert [json.loads(opened.recv(120))["type"] for _ in range(2)] == ["observation", "error"]


async def test_a_reader_that_stops_is_not_read_from_and_loses_nothing(service):
    """Under 1 MiB of replies come before the first session's step, and about 30 MB before the last one's."""
    first, repeated, last = (Native(service.http, "bulky") for _ in range(3))
    filler = [step_of(repeated), *[{"op": "none" * 240}] * 29]
    messages = [*[filler] * 25, [step_of(first)], *[filler] * 975, [step_of(last)]]

    async def send_all():
        for ops in messages:
            await opened.send(json.dumps({"ops": ops}))

    narrow = tcp.socket()
    narrow.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 1 << 17)  # Or the kernel might hold all 30 MB.
    narrow.connect(("127.0.0.1", service.port))
    options = {"sock": narrow, "max_queue": 1, "ping_interval": None, "open_timeout": 60}
    async with connect(f"{service.ws_url}/v1/ws", **options) as opened:
        sent = asyncio.create_task(send_all())
        await asyncio.to_thread(eventually, lambda: ok(first.latest())["step"])
        await asyncio.wait([sent], timeout=2)  # A gateway that did read on has time to.
        assert ok(last.latest())["step"] == 0
        assert [len(json.loads(await opened.recv())["results"]) for _ in messages].count(len(filler)) == 1000
    assert ok(last.latest())["step"] == 1
