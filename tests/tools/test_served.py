"""Tools in an evaluation and in TRL's adapter, and the desk with a real model as its customer."""

import json

import pytest

from envhost import Client, ToolResult
from envhost.discovery import load_environment
from envhost_agents.adapters.trl import EnvironmentFactory
from harness.service import Service
from tests.evaluation.fake_model import FakeModel
from tests.evaluation.llama import llama_server
from tests.tools.test_desk import DESK

pytestmark = pytest.mark.slow


def evaluated(service, folder, *arguments):
    done = service.command("eval", *arguments, "--episodes", "2", "--out", folder, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_text_prompt_plays_tools_and_a_plain_reply_goes_to_the_reply_tool(toys, tmp_path):
    replies = [
        *['{"tool": "put", "arguments": {}}'] * 6,
        '{"tool": "put", "arguments": {"item": "tea"}}',
        "That is all.",
    ]
    with FakeModel(lambda request: replies[len(request["messages"]) // 2 - 1]) as model:
        report = evaluated(toys, tmp_path, "till", "--policy", "llm", "--model", "m", "--base-url", model.url)
    assert (report["mean_score"], [each["steps"] for each in report["results"]]) == (0.875, [8, 8])
    assert {request["messages"][1]["content"] for request in model.requests} == {"Buy tea."}


def test_an_oracle_plays_a_union(toys, tmp_path):
    report = evaluated(toys, tmp_path, "tagged", "--policy", "oracle", "--source", "tests.tools.toys:Tagged")
    assert report["mean_score"] == 0.875


def test_trl_gets_each_tool_as_a_method(toys):
    from transformers.utils import get_json_schema

    till, untagged = (EnvironmentFactory(name, url=toys.url)() for name in ("till", "untagged"))
    put, give_up = (get_json_schema(method)["function"] for method in (till.put, untagged.give_up))
    assert (put["name"], put["description"], put["parameters"]["required"]) == (
        "put",
        "Put something in the basket.",
        ["item"],
    )
    assert (give_up["description"], give_up["parameters"]["properties"]) == ("End the episode.", {})
    till.reset(seed=0)
    assert till.put(item="tea") == '{"items": ["tea"]}'
    till.pay(words="Bye.")
    assert till.get_reward() == 1


def test_the_desk_plays_an_episode_with_smollm2_as_the_customer(tmp_path):
    oracle, config = load_environment(str(DESK)).oracle(), tmp_path / "envhost.toml"
    with llama_server(tmp_path / "llama.log") as url:
        config.write_text((DESK / "envhost.toml").read_text().replace("http://127.0.0.1:8080/v1", url))
        service = Service(tmp_path, [str(DESK)], config=config, step_deadline_s=300)
        with service, Client(service.url, timeout=300) as client:
            session = client.create("support_desk", task="easy", seed=1)
            while not session.result.done:
                session.step(oracle(ToolResult(**session.result.observation)))
            episode = client.episode(session.result.episode_id)
            client.request_grade(episode.episode_id, "replay")
            replay = client.wait_for_grade(episode.episode_id, "replay", timeout=120)
    [said] = [step for step in episode.steps[1:] if step.action["tool"] == "say"]
    [call] = said.calls
    assert (episode.score, replay.value, call.name) == (1, 1, "customer")
    assert said.observation["result"] == call.result["text"] != ""
    assert call.output_tokens > 0
