"""An offer to upgrade to anything but a WebSocket is ignored, and its request is served whole."""

import contextlib
import json
import socket as tcp
import subprocess

import pytest

from harness.calls import Native, new_id, ok
from harness.tools import system_program

H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


def head(path, headers, version=b"1.1"):
    return b"POST %b HTTP/%b\r\nHost: 127.0.0.1\r\n%b\r\n" % (path.encode(), version, headers)


def with_length(path, body, offer=H2C, version=b"1.1"):
    return head(path, offer + b"Content-Length: %d\r\n" % len(body), version) + body


def in_chunks(path, body, offer=H2C):
    chunks = (b"%x\r\n%b\r\n" % (len(each), each) for each in (body[:5], body[5:], b""))
    return head(path, offer + b"Transfer-Encoding: chunked\r\n") + b"".join(chunks)


@contextlib.contextmanager
def connected(service):
    """A function that sends bytes, and one that gives the next reply's status and body."""
    with tcp.create_connection(("127.0.0.1", service.port), 60) as connection, connection.makefile("rb") as stream:
        connection.setsockopt(tcp.IPPROTO_TCP, tcp.TCP_NODELAY, 1)

        def next_reply():
            status = int(stream.readline().split()[1])
            headers = dict(line.rstrip().lower().split(b": ", 1) for line in iter(stream.readline, b"\r\n"))
            return status, stream.read(int(headers.get(b"content-length", 0)))

        yield connection.sendall, next_reply


def total_in(reply):
    status, body = reply
    assert status == 200, body
    return json.loads(body)["observation"]["total"]


@pytest.fixture
def step(service):
    """The path of a new session's steps."""
    return f"/v1/sessions/{Native(service.http).id}/step"


@pytest.mark.parametrize("padding", [0, 2_000_000], ids=["small", "large"])
@pytest.mark.parametrize("headers", [[], ["-H", "Transfer-Encoding: chunked"]], ids=["length", "chunked"])
def test_curl_plays_the_task_and_the_seed_that_it_names(service, tmp_path, headers, padding):
    base = f"{service.url}/envs/moody/sessions/{new_id()}"
    (tmp_path / "reset").write_text(json.dumps({"task": "more", "seed": 3, "padding": "x" * padding}))
    options = ["-sv", "--http2", "--noproxy", "*", "-w", r"\n", *headers]
    command = [system_program("curl"), *options, f"{base}/reset", "-d", f"@{tmp_path}/reset"]
    command += ["--next", *options, f"{base}/step", "-d", '{"add": 7}']
    ended = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert "> Upgrade: h2c" in ended.stderr
    first, second = map(json.loads, ended.stdout.splitlines())
    assert (first["observation"]["padding"], second["observation"]["total"]) == (padding, 7)
    episode = ok(service.http.get(f"/v1/episodes/{first['metadata']['episode_id']}"))
    assert (episode["task"], episode["seed"]) == ("more", 3)


@pytest.mark.parametrize("form", [with_length, in_chunks])
def test_a_request_may_be_cut_at_any_byte_and_the_connection_goes_on(service, step, form):
    request = form(step, b'{"action": {"add": 2}}')
    with connected(service) as (send, next_reply):
        for number, cut in enumerate(range(len(request) - 60, len(request)), 1):
            send(request[:cut])
            ok(service.http.get("/livez"))  # The gateway has read the first part.
            send(request[cut:])
            assert total_in(next_reply()) == 2 * number


def test_requests_with_and_without_an_offer_may_share_a_packet(service, step):
    others = (b"", b"Connection: upgrade\r\nUpgrade: TLS/1.2\r\nUpgrade: other\r\n", b"Upgrade: h2c\r\n")
    forms = [(form, offer) for offer in (H2C, *others, H2C) for form in (with_length, in_chunks)]
    with connected(service) as (send, next_reply):
        send(b"".join(form(step, b'{"action": {"add": 2}}', offer) for form, offer in forms))
        assert [total_in(next_reply()) for _ in forms] == list(range(2, 22, 2))


def test_a_body_that_waits_for_100_continue(service, step):
    body = b'{"action": {"add": 5}}'
    with connected(service) as (send, next_reply):
        send(with_length(step, body, H2C + b"Expect: 100-continue\r\n").removesuffix(body))
        assert next_reply() == (100, b"")
        send(body)
        assert total_in(next_reply()) == 5


@pytest.mark.parametrize(("offer", "version"), [(H2C.replace(b"HTTP2-Settings\r", b"close\r"), b"1.1"), (H2C, b"1.0")])
def test_the_last_request_of_a_connection(service, step, offer, version):
    with connected(service) as (send, next_reply):
        send(with_length(step, b'{"action": {"add": 5}}', offer, version))
        assert total_in(next_reply()) == 5


def test_a_body_is_never_taken_for_a_request(service):
    session = Native(service.http)
    inner = with_length(f"/v1/sessions/{session.id}/step", b'{"action": {}}', b"")
    with connected(service) as (send, next_reply):
        send(with_length("/v1/batch", inner).removesuffix(inner))
        ok(service.http.get("/livez"))
        send(inner + with_length(f"/v1/sessions/{session.id}/step", b'{"action": {"add": 5}}'))
        assert next_reply()[0] == 400
        assert total_in(next_reply()) == 5


def test_a_websocket_may_follow_on_the_same_connection(service, step):
    handshake = b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    handshake += b"Sec-WebSocket-Key: %b==\r\n" % (b"A" * 22)
    with connected(service) as (send, next_reply):
        send(with_length(step, b'{"action": {}}'))
        assert total_in(next_reply()) == 1
        send(head("/v1/ws", handshake).replace(b"POST", b"GET"))
        assert next_reply()[0] == 101


@pytest.mark.parametrize(
    "request_bytes",
    [
        head("/v1/batch", H2C + b"Transfer-Encoding: chunked\r\n") + b"not a size\r\n",
        head("/v1/batch", H2C + b"Transfer-Encoding: chunked\r\nContent-Length: 2\r\n"),
        head("/v1/batch", H2C).replace(b"POST", b"CONNECT"),
    ],
    ids=["a bad chunk", "two lengths", "a tunnel"],
)
def test_a_malformed_request_is_refused(service, request_bytes):
    with connected(service) as (send, next_reply):
        send(request_bytes)
        assert next_reply()[0] == 400
