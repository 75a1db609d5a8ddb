"""The shipped environments' long graders, from a reset to a stored grade."""

import json
import os
from pathlib import Path

import pytest

from envhost import Client, play
from envhost.discovery import installed, load_environment
from harness.service import Service
from tests.support.configdebug import programs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory, judge):
    """Of the real tools, the environments find only `docker-compose`."""
    with pytest.MonkeyPatch.context() as patch:
        rest = [each for each in os.get_exec_path() if not Path(each, "actionlint").exists()]
        patch.setenv("PATH", os.pathsep.join([str(Path(programs("compose")["docker-compose"]).parent), *rest]))
        patch.setenv("PRIVATE_VALUE", "sesame")
        settings = {"judge_url": judge.url, "judge_model": "wise", "grade_runners": 1}
        with (
            Service(tmp_path_factory.mktemp("real"), installed(), **settings) as service,
            Client(service.url) as client,
        ):
            yield client


def grades(client, env, actions, graders, **reset):
    session = client.create(env, seed=0, graders=graders, **reset)
    for action in actions:
        session.step(action)
    episode_id = session.result.episode_id
    session.close()
    return [client.wait_for_grade(episode_id, grader, timeout=240) for grader in graders]


def grades_of_the_oracle(client, name, task, *graders):
    env = load_environment(name)
    return grades(client, name, play(env, env.oracle(), task).actions, graders, task=task)


def test_tools_accepts_the_oracles_repair(client):
    tools, replay = grades_of_the_oracle(client, "configdebug", "task4_compose", "tools", "replay")
    assert (tools.value, tools.details["tasks"]["task4_compose"]["accepted"], replay.value) == (1, True, 1)


def test_a_missing_tool_is_a_failed_grade_that_names_it(client):
    [tools] = grades_of_the_oracle(client, "configdebug", "task6_github_actions", "tools")
    assert (tools.status, tools.value) == ("failed", None)
    assert "actionlint" in tools.reason


@pytest.mark.parametrize(
    "line", ["env_file: PRIVATE", "extends: {file: PRIVATE, service: a}", "ports: [$PRIVATE_VALUE]"]
)
def test_tools_shows_no_file_or_variable_that_a_submission_names(client, tmp_path, line):
    (private := tmp_path / "private").write_text("sesame seed! 'x\n")
    text = f"services:\n  web:\n    image: nginx\n    {line.replace(': PRIVATE', f': {private}')}\n"
    [tools] = grades(client, "configdebug", [{"fixed_config": text}], ["tools"], task="task4_compose")
    assert [*tools.details["tasks"]] == ["task4_compose"]
    assert "sesame" not in tools.model_dump_json()


def test_stress_gives_the_chance_of_an_outage_and_the_spread_of_the_saving(client):
    stress, replay = grades_of_the_oracle(client, "cloudarena", "easy", "stress", "replay")
    assert (stress.status, replay.value) == ("done", 1)
    assert 0 <= stress.details["outage_probability"] < 0.5
    assert 0 <= stress.details["saving_usd"]["p5"] <= stress.details["saving_usd"]["p95"]


def test_the_judge_reads_the_rationales_of_aegis(client, judge):
    verdict, replay = grades_of_the_oracle(client, "aegis", "easy", "judge", "replay")
    assert (verdict.value, replay.value) == (0.75, 1)
    system, transcript = (each["content"] for each in judge.requests["plain"][-1]["messages"])
    assert load_environment("aegis").rubric in system
    assert json.loads(transcript)["steps"][-1]["action"]["rationale"]
