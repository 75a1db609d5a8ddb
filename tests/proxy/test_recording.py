"""What is stored of an agent's calls, and what the agent sees of them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import ok
from harness.service import eventually
from tests.manual.blocks import changed, find, python
from tests.proxy.agent import HELLO, ask, stored, tool_loop
from tests.proxy.model_server import Handler, chunks, whole

pytestmark = pytest.mark.slow
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def events_of(response):
    assert response.status_code == 200, response.text
    data = [line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: ")]
    assert data.pop() == "[DONE]"
    return list(map(json.loads, data))


def exported(service, sessions, folder):
    """The rows of `envhost export --format rl`, once these sessions' episodes are archived."""
    for session in sessions:
        eventually(lambda session=session: session.result.episode_id in service.http.get("/v1/episodes").text)
    variables = service.variables | {"ENVHOST_API_KEY": service.admin_key}
    done = service.command("export", "--format", "rl", "--out", folder / "rl.jsonl", env=variables)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, (folder / "rl.jsonl").read_text().splitlines()))


def test_tool_loops_go_on_through_a_kill_of_the_gateway(service, server, client, openai_client, tmp_path):
    """Each loop is in its second call when the gateway dies: before the reply, or in the middle of a stream."""
    tools, cut_short, waiting = client.env("counter").tools, [], threading.Semaphore(0)

    def stall(handler):
        if handler.asked["model"] == "vllm" and handler.asked.get("stream"):
            cut_short.append(sample := server.sample(handler.asked))
            handler.send_events(*chunks(handler.asked, [sample])[:-3])
        waiting.release()
        handler.wait_for_hang_up()

    with ThreadPoolExecutor() as threads:
        loops = []
        for role, stream in [("vllm", False), ("vllm", True), ("sglang", False), ("sglang", True)]:
            session = client.create("counter", options={"goal": 3})
            model = openai_client.with_options(base_url=session.openai_url(role), max_retries=8)
            server.script += [Handler.answer, stall]
            loops.append((session, threads.submit(tool_loop, model, session, tools, stream)))
            assert waiting.acquire(timeout=60)
        service.kill("gateway")
        conversations = [(session, loop.result(120)) for session, loop in loops]

    rows = exported(service, [session for session, _ in conversations], tmp_path)
    for session, messages in conversations:
        assert (session.result.step, session.result.score) == (3, 1)
        replies = [index for index, each in enumerate(messages) if each["role"] == "assistant"]
        calls = stored(client, session)
        assert [(each.messages, each.reply, each.tools) for each in calls] == [
            (messages[:index], messages[index], tools) for index in replies
        ]
        assert [(each.step, each.late) for each in calls] == [(1, False), (3, False), (3, True)]
        samples = [each for each in server.samples if session.id.encode() in bytes(t % 256 for t in each.prompt)]
        samples = [each for each in samples if each not in cut_short]
        [row] = [each for each in rows if each["episode_id"] == session.result.episode_id]
        assert row["token_ids"] == samples[-1].prompt + samples[-1].ids
        sampled = {len(each.prompt) + at: logprob for each in samples for at, logprob in enumerate(each.logprobs)}
        assert row["loss_mask"] == [int(at in sampled) for at in range(len(row["token_ids"]))]
        assert [row["token_ids"][at] for at in sampled] == [token for each in samples for token in each.ids]
        assert [row["logprobs"][at] for at in sampled] == list(sampled.values())
    assert len(cut_short) == 1


@both_ways
@pytest.mark.parametrize(
    ("role", "level"),
    [
        ("vllm", "token_ids"),
        ("sglang", "token_ids"),
        ("openai", "logprobs"),
        ("reasoning", "text"),
        ("terse", "text"),
        ("deaf", "text"),
        ("plain", "text"),
    ],
)
def test_each_server_gives_what_it_has_and_the_agent_sees_none_of_it(
    post, server, client, session, role, level, stream
):
    response = post(role, {"model": "gpt-4o", "messages": HELLO, "stream": stream})
    [sample], [call] = server.samples, stored(client, session)
    as_the_agent_asked = {"model": server.requests[-1]["model"], "messages": HELLO}
    if stream:
        assert events_of(response) == chunks(as_the_agent_asked, [sample])
        assert f"\n: capture {level}\n" in response.text
    else:
        assert ok(response) == whole(as_the_agent_asked, [sample])
        assert response.headers["X-Envhost-Capture"] == level
    assert (call.messages, call.reply, call.details["capture"]) == (HELLO, sample.message, level)
    assert call.logprobs == (None if level == "text" else sample.logprobs)
    ids = (sample.prompt, sample.ids) if level == "token_ids" else (None, None)
    assert (call.prompt_token_ids, call.completion_token_ids) == ids
    assert call.policy_version == ("7" if role == "sglang" and not stream else None)


def test_the_manuals_example(service, server, monkeypatch, capsys):
    monkeypatch.setenv("ENVHOST_URL", service.url)
    monkeypatch.setenv("ENVHOST_API_KEY", service.admin_key)
    [example] = find("docs/guides/training/model-proxy.md", "python")
    names = python(changed(example.text, ('"aegis"', '"counter"'), ('task="easy"', 'options={"goal": 3}')))
    assert names["session"].result.success
    assert capsys.readouterr().out == "1 token_ids\n3 token_ids\n"


def test_the_log_warns_of_a_server_that_gives_no_ids(model_of, service):
    ask(model_of("misstarted"))
    ask(model_of("misstarted"))
    eventually(lambda: "'misstarted'" in service.log)
    [line] = [each for each in service.log.splitlines() if "'misstarted'" in each]
    assert "has captured text alone" in line and "warning" in line.lower()


def test_with_capture_set_to_text_nothing_is_added(post, server):
    post("plain", body := {"messages": HELLO, "stream": True, "temperature": 0.5, "logprobs": False})
    assert server.requests == [body | {"model": "vllm"}]


def test_a_refusal_is_remembered_only_if_it_names_the_field(model_of, server, client, session):
    ask(model_of("reasoning"))
    server.requests.clear()
    ask(model_of("reasoning"))
    assert server.requests == [{"model": "reasoning", "messages": HELLO}]
    server.script.append(lambda handler: handler.send_whole({"error": {"message": "Bad luck."}}, 400))
    ask(model_of("vllm"))
    ask(model_of("vllm"))
    assert [each.details["capture"] for each in stored(client, session)[2:]] == ["text", "token_ids"]


@both_ways
def test_a_refusal_that_comes_with_status_200(post, server, client, session, stream):
    def refuse(handler):
        error = {"error": {"message": "Speculative decoding does not support return_logprob.", "code": 400}}
        handler.send_events(b": wait\n\n", error, "[DONE]", b"") if stream else handler.send_whole(error)

    server.script.append(refuse)
    assert "Speculative" not in post("speculative", {"messages": HELLO, "stream": stream}).text
    [sample], [call] = server.samples, stored(client, session)
    assert (call.reply, call.completion_token_ids, call.logprobs) == (sample.message, sample.ids, None)


def test_an_error_that_only_quotes_the_added_fields_teaches_nothing(post, server):
    server.script += [lambda handler: handler.send_whole({"error": {"message": f"No: {handler.asked}"}}, 400)] * 2
    assert "logprobs" not in ok(post("vllm", {"messages": HELLO}), 400)["error"]["message"]
    assert post("vllm", {"messages": HELLO}).headers["X-Envhost-Capture"] == "token_ids"


@both_ways
def test_what_the_agent_asks_for_itself_is_left_in_its_reply(post, server, stream):
    asked = {"messages": HELLO, "logprobs": True, "top_logprobs": 3, "return_token_ids": True, "model": "vllm"}
    asked |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    response = post("vllm", asked)
    assert server.requests == [asked]
    assert (events_of if stream else ok)(response) == (chunks if stream else whole)(asked, server.samples)


@both_ways
@pytest.mark.parametrize("role", ["vllm", "sglang"])
def test_each_of_several_choices_is_a_call(post, server, client, session, role, stream):
    assert post(role, {"messages": HELLO, "n": 3, "stream": stream}).status_code == 200
    found = [
        (each.reply, each.prompt_token_ids, each.completion_token_ids, each.logprobs)
        for each in stored(client, session)
    ]
    assert found == server.samples
    assert [each.details["choice"] for each in stored(client, session)] == [0, 1, 2]


def test_ids_that_are_not_all_there_are_not_stored(model_of, server, client, session):
    def lose_a_token(handler):
        handler.send_events(*(each for at, each in enumerate(handler.chunks()) if at != 2), "[DONE]", b"")

    server.script.append(lose_a_token)
    ask(model_of("vllm"), stream=True)
    [call] = stored(client, session)
    assert (call.completion_token_ids, call.logprobs, call.details["capture"]) == (None, None, "text")
    assert call.details["missing_token_ids"] == 1


def test_a_call_stays_in_its_episode_when_the_session_is_reset_meanwhile(model_of, server, client, session):
    first = session.result.episode_id
    server.script.append(lambda handler: (session.reset(), handler.answer()))
    reply = ask(model_of("vllm"))
    assert stored(client, session) == []
    assert reply.content in json.dumps(client.episode(first).traces, ensure_ascii=False)


def test_half_an_emoji_in_a_request_is_mended(service, server, client, session):
    body = json.dumps({"messages": [{"role": "user", "content": "a\ud83d"}]})
    ok(service.http.post(f"{session.openai_url('vllm')}/chat/completions", content=body))
    assert (
        stored(client, session)[0].messages
        == server.requests[0]["messages"]
        == [{"role": "user", "content": "a\ufffd"}]
    )


def test_an_agent_finds_the_model_and_is_told_what_else_is_missing(model_of, service, session):
    assert [each.id for each in model_of("plain").models.list()] == ["vllm"]
    assert model_of("plain").models.retrieve("openai/gpt-4o").id == "openai/gpt-4o"
    error = ok(service.http.post(f"{session.openai_url('plain')}/responses", json={}), 404)["error"]
    assert "Chat Completions API" in error["message"]


def test_calls_and_their_tokens_are_in_the_metrics(model_of, service, server):
    def counted(name, more=""):
        line = f'envhost_{name}_total{{{more}env="counter",kind="proxy",name="plain"}} '
        return float(service.http.get("/metrics").text.partition(line)[2].partition("\n")[0] or 0)

    before = counted("calls"), counted("call_tokens", 'direction="output",')
    ask(model_of("plain"))
    after = counted("calls"), counted("call_tokens", 'direction="output",')
    assert after == (before[0] + 1, before[1] + len(server.samples[0].ids))
