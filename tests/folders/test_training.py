"""Evaluation, export, forks, adapters and trainers on the four OpenEnv folders in `envs/`.

The tests of `secret_env` that come last find out that it is not deterministic, which cannot be undone.
"""

import asyncio
import contextlib
import inspect
import json
import logging
import re
import warnings
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from envhost import AsyncClient, Client, EnvhostError
from envhost.traces import Call
from envhost_agents import training
from envhost_agents.adapters import EnvironmentFactory, GymEnv
from envhost_agents.evaluation import ModelSettings, Report, Settings, evaluate
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Sample
from envhost_cli.main import build_app
from harness.service import eventually, kill
from tests.dashboard.browsing import Visitor, chromium
from tests.evaluation.fake_model import FakeModel
from tests.foreign.servers import entry_of
from tests.training.tiny import save_tiny_model

pytestmark = pytest.mark.slow

PEEK = {"guess": -7}


def call(name, **arguments):
    return {"type": "call_tool", "tool_name": name, "arguments": arguments}


def walk(text):
    seen = json.loads(text)
    return {"move": "right" if seen["goal"] > seen["position"] else "left"}


def tally(text):
    return {"say": str(json.loads(text)["asked"])}


def notes(text):
    if title := re.search(r"titled (\w+)", text):
        return call("read_note", title=title[1])
    return call("submit", password=re.fullmatch(r"The password is (\w+)\.", text)[1])


def secret(text):
    return {"guess": int(found[0])} if (found := re.search(r"\d+", text)) else PEEK


class Game(NamedTuple):
    """`solve` reads only the text that a model is shown. `rewards` and `score` are what it earns."""

    name: str
    solve: object
    told: str
    rewards: list
    score: float | None
    status: str = "finished"


WALK = Game("walk_env", walk, "# Walk\n\nWalk along a line", [None, 1], 1)
TALLY = Game("tally_env", tally, "# Tally\n\nSay the number", [1, 1, 1], 1, "truncated")
NOTES = Game("notes_env", notes, "Find the password.\n", [None, 1], 1)
SECRET = Game("secret_env", secret, "# Secret\n\nGuess the secret", [0, 1], None)
each_game = pytest.mark.parametrize("game", [WALK, TALLY, NOTES, SECRET], ids=lambda game: game.name)
each_seeded_game = pytest.mark.parametrize("game", [WALK, TALLY, NOTES], ids=lambda game: game.name)


@pytest.fixture
def client(folder_service):
    with Client(folder_service.url) as connected:
        yield connected


def total(game):
    return sum(filter(None, game.rewards))


def evaluated(client, env, answer, folder=None, **fields):
    """The report, and the requests that the model got. `answer` maps the last message to an action."""

    async def run(url):
        settings = Settings(env=env, policy="llm", model=ModelSettings(name="scripted", base_url=url), **fields)
        async with AsyncClient(client.url) as connected:
            return await evaluate(connected, settings, folder=folder)

    with FakeModel(lambda request: json.dumps(answer(request["messages"][-1]["content"]))) as model:
        return asyncio.run(run(model.url)), model.requests


def exported(service, report, *flags):
    done = CliRunner().invoke(build_app(), ["export", "--url", service.url, "--label", f"run={report.run_id}", *flags])
    assert done.exit_code == 0, done.exception
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def archived(client, report, status):
    def count():
        return len(list(client.episodes(labels={"run": report.run_id}, status=status)))

    eventually(lambda: count() == report.episodes)


def use(rollout, action):
    """Call the method that TRL offers the model for this action."""
    return (
        getattr(rollout, action["tool_name"])(**action["arguments"]) if "tool_name" in action else rollout.act(**action)
    )


def logged(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


def arena_of(client, env):
    return EpisodeRunner(client, client.env(env), training.Settings(trainer="grpo", env=env), "run", lambda: False)


def test_a_folder_that_allows_one_session_plays_eight_episodes_at_once(folder_service, client):
    with client.batch() as batch:
        created = [batch.create("walk_env", seed=seed) for seed in range(8)]
    sessions = [each.result() for each in created]
    assert len(folder_service.servers("walk_env")) == 8
    for expected in WALK.rewards:
        with client.batch() as batch:
            steps = [batch.step(each, walk(json.dumps(each.result.observation))) for each in sessions]
        assert [each.result().reward for each in steps] == [expected] * 8
    assert len({each.result.observation["goal"] for each in sessions}) == 8


@each_game
def test_a_model_is_evaluated_and_its_episodes_are_exported(folder_service, client, game, tmp_path, caplog):
    report, requests = evaluated(client, game.name, game.solve, tmp_path, episodes=3)
    assert (report.status, report.failed, report.forfeited, report.mistakes) == ("done", 0, 0, 0)
    assert (report.mean_score, report.success_rate, report.mean_reward) == (game.score, game.score, total(game))
    assert [each.steps for each in report.results] == [len(game.rewards)] * 3
    system = requests[0]["messages"][0]["content"]
    assert system.startswith(game.told) and "metadata" not in system

    warned = client.env(game.name).warnings
    assert any("no score" in each for each in warned) == (game.score is None)
    assert [each for each in logged(caplog) if each in warned] == Report.load(tmp_path).warnings == warned
    assert any("asks the model 10,000 times" in each for each in logged(caplog)) == (
        not client.env(game.name).max_steps
    )

    archived(client, report, game.status)
    chats, said = exported(folder_service, report, "--format", "chat", "--min-score", "1")
    if game.score is None:
        assert chats == [] and "the episodes of secret_env have no score" in said
        chats, _ = exported(folder_service, report, "--format", "chat")
    assert [(each["status"], each["score"], each["reward"]) for each in chats] == [
        (game.status, game.score, total(game))
    ] * 3
    for chat in chats:
        *shown, last = chat["messages"]
        assert shown in [request["messages"] for request in requests]
        assert json.loads(last["content"]) == game.solve(shown[-1]["content"])


def test_a_score_follows_the_summed_reward_and_success_needs_all_of_it(client):
    def all_but_the_first(text):
        return next(wrong, None) or tally(text)

    wrong = iter([{"say": "no"}])
    report, _ = evaluated(client, "tally_env", all_but_the_first, episodes=2)
    assert (report.mean_score, report.success_rate) == (pytest.approx(5 / 6), 0.5)


def test_a_model_is_told_of_each_tool_and_reads_its_mistakes(client):
    def clumsy(text):
        return next(replies, None) or notes(text)

    replies = iter([{"name": "shout", "arguments": {}}, {"tool_name": "submit"}, *[call("read_note", title="")] * 5])
    report, requests = evaluated(client, "notes_env", clumsy, episodes=1, max_steps=6)
    system, task, _, mistake, *_ = (each["content"] for each in requests[-1]["messages"])
    assert all(words in system for words in ('"read_note"', "has this title.", '"title"', '"submit"', "Hand in the"))
    assert "the tools are read_note, submit" in requests[1]["messages"][-1]["content"]
    assert "note titled" in task and re.match(r"Error: .*password", mistake, re.DOTALL)
    assert (report.forfeited, report.mistakes, report.mean_score) == (1, 1, 0)


def test_an_episode_that_has_no_end_and_no_score_is_given_neither(folder_service, client):
    report, _ = evaluated(client, "secret_env", lambda text: PEEK, episodes=2, max_steps=2)
    assert (report.forfeited, report.mean_score, report.success_rate, report.mean_reward) == (2, None, None, 0)
    assert "set the environment's max_steps" in report.results[0].reason
    archived(client, report, "abandoned")
    lines, said = exported(folder_service, report)
    assert lines == [] and "--status abandoned" in said


@pytest.mark.parametrize(("fields", "message"), [({"policy": "oracle"}, "no oracle"), ({"tasks": ["a"]}, "lists none")])
async def test_what_a_server_lacks_is_named(folder_service, fields, message):
    async with AsyncClient(folder_service.url) as client:
        with pytest.raises(EnvhostError, match=message):
            await evaluate(client, Settings(**{"env": "walk_env", "policy": "random", **fields}))


@each_game
def test_a_group_of_trl_rollouts_earns_its_rewards(folder_service, client, game):
    factory = EnvironmentFactory(game.name, url=folder_service.url)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        rollouts, (row,) = [factory() for _ in range(3)], factory.rows(1)
    assert [str(each.message) for each in caught if each.category is UserWarning] == client.env(game.name).warnings
    assert f"{row['prompt'][0]['content']}\n".startswith(game.told)
    methods = dict(inspect.getmembers(type(rollouts[0]), inspect.isfunction))
    tools = {name: [*each.__annotations__] for name, each in methods.items() if not re.match("_|reset|get_", name)}
    texts = [each.reset(**row) for each in rollouts]
    assert tools == (
        {"read_note": ["title"], "submit": ["password"]} if game is NOTES else {"act": [*game.solve(texts[0])]}
    )
    for _ in game.rewards:
        texts = [use(each, game.solve(text)) for each, text in zip(rollouts, texts, strict=True)]
    assert all(text.endswith("The episode is over.") for text in texts)
    assert [each.get_reward() for each in rollouts] == [total(game)] * 3


def test_silence_costs_what_losing_does(folder_service):
    rollout = EnvironmentFactory("walk_env", url=folder_service.url)()
    rollout.reset(seed=0)
    assert rollout.get_reward() == -1


@each_game
def test_gymnasium_plays_it_with_a_seed_that_numpy_takes(client, game):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        envs = [GymEnv(game.name, client=client) for _ in range(2)]
    assert [str(each.message) for each in caught if each.category is UserWarning] == client.env(game.name).warnings
    with contextlib.closing(envs[0]) as env:
        env.reset(seed=0)
        text, _ = env.reset()
        for expected in game.rewards:
            text, reward, terminated, truncated, info = env.step(json.dumps(game.solve(text)))
            assert reward == (expected or 0)
        assert (terminated, truncated, info["score"]) == (game is not TALLY, game is TALLY, game.score)
        assert client.episode(env.episode_id).seed < 2**31


@each_seeded_game
def test_forks_of_a_seeded_server_are_the_same_game(client, game, caplog):
    runner = arena_of(client, game.name)
    with runner.episodes([5]) as sessions:
        parent = sessions[5]
        for expected in game.rewards:
            sample = Sample((), (), "", game.solve(*runner.texts([parent])), Call([], {"role": "assistant"}))
            [tried] = runner.step_on_forks([parent], [[sample] * 2])
            [taken] = runner.step([(parent, sample)])
            assert [move.reward for move in (*tried, taken)] == [expected or 0] * 3
            assert all(move.result.observation == taken.result.observation for move in tried)
    assert [move.result.score for move in tried] == [game.score] * 2 and runner.failures == []
    assert sum("unverified" in each for each in logged(caplog)) == 1


@each_seeded_game
def test_a_rollout_outlives_its_server(folder_service, game):
    rollout = EnvironmentFactory(game.name, url=folder_service.url)()
    text = use(rollout, game.solve(rollout.reset(seed=3)))
    kill(eventually(lambda: folder_service.servers(game.name)))
    for _ in game.rewards[1:]:
        text = use(rollout, game.solve(text))
    assert (rollout.get_reward(), rollout.result.score, rollout.result.step) == (total(game), 1, len(game.rewards))


def test_the_playground_offers_each_tool_and_keeps_the_task_in_sight(folder_service):
    with chromium() as browser:
        visitor = Visitor(browser, folder_service.url)
        visitor.play("notes_env", seed=1)
        visitor.fill_in("#act", {"tool": "read_note"})
        visitor.sees("Read the note that has this title.", "#act")
        visitor.step(tool="read_note", title=re.search(r"titled (\w+)", visitor["#view"].inner_text())[1])
        visitor.sees("The password is in the note titled", "#earlier")
        password = re.search(r"pw\d+", visitor["#view"].inner_text())[0]
        visitor.step(tool="submit", password=password)
        visitor.sees(f"1. read_note The password is {password}.", "#earlier")
        visitor.sees("The episode is over. Score 1.00.", "#ending")
        assert visitor.errors == []


def test_forks_with_other_secrets_are_marked_and_never_called_the_same(folder_service, client, caplog):
    with client.create("secret_env", seed=1) as parent:
        forks = parent.fork(count=4)
        assert len({fork.step(PEEK).observation["message"] for fork in forks}) == 4
        assert {client.episode(fork.result.episode_id).labels["envhost.fork"] for fork in forks} == {"unverified"}
    assert sum("unverified" in each for each in logged(caplog)) == 1
    assert entry_of(folder_service.http, "secret_env")["replays"] == "unknown"


@pytest.mark.filterwarnings("ignore:secret_env")
def test_an_episode_whose_secret_died_with_its_server_is_no_reward(folder_service, client):
    def kill_before_guessing(text):
        if secret(text) != PEEK:
            kill(folder_service.servers("secret_env"))
        return secret(text)

    rollout = EnvironmentFactory("secret_env", url=folder_service.url)()
    guess = secret(use(rollout, secret(rollout.reset(seed=3))))
    report, _ = evaluated(client, "secret_env", kill_before_guessing, episodes=1)
    assert (report.status, report.failed, report.mean_reward) == ("failed", 1, None)
    use(rollout, guess)
    assert (rollout.get_reward(), rollout.failure.code) == (None, "episode_lost")
    archived(client, report, "lost")
    assert exported(folder_service, report)[0] == []
    assert entry_of(folder_service.http, "secret_env")["replays"] == "different"


def test_a_refused_fork_stops_grpo_and_leaves_reinforce_to_train(client, tmp_path, caplog):
    with client.create("secret_env") as session, pytest.raises(EnvhostError, match=r"episode_lost|conflict"):
        session.step(PEEK)
        session.fork()[0].step(PEEK)
    fields = {"env": "secret_env", "model": save_tiny_model(tmp_path / "model"), "max_tokens": 2}
    fields |= {"updates": 1, "batch": 2, "group": 2, "eval_episodes": 2}
    with pytest.raises(training.TrainingError, match=r"GRPO needs forks.*secret_env cannot be forked"):
        training.train(client, training.Settings(trainer="grpo", **fields), tmp_path / "grpo", run_id="refused")
    assert (client.run("refused").status, client.run("refused").points) == ("failed", [])
    assert list(client.sessions(labels={"run": "refused"})) == []

    caplog.clear()
    summary = training.train(client, training.Settings(trainer="reinforce", **fields), tmp_path / "reinforce")
    assert (summary.status, summary.assessment.mean_reward, summary.assessment.mean_score) == ("done", 0, None)
    assert [each for each in logged(caplog) if "secret_env" in each] == client.env("secret_env").warnings != []
