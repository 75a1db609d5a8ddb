import itertools

import pytest

from envhost import EnvhostError
from envhost.traces import read_conversations
from envhost_agents.evaluation.prompt import system_prompt
from tests.adapters.served import earned, journalled
from tests.adapters.trainers import in_skyrl
from tests.manual.blocks import find, python

pytestmark = pytest.mark.slow

ONE, TWO, RAISE = '{"add": 1}', 'I add {"add": 2}', '{"do": "raise"}'


def test_the_manuals_example(full_service, monkeypatch):
    import skyrl_gym

    monkeypatch.setenv("ENVHOST_URL", full_service.url)
    row = python(find("docs/guides/training/adapters.md", "python", "from envhost_agents.adapters.skyrl")[0].text)[
        "rows"
    ][3]
    with skyrl_gym.make(row["env_class"], env_config={}, extras=row) as env:
        assert [each["role"] for each in env.init(row["prompt"])[0]] == ["system", "user"]
        assert env.step("APPROVE")["observations"][0]["role"] == "user"


def test_the_generator_gets_the_journals_rewards_through_a_kill(mortal):
    turns, kills = itertools.count(), mortal.kills
    scripts = list(
        enumerate([[ONE, TWO, TWO], [ONE, TWO], [TWO, "No idea."], [ONE, RAISE], [ONE] * 9, ['{"add": 13}']])
    )
    output, run = in_skyrl(
        "moody",
        scripts,
        lambda prompt: next(turns) == 8 and mortal.kill_and_restart(),
        {"max_turns": 4},
        options={"goal": 5},
        url=mortal.url,
    )
    episodes = sorted(journalled(mortal.url, run, 6).values(), key=lambda each: each.seed)
    assert [*map(sum, output["rewards"])] == [*map(earned, episodes)] == [5, -997, -998, -999, -996, -1000]
    assert mortal.kills == kills + 1
    assert output["rollout_metrics"]["environment/crashed"] == pytest.approx(1 / 6)
    [conversation] = read_conversations(episodes[2].traces)
    assert [each["content"] for each in conversation.messages[2::2]] == [TWO, "No idea."]


def test_the_model_gets_the_instructions_the_rows_prompt_and_if_asked_only_what_is_new(full_service, client):
    look_up = '{"action_type": "REQUEST_INFO", "topic": "history"}'
    for only_new, count in ((False, 2), (True, 1)):
        prompts = []
        in_skyrl("aegis", [(0, [look_up] * 2)], prompts.append, task="easy", only_new=only_new, url=full_service.url)
        assert system_prompt(client.env("aegis")) in prompts[0] and "user\nGo.\n\n" in prompts[0]
        assert prompts[1].count("Bank policy:") == count


def test_a_mode_that_reads_only_the_last_turn_can_get_the_whole_reward(full_service):
    settings = {"cumulative": True, "options": {"goal": 5}, "url": full_service.url}
    scripts = [(0, [ONE, TWO, TWO]), (1, [ONE] * 3)]
    output, _ = in_skyrl("moody", scripts, generator={"step_wise_trajectories": True, "max_turns": 3}, **settings)
    assert [sum(each) for each in itertools.compress(output["rewards"], output["is_last_step"])] == [5, -997]


def test_a_lost_session_raises_and_is_no_reward(full_service, client):
    def lose(prompt):
        client.close_sessions(labels={"run": "lost"})

    with pytest.raises(EnvhostError, match="not_found"):
        in_skyrl("moody", [(0, [ONE])], lose, run="lost", url=full_service.url)
