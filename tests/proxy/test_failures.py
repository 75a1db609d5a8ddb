"""A reply is whole only if it was stored, and an error reaches the agent in a form that it can read."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import openai
import pytest

from harness.calls import ok, refused
from tests.proxy.agent import HELLO, ask, never_reading, stored
from tests.proxy.conftest import MODEL_KEY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_text_comes_at_once_and_the_end_only_when_the_call_is_stored(
    service, model_of, server, client, session, stream
):
    [redis], seen, first_seen, answered = service.processes("redis"), [], threading.Event(), threading.Event()

    def answer_while_redis_is_stopped(handler):
        redis.suspend()
        if stream:
            first, *rest = handler.chunks()
            handler.send_events(first)
            assert first_seen.wait(60)
            handler.send_more(*rest, "[DONE]", b"")
        else:
            handler.answer()
        answered.set()

    def read():
        reply = model_of("vllm").chat.completions.create(model="any", messages=HELLO, stream=stream)
        for part in reply if stream else [reply]:
            seen.append(part.choices[0].finish_reason)
            first_seen.set()

    server.script.append(answer_while_redis_is_stopped)
    with ThreadPoolExecutor() as threads:
        try:
            reading = threads.submit(read)
            assert answered.wait(60)
            assert not wait([reading], 0.7).done
            assert not any(seen)
        finally:
            redis.resume()
        reading.result(60)
    assert seen[-1] == "stop"
    assert [each.reply for each in stored(client, session)] == [server.samples[0].message]


def break_off(handler):
    handler.send_events(*handler.chunks()[:3])
    handler.close_connection = True


def break_off_after_the_finish(handler):
    handler.send_events(*handler.chunks()[:-1])
    handler.close_connection = True


def ending_with(*events):
    return lambda handler: handler.send_events(*handler.chunks()[:3], *events, b"")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (break_off, "broke its reply off"),
        (break_off_after_the_finish, "broke its reply off"),
        (ending_with(), "broke its reply off"),
        (ending_with({"error": {"message": f"Out of memory, {MODEL_KEY}"}}, "[DONE]"), r"Out of memory, \[secret\]"),
        (ending_with(b'error: {"message": "Out of memory"}\n\n', "[DONE]"), "Out of memory"),
        (ending_with({"object": "error", "message": "Out of memory"}, "[DONE]"), "Out of memory"),
        (ending_with("{half", "[DONE]"), "did not answer with a chat completion"),
        (ending_with({"choices": ["text"]}, "[DONE]"), "did not answer with a chat completion"),
        (ending_with({"choices": [{"delta": "text"}]}, "[DONE]"), "did not answer with a chat completion"),
        (ending_with({"choices": [{"index": 1, "delta": {}}]}, "[DONE]"), "did not answer with a chat completion"),
    ],
)
def test_a_stream_that_the_server_spoils_is_an_error_and_is_not_stored(
    model_of, server, client, session, answer, cause
):
    server.script.append(answer)
    finishes = []
    with pytest.raises(openai.APIError, match=cause):
        chunks = model_of("vllm").chat.completions.create(model="any", messages=HELLO, stream=True)
        finishes.extend(chunk.choices[0].finish_reason for chunk in chunks)
    assert not any(finishes)
    assert stored(client, session) == []


def test_a_stream_that_has_begun_is_never_asked_for_again(model_of, server):
    first_seen = threading.Event()

    def fail_late(handler):
        handler.send_events(handler.chunks()[0])
        first_seen.wait(60)
        handler.send_more({"error": {"message": "One of the logprobs is NaN.", "code": 400}}, b"")

    server.script.append(fail_late)
    with pytest.raises(openai.APIError, match="NaN"):
        for _ in model_of("vllm").chat.completions.create(model="any", messages=HELLO, stream=True):
            first_seen.set()
    assert len(server.requests) == 1


def test_a_client_that_ignores_error_events_gets_a_broken_stream(post, server):
    server.script.append(break_off_after_the_finish)
    with pytest.raises(httpx.RemoteProtocolError):
        post("vllm", {"messages": HELLO, "stream": True})


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_when_the_agent_hangs_up_the_model_is_stopped_and_nothing_is_stored(service, server, client, session, stream):
    begun, stopped = threading.Event(), threading.Event()

    def answer_in_part(handler):
        if stream:
            handler.send_events(*handler.chunks()[:3])
        begun.set()
        handler.wait_for_hang_up()
        stopped.set()

    server.script.append(answer_in_part)
    with never_reading(session.openai_url("vllm"), service.admin_key, stream):
        assert begun.wait(60)
    assert stopped.wait(60)
    assert stored(client, session) == []


def test_the_servers_error_is_passed_on_and_the_agents_own_retry_follows_it(model_of, server, client, session):
    def busy(handler):
        handler.send_whole({"error": {"message": "Slow down.", "code": "rate"}}, 429, {"Retry-After-Ms": "1"})

    server.script += [busy, busy]
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        ask(model_of("vllm"), stream=True)
    assert (raised.value.code, raised.value.response.headers["Retry-After-Ms"], len(server.requests)) == (
        "rate",
        "1",
        1,
    )
    reply = ask(model_of("vllm", max_retries=1))
    assert [each.reply["content"] for each in stored(client, session)] == [reply.content]


def test_a_prompt_that_is_too_long_is_sent_once(model_of, server):
    error = {"message": "This model's maximum context length is 8 tokens.", "code": "context_length_exceeded"}
    server.script.append(lambda handler: handler.send_whole({"error": error}, 400))
    with pytest.raises(openai.BadRequestError) as raised:
        ask(model_of("vllm"))
    assert (raised.value.body, len(server.requests)) == (error, 1)


@pytest.mark.parametrize(
    ("status", "body", "passed", "words"),
    [
        (500, '{"error": {"message": "KEY failed at URL/chat/completions"}}', 500, "[secret] failed at [address]/chat"),
        (503, '[{"error": {"message": "127.0.0.1 is busy"}}]', 503, "[address] is busy"),
        (200, '{"error": {"message": "KEY failed"}}', 502, "[secret] failed"),
        (401, '{"error": {"message": "Incorrect API key: sk-the***-key"}}', 502, "check its url and its key"),
        (307, "", 502, "check its url and its key"),
        (502, "<html>URL is down</html>", 502, "the model 'vllm' answered 502"),
        (200, "<html>URL</html>", 503, "did not answer with a chat completion"),
        (200, '{"choices": []}', 503, "did not answer with a chat completion"),
    ],
)
def test_an_error_shows_neither_the_key_nor_the_address(post, server, client, session, status, body, passed, words):
    body = body.replace("KEY", MODEL_KEY).replace("URL", server.url).encode()
    server.script.append(lambda handler: handler.send_whole(body, status, {"Location": server.url, "X-Key": MODEL_KEY}))
    response = post("vllm", {"messages": HELLO})
    assert words in ok(response, passed)["error"]["message"]
    assert not [each for each in ("sk-the", "127.0.0.1") if each in f"{response.text} {dict(response.headers)}"]
    assert stored(client, session) == []


def test_a_server_that_is_down_or_too_slow_is_an_outage(post, server):
    assert "127.0.0.1" not in refused(post("down", {"messages": HELLO}), 503, "unavailable")
    server.script.append(lambda handler: handler.wait_for_hang_up())
    assert "timed out after 0.3 s" in refused(post("hasty", {"messages": HELLO}), 503, "unavailable")
