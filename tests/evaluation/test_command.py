import itertools
import json
import subprocess
import sys
import threading

import httpx
import pytest
from typer.testing import CliRunner

from envhost import Client, EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.main import build_app
from harness.service import eventually
from tests.evaluation.conftest import SUMS
from tests.evaluation.fake_model import FakeModel
from tests.evaluation.llama import MODEL, llama_server, logged_calls


def test_json_is_alone_on_standard_output(host, tmp_path):
    done = host.command("eval", "sums", "--policy", "oracle", "--source", SUMS, "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    names = ["episodes", "failed", "mean_score", "ci95", "mean_reward", "success_rate"]
    assert [report[name] for name in names] == [20, 0, 1.0, [pytest.approx(0.832, abs=1e-3), 1.0], 3.0, 1.0]
    assert "20/20" in done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sum --policy random", "hosts no 'sum'"),
        ("sums --policy random --task ad", "no task 'ad'; choose from add, parity"),
        ("sums --policy random --split dev", "--split: Input should be"),
        ("sums --policy random --option rounds", "K=V"),
        ("sums --policy random --option rounds=9", "options.rounds"),
        ("sums --policy random --option rounds=@missing.txt", "cannot read missing.txt"),
        ("sums --policy random --episodes 5 --samples 2", "multiple of samples"),
        ("sums --policy oracle", "give --source"),
        ("sums --policy llm --model m --base-url http://127.0.0.1:0 --param top_p", "--param 'top_p' must"),
        ("sums --policy llm", "MODEL_NAME and API_BASE_URL"),
        ("sums --policy llm --model m --base-url http://me:hush@127.0.0.1", "no password"),
    ],
)
def test_a_mistaken_command_says_what_to_change(host, tmp_path, monkeypatch, line, words):
    monkeypatch.chdir(tmp_path)
    variables = {"ENVHOST_URL": host.url, "MODEL_NAME": None}
    error = CliRunner().invoke(build_app(), ["eval", *line.split()], env=variables).exception
    assert isinstance(error, CommandError | EnvhostError)
    assert words in str(error)


@pytest.mark.slow
def test_a_real_model_is_evaluated_on_every_environment_through_a_kill(full_service, tmp_path):
    log, episodes, asked = tmp_path / "llama.log", [], 0
    with llama_server(log, flags=["--verbose"]) as url, Client(full_service.url) as client:
        variables = full_service.variables | {"API_BASE_URL": url, "MODEL_NAME": MODEL}
        for env, task in [("aegis", "triage"), ("cloudarena", "triage"), ("configdebug", "task1_json")]:
            report = killed_and_resumed(client.env(env), task, tmp_path / env, variables)
            assert (report["episodes"], report["failed"], report["compliance"]["status"]) == (2, 0, "compliant")
            assert min(report["tokens"].values()) > 0
            played = sorted(each["episode_id"] for each in report["results"])
            labels = {"run": report["run_id"]}
            eventually(lambda: sorted(each.episode_id for each in client.episodes(labels=labels)) == played)  # noqa: B023
            assert any(each["steps"] for each in report["results"]) and report["results"][0]["mistakes"] == 1
            asked += (tmp_path / env / "replies.jsonl").read_text().count('"finish_reason": ')
            episodes += played
        eventually(lambda: len(logged_calls(log)) == asked)
    endings = [f"--status={ending}" for ending in ("finished", "truncated", "abandoned")]
    lines = full_service.command("export", "--format=sft", "--label=policy=llm", *endings, check=True).stdout
    rows = map(json.loads, lines.splitlines())
    exported = [row["messages"] for row in rows if row["episode_id"] in episodes]
    # A repair extends the call before it. With no history, each step is a conversation of its own.
    logged = logged_calls(log)
    whole = [call for call, after in itertools.pairwise([*logged, []]) if after[: len(call)] != call]
    assert sorted(map(canonical, exported)) == sorted(map(canonical, whole))
    assert len(logged) == len(whole) + 3 and len(whole) > 6


def canonical(messages):
    return json.dumps(messages, sort_keys=True)


def killed_and_resumed(env, task, folder, variables):
    line = [sys.executable, "-m", "envhost_cli", "eval", env.name, "--task", task, "--policy", "llm", "--out", folder]
    line += ["--episodes", "2", "--concurrency", "1", "--history", "0", "--repairs", "1", "--max-tokens", "24"]
    line += ["--max-steps", "2", "--json"]
    # Left to itself, so small a model rambles until the token limit.
    schema = {"name": "action", "schema": {"enum": list(env.choices.values()) or [{"fixed_config": "{}"}]}}
    line += ["--param", f"response_format={json.dumps({'type': 'json_schema', 'json_schema': schema})}"]
    episodes, replies = folder / "episodes.jsonl", folder / "replies.jsonl"
    second_began, killed = threading.Event(), threading.Event()

    def holds_the_second_episode(request):
        if len(relay.requests) == 1:  # The model is made to begin with an action that needs a repair.
            request["response_format"] = {
                "type": "json_schema",
                "json_schema": {"schema": {"enum": [{"fixed_config": 5}]}},
            }
        if not episodes.exists():
            url = f"{variables['API_BASE_URL']}/chat/completions"
            return httpx.post(url, json=request, timeout=None, trust_env=False).content
        second_began.set()
        killed.wait()
        return 503

    with (
        FakeModel(holds_the_second_episode) as relay,
        subprocess.Popen([*line, "--base-url", relay.url], env=variables, stdout=subprocess.DEVNULL) as first,
    ):
        try:
            eventually(lambda: first.poll() is not None or second_began.is_set(), 300)
        finally:
            first.kill()
            killed.set()
    (finished,) = map(json.loads, episodes.read_text().splitlines())
    assert finished["status"] != "failed", finished["reason"]
    asked = replies.read_text()
    report = json.loads(subprocess.run(line, env=variables, stdout=subprocess.PIPE, check=True).stdout)
    assert report["results"][0] == finished
    assert json.loads(asked.splitlines()[0])["session_id"] not in replies.read_text().removeprefix(asked)
    return report
