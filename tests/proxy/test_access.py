"""Who may use the proxy, and its limits."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost.calls.server import MAX_ANSWER_BYTES
from envhost_gateway import limits
from envhost_gateway.episodes.expiry import sweep
from envhost_store.journal import Journal, layout
from envhost_store.settings import StoreSettings
from harness.calls import Native, ok, refused
from harness.service import eventually, http_client
from tests.proxy.agent import HELLO, ask, never_reading, stored
from tests.proxy.conftest import MODEL_KEY
from tests.support.keys import client_with_new_key

pytestmark = pytest.mark.slow
ASKING = {"messages": HELLO}


def path_of(session, role="plain"):
    return f"/v1/sessions/{session.id}/openai/{role}/v1/chat/completions"


def test_only_open_roles_and_only_for_their_environments(post, service, session, server):
    for role, remedy in {"judge": "proxy = true", "missing": "proxy = true", "elsewhere": "envs"}.items():
        assert remedy in refused(post(role, ASKING), 403, "forbidden")
        refused(service.http.get(f"{session.openai_url(role)}/models"), 403, "forbidden")
    for field in ("models", "fallbacks", "api_base", "base_url"):
        assert field in refused(post("vllm", ASKING | {field: "other"}), 422, "invalid")
    assert server.requests == []


def test_no_spelling_of_the_field_names_another_model(post, server):
    assert post("plain", ASKING | {"model": "any", "Model": "the judge"}).status_code == 200
    assert [name for name in server.requests[-1] if name.lower() == "model"] == ["model"]


def test_only_for_a_session_of_the_callers(service, session, server):
    with client_with_new_key(service) as other, http_client(service.url) as nobody:
        refused(other.post(path_of(session), json=ASKING), 404, "not_found")
        refused(nobody.post(path_of(session), json=ASKING), 401, "unauthenticated")
    session.close()
    refused(service.http.post(path_of(session), json=ASKING), 404, "not_found")
    assert server.requests == []


def test_none_of_the_callers_headers_go_on(model_of, service, server):
    headers = {"Cookie": "a=private", "X-Api-Key": "private", "OpenAI-Organization": "private"}
    ask(model_of("vllm"), extra_headers=headers)
    [sent] = server.headers
    assert sent["Authorization"] == f"Bearer {MODEL_KEY}"
    assert "private" not in str(sent) and service.admin_key not in str(sent)


def test_a_call_counts_as_a_step_of_the_key(service, server):
    with client_with_new_key(service, max_steps_per_s=0.01) as http:
        session = Native(http, "counter")
        ok(http.post(path_of(session), json=ASKING))
        refused(http.post(path_of(session), json=ASKING), 429, "over_quota")
        refused(session.step(), 429, "over_quota")
    assert len(server.requests) == 1


def test_visitors_have_no_proxy(service, server):
    with service.other_gateway(access="public") as url, http_client(url) as visitor:
        session = Native(visitor, "counter")
        refused(visitor.post(path_of(session), json=ASKING), 403, "forbidden")
        refused(visitor.get(path_of(session).replace("chat/completions", "models")), 403, "forbidden")
    assert server.requests == []


async def test_a_session_in_a_long_call_is_not_swept_with_the_idle_ones(service, server):
    released, journal = threading.Event(), Journal(StoreSettings(data_dir=service.data_dir).journal, 60)
    server.script.append(lambda handler: (released.wait(60), handler.answer()))
    busy, idle = Native(service.http, "counter"), Native(service.http, "counter")
    name, before_the_call = layout.session_name(ok(service.http.get("/v1/me"))["owner"], busy.id), time.time()
    with service.redis() as redis, ThreadPoolExecutor() as threads:
        calling = threads.submit(service.http.post, path_of(busy), json=ASKING)
        eventually(lambda: redis.zscore(layout.sessions_key(layout.shard_of(name)), name) > before_the_call * 1000)
        await sweep(journal, before_the_call)
        await journal.connection.close()
        released.set()
        ok(calling.result())
    refused(idle.step(), 404, "not_found")
    ok(busy.step())


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "messages"),
        ({"messages": "Hello."}, "messages"),
        ({"messages": []}, "messages"),
        (ASKING | {"stream": "yes"}, "stream"),
        (ASKING | {"tools": ["add"]}, "tools"),
    ],
)
def test_a_request_that_is_none_names_its_fault(post, server, body, field):
    assert field in refused(post("vllm", body), 422, "invalid")
    assert server.requests == []


def test_the_messages_and_the_choices_of_a_call(post, server, client, session):
    most = [{"role": "user"}] * limits.PROXIED_MESSAGES
    refused(post("plain", {"messages": most + HELLO}), 422, "invalid")
    refused(post("plain", ASKING | {"n": limits.PROXIED_CHOICES + 1}), 422, "invalid")
    refused(post("plain", {"messages": [{"content": "a" * limits.MESSAGE_BYTES}]}), 413, "too_large")
    assert server.requests == []
    ok(post("plain", ASKING | {"n": limits.PROXIED_CHOICES}))
    ok(post("plain", {"messages": most}))
    assert [len(each.messages) for each in stored(client, session)] == [1] * limits.PROXIED_CHOICES + [len(most)]


def test_the_size_of_a_reply(post, server):
    server.script.append(lambda handler: handler.send_whole(b" " * (MAX_ANSWER_BYTES + 1)))
    assert f"{MAX_ANSWER_BYTES:,}" in refused(post("plain", ASKING), 413, "too_large")


@pytest.fixture(scope="module")
def small(service):
    with service.other_gateway("tests.proxy.small_gateway") as url:
        yield url


def test_the_size_of_a_stream(small, service, server, session):
    server.script.append(lambda handler: handler.send_events(b"data: " + b" " * (32 << 20), b""))
    refused(service.http.post(small + path_of(session), json=ASKING | {"stream": True}), 413, "too_large")


def test_calls_under_way_leave_room_for_another_key(small, service, server, session):
    released = threading.Event()
    server.script += [lambda handler: (released.wait(60), handler.answer())] * 9
    with client_with_new_key(service) as other, ThreadPoolExecutor(9) as threads:
        own, others = small + path_of(session), small + path_of(Native(other, "counter"))
        calls = [threads.submit(service.http.post, own, json=ASKING) for _ in range(8)]
        eventually(lambda: len(server.requests) == 8)
        assert "model calls" in refused(service.http.post(own, json=ASKING), 503, "unavailable")
        calls.append(threads.submit(other.post, others, json=ASKING))
        eventually(lambda: len(server.requests) == 9)
        refused(other.post(others, json=ASKING), 503, "unavailable")
        released.set()
        assert [each.result().status_code for each in calls] == [200] * 9
        ok(service.http.post(own, json=ASKING))


def test_an_agent_that_stops_reading_is_cut_off(small, service, server, client, session):
    stopped = threading.Event()

    def talk_on(handler):
        with contextlib.suppress(ConnectionError):
            handler.send_events(*[{"choices": [{"delta": {"content": "a" * (1 << 20)}}]}] * 30)
            handler.wait_for_hang_up()
        stopped.set()

    server.script.append(talk_on)
    with never_reading(session.openai_url("plain").replace(service.url, small), service.admin_key, stream=True):
        assert stopped.wait(60)
    assert stored(client, session) == []
