"""The support desk, with a simulated customer, through kills and a failing model."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost import Client, ToolResult
from envhost.discovery import load_environment
from harness.calls import Native, new_id, ok, refused
from harness.service import Service, eventually
from harness.tools import ROOT
from tests.calls.chat_server import ChatServer

pytestmark = pytest.mark.slow
DESK = str(ROOT / "examples" / "support_desk")
AGENTS = 6


@pytest.fixture(scope="module")
def chat():
    with ChatServer(pause_s=0.1) as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, chat):
    config = tmp_path_factory.mktemp("desk") / "envhost.toml"
    config.write_text(f'[models.customer]\nurl = "{chat.url}"\nmodel = "m"\n')
    with Service(config.parent, [DESK], config=config, outage_patience_s=120, step_deadline_s=300) as running:
        yield running


def say(message):
    return {"tool": "say", "arguments": {"message": message}}


class Agent:
    """Plays the oracle's episodes until it is stopped, and writes to the customer before each of the oracle's calls."""

    def __init__(self, url, stop):
        self.url, self.stop = url, stop
        self.steps = 0
        self.episodes = []

    def play(self, desk):
        with Client(self.url, timeout=300, deadline=300) as client:
            while not self.stop.is_set():
                with client.create("support_desk", seed=len(self.episodes)) as session:
                    self.episodes.append(self._episode(session, desk.oracle()))

    def _episode(self, session, oracle):
        results, result = [], session.result
        while not result.done:
            action = oracle(ToolResult(**result.observation))
            results.append(session.step(say(new_id())))
            results.append(result := session.step(say(new_id()) if action.tool == "say" else action))
            self.steps += 1
        return results


def play_through_kills(service, parts, seed):
    """Every agent's results, by episode. Between two kills every agent gets on, so no step is hit again and again."""
    rng, stop, desk = random.Random(seed), threading.Event(), load_environment(DESK)
    agents = [Agent(service.url, stop) for _ in range(AGENTS)]
    with ThreadPoolExecutor(AGENTS) as threads:
        playing = [threads.submit(agent.play, desk) for agent in agents]
        try:
            for part in rng.sample(parts, len(parts)):
                before = {agent: agent.steps for agent in agents}
                eventually(
                    lambda before=before: (
                        any(each.done() for each in playing) or all(agent.steps > before[agent] for agent in agents)
                    ),
                    120,
                )
                time.sleep(rng.uniform(0, 0.3))
                if part == "everything":
                    service.kill_everything()
                    service.start()
                else:
                    service.kill(part)
        finally:
            stop.set()
        for each in playing:
            each.result()
    return [episode for agent in agents for episode in agent.episodes]


def stored_replies(service, episodes):
    """What the customer said, by prompt. Each episode must be solved, and stored as its agent saw it."""
    replies = {}
    for results in episodes:
        steps = ok(service.http.get(f"/v1/episodes/{results[0].episode_id}"))["steps"][1:]
        assert [(each["step"], each["observation"]) for each in steps] == [
            (each.step, each.observation) for each in results
        ]
        assert results[-1].score == 1
        for step in steps:
            if step["action"]["tool"] == "say":
                [call] = step["calls"]
                assert call["result"]["text"] == step["observation"]["result"]
                replies[step["action"]["arguments"]["message"]] = call["result"]["text"]
    assert len(replies) >= 5 * AGENTS
    return replies


def test_kills_of_the_replica_and_of_redis_repeat_no_call(service, chat):
    replies = stored_replies(service, play_through_kills(service, ["env", "redis"] * 2, seed=1))
    assert {prompt: chat.replies[prompt] for prompt in replies} == {
        prompt: [reply] for prompt, reply in replies.items()
    }


def test_kills_of_the_gateway_repeat_only_unrecorded_calls_and_replays_make_none(service, chat):
    """A call that was made again after its result had been recorded would have a later reply than the stored one."""
    episodes = play_through_kills(service, ["gateway", "gateway", "env", "everything"], seed=2)
    replies = stored_replies(service, episodes)
    assert {prompt: chat.replies[prompt][-1] for prompt in replies} == replies
    made = len(chat.requests)
    with Client(service.url) as client:
        ids = [results[0].episode_id for results in episodes]
        for episode_id in ids:
            client.request_grade(episode_id, "replay")
        assert {client.wait_for_grade(each, "replay", timeout=300).value for each in ids} == {1}
    assert len(chat.requests) == made


def test_a_fork_keeps_the_conversation_and_asks_afresh(service, chat):
    session, past, future = Native(service.http, "support_desk"), new_id(), new_id()
    heard = ok(session.step(say(past)))["observation"]["result"]
    [fork] = session.forks()
    assert ok(fork.step(say(future)))["observation"] != ok(session.step(say(future)))["observation"]
    assert [each["content"] for each in chat.requests[-2]["messages"][-3:]] == [past, heard, future]
    assert (chat.count(past), chat.count(future)) == (1, 2)


def test_a_failing_model_leaves_the_episode_as_it_was(tmp_path, chat):
    config = tmp_path / "envhost.toml"
    config.write_text(f'[models.customer]\nurl = "{chat.url}"\nmodel = "m"\nretries = 0\ntimeout_s = 3\n')
    with Service(tmp_path, [DESK], config=config) as service:
        session, prompt = Native(service.http, "support_desk"), new_id()
        before = ok(session.latest())
        chat.script(prompt, 429, 500, b"\xff nonsense")
        chat.hold(prompt)
        for cause in ("answered 429", "answered 500", "did not answer with a chat completion", "timed out after 3 s"):
            assert cause in refused(session.step(say(prompt), step=1), 503, "unavailable")
            assert ok(session.latest()) == before
