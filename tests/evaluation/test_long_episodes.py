"""An environment that prices giving up, and can show only what is new."""

import json

import pytest

from envhost_agents.evaluation import evaluate
from tests.evaluation.conftest import asking
from tests.evaluation.test_tool_calls import calling

pytestmark = pytest.mark.slow
LOOK_UP, FLAG = ('{"action_type": "REQUEST_INFO"}', '{"action_type": "FLAG"}')


@pytest.fixture
def host(arcade):
    return arcade


def script(model, tool_calls, *kinds):
    """Have the model take these actions, or give that HTTP status, and then say nothing of use."""

    def answer(request):
        kind = kinds[number] if (number := len(model.requests) - 1) < len(kinds) else "Hm."
        if tool_calls and kind in (LOOK_UP, FLAG):
            return calling((f"c{number}", json.loads(kind)["action_type"].lower(), "{}"))
        return kind

    model.answer = answer


def settings_for(model, **more):
    return asking(model, 1, "aegis", repairs=0, **more).model_copy(update={"tasks": ["hard"]})


def wholeness(request):
    """For each observation in a prompt, whether it is whole."""
    return ["Bank policy:" in each["content"] for each in request["messages"] if each["role"] in ("user", "tool")]


async def test_a_forfeit_is_charged_for_each_case_that_is_still_open(client, model):
    script(model, False, FLAG, LOOK_UP)
    (played,) = (await evaluate(client, settings_for(model))).results
    first = (await client.episode(played.episode_id)).steps[1].reward
    assert (played.status, played.reward) == ("forfeited", first - 45)


@pytest.mark.parametrize(
    ("tool_calls", "history", "lengths"),
    [(False, 2, [1, 2, 3, 3, 3]), (True, 2, [1, 2, 3, 1, 2]), (False, 0, [1] * 5), (True, 0, [1] * 5)],
)
async def test_only_a_prompts_first_observation_is_whole(client, model, tool_calls, history, lengths):
    script(model, tool_calls, LOOK_UP, FLAG, LOOK_UP, LOOK_UP)
    await evaluate(client, settings_for(model, only_new=True, history=history, tool_calls=tool_calls))
    assert [wholeness(each) for each in model.requests] == [[True] + [False] * (length - 1) for length in lengths]


@pytest.mark.parametrize("tool_calls", [False, True])
@pytest.mark.parametrize("only_new", [False, True])
async def test_a_prompt_that_is_sent_again_without_its_history_is_whole(client, model, tool_calls, only_new):
    script(model, tool_calls, LOOK_UP, 400, LOOK_UP)
    await evaluate(client, settings_for(model, only_new=only_new, tool_calls=tool_calls))
    assert [wholeness(each) for each in model.requests[:3]] == [[True], [True, not only_new], [True]]


@pytest.mark.parametrize("tool_calls", [False, True])
@pytest.mark.parametrize("replies", [2, 3])
async def test_a_resumed_run_sends_the_same_prompts(client, model, tmp_path, monkeypatch, tool_calls, replies):
    class Killed(BaseException):
        pass

    async def dies_after_those_replies(*arguments, render=client.render, **fields):
        if len(model.requests) == replies:
            raise Killed
        return await render(*arguments, **fields)

    settings = settings_for(model, only_new=True, history=2, tool_calls=tool_calls)
    script(model, tool_calls, LOOK_UP, FLAG, LOOK_UP, LOOK_UP)
    await evaluate(client, settings)
    uninterrupted = [*model.requests]
    model.requests.clear()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(client, "render", dies_after_those_replies)
        await evaluate(client, settings, folder=tmp_path)
    await evaluate(client, settings, folder=tmp_path)
    assert model.requests == uninterrupted
