"""`session.call`, with what the `openai` package returns."""

import json

import jsonschema
import openai
import pytest

from envhost import AsyncClient, Client, EnvhostError
from harness.calls import ok
from tests.evaluation.fake_model import FakeModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(toys):
    with Client(toys.url) as connected:
        yield connected


def call(name, arguments, id="call_1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def message(*calls, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(calls) or None}


def completion(said):
    return json.dumps({"choices": [{"index": 0, "finish_reason": "stop", "message": said}]}).encode()


def test_a_model_behind_the_openai_client_plays_and_reads_its_mistakes(client):
    script = [
        message(call("put", '{"item": "te')),
        message(call("fly", {}, "a"), call("put", {"item": "tea"}, "b")),
        message(content="That is all."),
    ]
    tools, messages, answers = client.env("till").tools, [{"role": "user", "content": "Go."}], []
    with FakeModel(lambda request: completion(script.pop(0))) as server, client.create("till") as session:
        model = openai.OpenAI(base_url=server.url, api_key="none")
        while not session.result.done:
            said = model.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
            answers.append(session.call(said))
            messages += [said, *answers[-1].messages]
    assert server.requests[-1]["tools"] == tools
    sent = [
        (each["tool_call_id"], each["content"]) for each in server.requests[-1]["messages"] if each["role"] == "tool"
    ]
    assert sent[0][1].startswith("Error: arguments is not JSON")
    assert sent[1:] == [
        ("a", "Error: there is no tool 'fly'; the tools are put, quote, pay"),
        ("b", '{"items": ["tea"]}'),
    ]
    assert messages[-1] == {"role": "user", "content": "You said: That is all."}
    assert [(len(each.steps), len(each.errors), each.reward) for each in answers] == [
        (1, 1, 0),
        (2, 1, 0.125),
        (1, 0, 0.875),
    ]


@pytest.mark.parametrize(
    "output",
    [
        call("add", {"amount": 7}),
        openai.types.chat.ChatCompletionMessageFunctionToolCall(**call("add", {"amount": 7})),
        {"type": "function", "function": {"name": "add", "arguments": {"amount": 7}}},
        {"name": "add", "arguments": {"amount": 7}},
        message(call("add", {"amount": 7}), content="I will add."),
    ],
)
def test_a_call_is_taken_in_each_of_its_forms(client, output):
    with client.create("tagged") as session:
        answer = session.call(output)
        assert (answer.errors, answer.messages[0]["role"], json.loads(answer.text)["total"]) == ([], "tool", 7)
        assert client.episode(session.result.episode_id).steps[1].action == {"kind": "add", "amount": 7}


def test_in_any_other_environment_a_mistake_is_a_message_and_no_step(client):
    mistakes = {
        "there is no tool 'fly'; the tools are add, stop": call("fly", {}),
        "amount: Input should be a valid integer": call("add", {"amount": "many"}),
        "arguments is not JSON": call("add", "{amount: 1}"),
        "kind: the tool add sets it": call("add", {"kind": "stop"}),
        "the reply calls no tool; call one of add, stop": message(content=[{"type": "text", "text": "Seven."}]),
    }
    with client.create("tagged") as session:
        for expected, output in mistakes.items():
            answer = session.call(output)
            assert expected in answer.text and (answer.steps, answer.errors) == ([], [answer.text])
        late = session.call(message(call("stop", ""), call("add", {"amount": 1})))
        assert (session.result.step, late.errors) == (1, ["Error: the episode is over, so this was not played"])
        with pytest.raises(TypeError, match="expected a tool call"):
            session.call({"amount": 1})


def test_a_failure_is_raised_and_the_calls_before_it_are_not_played_again(client):
    said = message(call("put", {"item": "tea"}), call("put", {"item": "bomb"}))
    with client.create("till") as session:
        for _ in range(2):
            with pytest.raises(EnvhostError, match="environment_failed"):
                session.call(said)
        assert session.refresh().observation["result"] == {"items": ["tea"]}
        session.reset()
        for _ in range(2):
            session.call(said["tool_calls"][0])
        assert session.result.observation["result"] == {"items": ["tea", "tea"]}


async def test_resumed_and_forked_sessions_take_calls_too(toys):
    async with AsyncClient(toys.url) as client, await client.create("untagged") as session:
        [fork] = await (await client.resume(session.id)).fork()
        assert "reason: set_total needs it" in (await fork.call(call("set_total", {"amount": 7}))).text
        said = message(call("set_total", {"amount": 7, "reason": "It is the goal."}), call("give_up", {}))
        assert (await fork.call(said)).reward == 1


def test_calls_can_be_batched(toys):
    with Client(toys.url) as client:
        sessions = [client.create("till") for _ in range(2)]
        with client.batch() as batch:
            answers = [batch.call(session, f"I am {index}.") for index, session in enumerate(sessions)]
    assert [answer.result().text for answer in answers] == ["You said: I am 0.", "You said: I am 1."]


def test_a_union_works_on_openenvs_routes(toys):
    base = "/envs/tagged"
    headers = {"x-session-id": toys.http.post(f"{base}/reset").headers["x-session-id"]}
    schema, action = ok(toys.http.get(f"{base}/schema"))["action"], {"kind": "add", "amount": 7}
    jsonschema.validate(action, schema)
    stepped = ok(toys.http.post(f"{base}/step", json={"action": action | {"metadata": {}}}, headers=headers))
    assert stepped["observation"]["total"] == 7
    refusal = ok(toys.http.post(f"{base}/step", json={"action": {"kind": "fly"}}, headers=headers), 422)
    assert "'add', 'stop'" in refusal["error"]["message"]
