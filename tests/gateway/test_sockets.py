"""WebSocket framing, and the checks that sockets share with HTTP."""

import contextlib
import json
import socket as tcp
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.frames import Frame, Opcode

from harness.calls import Native, ok, refused, socket

EMPTY = b'{"ops": []}'
KEY = "A" * 22 + "=="


@contextlib.contextmanager
def raw_socket(service, path="/v1/ws", host="127.0.0.1"):
    """A TCP connection after its upgrade request, with the status of the reply."""
    with tcp.create_connection(("127.0.0.1", service.port), 60) as connection, connection.makefile("rb") as stream:
        connection.setsockopt(tcp.IPPROTO_TCP, tcp.TCP_NODELAY, 1)
        headers = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{headers}{KEY}\r\n\r\n".encode())
        status = int(stream.readline().split()[1])
        while stream.readline().strip():
            pass
        yield status, connection, stream


def masked(opcode, payload, fin=True):
    return Frame(opcode, payload, fin).serialize(mask=True)


def next_frame(stream):
    first, length = stream.read(2)
    return first & 15, stream.read(int.from_bytes(stream.read(2)) if length == 126 else length)


def test_a_message_may_arrive_byte_by_byte_in_fragments_around_a_ping(service):
    frames = masked(Opcode.TEXT, EMPTY[:4], False) + masked(Opcode.PING, b"hi") + masked(Opcode.CONT, EMPTY[4:])
    with raw_socket(service) as (_, connection, stream):
        for byte in frames:
            connection.sendall(bytes([byte]))
        assert next_frame(stream) == (Opcode.PONG, b"hi")
        assert json.loads(next_frame(stream)[1])["results"] == []


@pytest.mark.parametrize("size", [125, 126, 65_535, 65_536, 1_000_000])
def test_every_form_of_length(service, size):
    with socket(service, "/v1/ws") as opened:
        assert opened.ask(EMPTY.decode().ljust(size))["results"] == []


@pytest.mark.parametrize(
    "frame",
    [
        Frame(Opcode.TEXT, EMPTY).serialize(mask=False),
        masked(Opcode.CONT, EMPTY),
        masked(Opcode.TEXT, b"{", False) + masked(Opcode.TEXT, EMPTY),
        b"\xc1" + masked(Opcode.TEXT, EMPTY)[1:],
        b"\x83" + masked(Opcode.TEXT, EMPTY)[1:],
        masked(Opcode.CLOSE, b"\x03"),
        masked(Opcode.CLOSE, (999).to_bytes(2)),
        masked(Opcode.CLOSE, (1005).to_bytes(2)),
        b"\x08" + masked(Opcode.CLOSE, b"")[1:],
        Frame(Opcode.CLOSE, b"").serialize(mask=False),
    ],
    ids=[
        *("unmasked", "no start", "two starts", "compressed", "unknown opcode"),
        *("half a code", "unknown code", "reserved code", "close in fragments", "unmasked close"),
    ],
)
def test_a_malformed_frame_closes_the_socket(service, frame):
    with raw_socket(service) as (_, connection, stream):
        connection.sendall(frame)
        opcode, payload = next_frame(stream)
    assert (opcode, int.from_bytes(payload[:2])) == (Opcode.CLOSE, 1002)


def in_fragments(opcode, *parts):
    opcodes = [opcode, *[Opcode.CONT] * (len(parts) - 1)]
    return b"".join(masked(opcodes[n], part, n == len(parts) - 1) for n, part in enumerate(parts))


@pytest.mark.parametrize("path", ["/v1/ws", "/envs/moody/ws", "/envs/moody/mcp"])
@pytest.mark.parametrize(
    "frames",
    [
        masked(Opcode.TEXT, b'"\xff"'),
        masked(Opcode.TEXT, b" " * 100_000 + b'"\xed\xa0\xbd"'),
        in_fragments(Opcode.TEXT, b'"\xf0\x9f', b'\x98"'),
        in_fragments(Opcode.TEXT, b"", b'"\xf0\x9f', b""),
        masked(Opcode.CLOSE, (1000).to_bytes(2) + b"\xff"),
    ],
    ids=["short", "long", "across fragments", "cut short", "a reason"],
)
def test_text_that_is_not_utf_8_closes_with_1007(service, path, frames):
    with raw_socket(service, path) as (_, connection, stream):
        connection.sendall(frames)
        opcode, payload = next_frame(stream)
    assert (opcode, int.from_bytes(payload[:2])) == (Opcode.CLOSE, 1007)
    assert b"not UTF-8" in payload


def test_a_character_may_span_fragments_and_a_binary_message_need_not_be_text(service):
    text = '{"ops": [], "id": "😀"}'.encode()
    with raw_socket(service) as (_, connection, stream):
        connection.sendall(in_fragments(Opcode.TEXT, text[:-4], text[-4:]))
        assert json.loads(next_frame(stream)[1])["id"] == "😀"
        connection.sendall(in_fragments(Opcode.BINARY, b"\xff", b"\xff"))
        assert json.loads(next_frame(stream)[1])["error"]["code"] == "unreadable"


@pytest.mark.parametrize(
    ("path", "offers", "chosen"),
    [
        ("/envs/moody/mcp", ["mcp"], "mcp"),
        ("/envs/moody/sessions/bound/mcp", ["other, mcp"], "mcp"),
        ("/envs/moody/mcp", ["mcp", "other"], "mcp"),
        ("/envs/moody/mcp", ["other"], None),
        ("/envs/moody/mcp", [], None),
        ("/envs/moody/ws", ["mcp"], None),
        ("/v1/ws", ["mcp"], None),
    ],
)
def test_the_mcp_socket_echoes_its_subprotocol(service, path, offers, chosen):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": KEY}
    offered = [("Sec-WebSocket-Protocol", each) for each in offers]
    with service.http.stream("GET", path, headers=[*headers.items(), *offered]) as response:
        assert (response.status_code, response.headers.get("sec-websocket-protocol")) == (101, chosen)


def test_a_ping_is_answered_during_a_slow_step(service):
    with socket(service, "/envs/moody/ws") as opened:
        opened.ask({"type": "reset"})
        opened.send(json.dumps({"type": "step", "data": {"seconds": 0.7}}))
        assert opened.ping().wait(60)
        assert json.loads(opened.recv(60))["type"] == "observation"


def test_frozen_and_silent_clients_keep_nobody_out(service):
    with contextlib.ExitStack() as held:
        for number in range(300):
            _, connection, _ = held.enter_context(raw_socket(service, "/envs/counter/ws"))
            connection.sendall([b"", masked(Opcode.TEXT, b'{"type": "reset"}'), b"\x81\xfe\xff"][number % 3])
        assert ok(Native(service.http, "counter").step())["step"] == 1


@pytest.mark.parametrize("host", ["evil.example", "127.0.0.1.evil.example", "evil.example@localhost", "[::1", ""])
def test_a_foreign_host_is_forbidden(service, host):
    assert "Host" in refused(service.http.get("/v1/envs", headers={"Host": host}), 403, "forbidden")
    with raw_socket(service, host=host) as (status, _, _):
        assert status == 403


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:1", "127.0.0.2"])
def test_any_loopback_host_is_let_in(service, host):
    ok(service.http.get("/v1/envs", headers={"Host": host}))


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://127.0.0.1:1", "http://["])
@pytest.mark.parametrize("path", ["/v1/ws", "/envs/moody/ws", "/envs/moody/mcp"])
def test_a_foreign_origin_is_forbidden(service, origin, path):
    refused(service.http.post("/envs/moody/reset", headers={"Origin": origin}), 403, "forbidden")
    with pytest.raises(InvalidStatus, match="403"), socket(service, path, origin=origin):
        pass


def test_the_gateways_own_origin_is_let_in(service):
    with socket(service, "/v1/ws", origin=service.url) as opened:
        assert opened.ask(EMPTY)["results"] == []


@pytest.mark.parametrize(
    ("method", "version", "key", "cause"),
    [("POST", 13, KEY, "POST"), ("GET", 8, KEY, "Sec-WebSocket-Version"), ("GET", 13, "short", "Sec-WebSocket-Key")],
)
def test_a_malformed_handshake_is_refused_with_its_cause(service, method, version, key, cause):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
    headers |= {"Sec-WebSocket-Version": str(version), "Sec-WebSocket-Key": key}
    assert cause in refused(service.http.request(method, "/v1/ws", headers=headers), 400, "unreadable")


def test_a_socket_opens_with_the_headers_of_a_browser(service):
    """Firefox asks for keep-alive too, and cookies of other programs on the same host can be large."""
    headers = {
        "Upgrade": "websocket",
        "Connection": "keep-alive, Upgrade",
        "Cookie": b"other=\xc3\xa9\t" + b"x" * 20_000,
    }
    headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": KEY}
    with service.http.stream("GET", "/v1/ws", headers=headers) as response:
        assert response.status_code == 101


def test_a_gateway_that_stops_sends_the_reply_it_owes_and_then_closes_with_1012(service):
    url, gateway = service.second_gateway()
    with socket(SimpleNamespace(ws_url=url.replace("http", "ws")), "/envs/moody/ws") as opened:
        opened.ask({"type": "reset"})
        opened.send(json.dumps({"type": "step", "data": {"seconds": 0.7}}))
        assert opened.ping().wait(60)  # The gateway has read the step.
        gateway.terminate()
        assert json.loads(opened.recv(60))["type"] == "observation"
        with pytest.raises(ConnectionClosedError, match="1012"):
            opened.recv(60)
