"""Evaluation with native tool calls, and the traces of either way to act."""

import json

import pytest

from envhost.traces import read_calls, read_conversations
from envhost_agents.evaluation import evaluate
from envhost_gateway.limits import TRACE_BYTES
from tests.evaluation.conftest import asking, in_turn
from tests.evaluation.fake_model import completion

pytestmark = pytest.mark.slow


@pytest.fixture
def host(arcade):
    return arcade


def calling(*calls, **more):
    """A reply with these calls, each an id, a name and the text of its arguments."""
    made = [{"id": id, "type": "function", "function": {"name": name, "arguments": text}} for id, name, text in calls]
    return completion(tool_calls=made, **more)


def add(id, amount):
    return id, "add", json.dumps({"amount": amount})


STOP = calling(("z", "stop", "{}"))


async def play(client, model, env, *answers, folder=None, should_stop=lambda: False, **more):
    """The report of one episode. Every prompt must be one that a strict server takes."""
    model.answer = in_turn(*answers)
    settings = asking(model, 1, env, tool_calls=True, **more)
    report = await evaluate(client, settings, folder=folder, should_stop=should_stop)
    for request in model.requests:
        waiting = []
        assert [each["role"] for each in request["messages"][:2]] == ["system", "user"]
        for message in request["messages"]:
            if message["role"] == "tool":
                assert message["tool_call_id"] == waiting.pop(0)
                continue
            assert waiting == []
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert all(waiting) and len(set(waiting)) == len(waiting)
            assert all(
                type(json.loads(call["function"]["arguments"])) is dict for call in message.get("tool_calls", ())
            )
        assert waiting == []
    return report


def said(request):
    return [(each["role"], each["content"]) for each in request["messages"][1:]]


def total(amount):
    return f'{{"total":{amount},"last_reward":{0.125 if amount else 0.0}}}'


async def traces_of(client, report):
    return (await client.episode(report.results[0].episode_id)).traces


async def test_the_calls_of_a_reply_are_played_in_order_and_make_one_conversation(client, model):
    first = calling(add("a", 3), add("b", 4), reasoning_content="3 and 4 make 7.")
    report = await play(client, model, "tagged", first, calling(("c", "stop", ""), add("d", 1)))
    assert (report.mean_score, report.results[0].steps, report.mistakes) == (0.875, 3, 0)
    request = model.requests[1]
    assert (request["tools"], "tool_choice" in request) == ((await client.env("tagged")).tools, False)
    assert request["messages"][2] == first["choices"][0]["message"]
    assert said(request)[2:] == [("tool", total(3)), ("tool", total(7))]
    (conversation,) = read_conversations(await traces_of(client, report))
    assert (conversation.messages[:-1], conversation.tools) == (request["messages"], request["tools"])


async def test_a_bad_call_is_answered_with_its_error_and_spoils_no_other(client, model):
    bad = [(None, "fly", "{}"), (None, "add", '{"amount": '), (None, "add", '{"amount": "many"}')]
    report = await play(client, model, "tagged", calling(*bad, (None, "add", {"amount": 7})), STOP, repairs=0)
    assert (report.mean_score, report.mistakes) == (0.875, 3)
    answers = [text for role, text in said(model.requests[1]) if role == "tool"]
    for words, answer in zip(["no tool 'fly'", "Error: arguments", "amount", total(7)], answers, strict=True):
        assert words in answer


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        ("Seven, I think.", "calls no tool; call one of add, stop"),
        (completion(None), "it is empty"),
        (calling(add("a", 1), finish_reason="length"), "cut off"),
        (calling(("a", "add", "[1]")), "Error: arguments"),
    ],
)
async def test_a_reply_that_takes_no_step_may_be_mended_until_the_repairs_run_out(client, model, reply, advice):
    report = await play(client, model, "tagged", reply, calling(add("b", 7)), reply, reply, repairs=1, constrain=True)
    assert (report.results[0].status, report.results[0].steps, report.mistakes) == ("forfeited", 1, 3)
    assert advice in said(model.requests[1])[-1][1]
    assert [role for role, _ in said(model.requests[2])] == ["user", "assistant", "tool"]
    assert (model.requests[0]["tool_choice"], "response_format" in model.requests[0]) == ("required", False)
    calls = read_calls(await traces_of(client, report))
    assert [call.messages for call in calls] == [request["messages"] for request in model.requests]


async def test_a_plain_reply_goes_to_the_reply_tool_but_a_call_that_the_server_missed_does_not(client, model):
    missed = '<tool_call>{"name": "pay", "arguments": {}}</tool_call>'
    report = await play(client, model, "shop", "Hello.", missed, repairs=0)
    env, episode = await client.env("shop"), await client.episode(report.results[0].episode_id)
    assert [(step.action["tool"], *step.action["arguments"].values()) for step in episode.steps[1:]] == [
        (env.reply_tool, "Hello.")
    ]
    assert [role for role, _ in said(model.requests[1])] == ["user", "assistant", "user"]
    assert said(model.requests[1])[1][1] == "Hello." and "a call as text" in report.results[0].reason


@pytest.mark.parametrize(
    ("history", "last_prompt"),
    [
        (1, [("user", f"{total(1)}\n\n{total(2)}"), ("assistant", None), ("tool", total(3)), ("tool", total(7))]),
        (0, [("user", f"{total(3)}\n\n{total(7)}")]),
    ],
)
async def test_a_cut_history_keeps_whole_replies(client, model, history, last_prompt):
    replies = calling(add("a", 1), add("b", 1)), calling(add("c", 1), add("d", 4)), STOP
    await play(client, model, "tagged", *replies, history=history)
    assert said(model.requests[2]) == last_prompt


async def test_the_task_of_a_tool_environment_outlasts_a_cut_and_an_overflow(client, model):
    put = calling(("a", "put", '{"item": "tea"}'))
    await play(client, model, "shop", put, put, 400, "", history=1, repairs=0)
    task = said(model.requests[0])[0][1]
    cut, shortened = map(said, model.requests[2:])
    assert ([role for role, _ in cut], cut[0][1]) == (["user", "assistant", "tool"], task)
    assert shortened == [("user", f"{task}\n\n{cut[-1][1]}")]


@pytest.mark.parametrize("steps", [1, 2, 3])
async def test_a_resumed_run_goes_on_in_the_middle_of_a_reply(client, model, tmp_path, monkeypatch, steps):
    class Killed(BaseException):
        pass

    async def dies_after_a_step(*arguments, **fields):
        if len(rendered) == steps:
            raise Killed
        rendered.append(await render(*arguments, **fields))
        return rendered[-1]

    replies = [calling(add("a", 1)), "Hm.", calling(add("b", 2), ("c", "fly", ""), add("d", 4)), STOP]
    await play(client, model, "tagged", *replies)
    uninterrupted, render, rendered = [*model.requests], client.render, []
    model.requests.clear()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(client, "render", dies_after_a_step)
        await play(client, model, "tagged", *replies, folder=tmp_path)
    report = await play(client, model, "tagged", *replies[len(model.requests) :], folder=tmp_path)
    assert (report.mean_score, model.requests) == (0.875, uninterrupted)


async def test_every_call_is_in_the_traces_also_those_that_led_to_no_step(client, model):
    sampled = {"top": {"prompt_token_ids": [1, 2]}, "choice": {"token_ids": [3, 4]}}
    replies = [
        completion('{"answer": 1', "error"),
        completion("I think 7", reasoning_content="Or 8?"),
        completion('{"answer": "seven"}'),
        completion('So: {"answer": 7}', **sampled),
        *[completion("No idea.")] * 3,
    ]
    model.answer = in_turn(*replies)
    report = await evaluate(client, asking(model, 1, history=0))
    calls = list(read_calls(await traces_of(client, report)))
    assert (report.forfeited, report.untraced) == (1, 0)
    assert [call.messages for call in calls] == [request["messages"] for request in model.requests]
    assert [call.reply for call in calls] == [reply["choices"][0]["message"] for reply in replies]
    assert (calls[3].prompt_token_ids, calls[3].completion_token_ids) == ([1, 2], [3, 4])


async def test_a_trace_that_the_gateway_refuses_is_counted_and_is_not_the_models_mistake(client, model):
    model.answer = in_turn(completion('{"answer": 0}', reasoning_content="x" * TRACE_BYTES))
    report = await evaluate(client, asking(model, 1))
    assert (report.results[0].steps, report.mistakes, report.untraced) == (3, 0, 1)
    assert len(list(read_calls(await traces_of(client, report)))) == 2
