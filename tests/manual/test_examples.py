"""The manual's examples of using the service, as they are written but for the port."""

import json
import os
import re
import signal
import subprocess
import tomllib

import pytest

from harness.calls import Native, new_id, refused
from harness.service import Service, eventually, is_gone
from harness.tools import ROOT, openenv_bin
from tests.manual.blocks import changed, find, python, runs, shell


def at(service, example):
    return changed(example, (":8000", f":{service.port}"))


def without_paths(printed):
    return re.sub(r"\S+/bin/envhost", "envhost", printed)


class MakeUp(Service):
    """`make up`, but for its install: other tests are using the virtual environment."""

    def _spawn(self, module, *arguments, variables=None):
        command = ["make", "--assume-old=.venv/service", "up", f"ARGS=--port {self.port}"]
        with (self.folder / "service.log").open("a") as log:
            return subprocess.Popen(command, cwd=ROOT, env=self.variables, stdout=log, stderr=log)

    def stop(self):
        if self.process.poll() is None:
            self.processes()[1].send_signal(signal.SIGINT)
            self.process.wait(60)


@pytest.mark.slow
@runs("README.md", "sh", "make up", name="commands")
@runs("docs/getting-started.md", "sh", "make up", name="first_command")
@runs("README.md", "python")
def test_make_up_and_the_episode_that_survives_a_crash(commands, first_command, example, tmp_path):
    """The other command, `make test`, is CI's own."""
    assert re.findall(r"^\w+ \w+", commands + first_command, re.MULTILINE) == ["make up", "make test", "make up"]
    [welcome] = find("docs/getting-started.md", "text", "envhost is ready")
    with MakeUp(tmp_path) as service:
        eventually(lambda: "Ctrl-C" in service.log)
        assert without_paths(at(service, welcome.text)).strip() in without_paths(service.log)
        command = [openenv_bin() / "python", "-Pc", at(service, example)]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
            kill = re.search("`(kill .*?)`", reader.stdout.readline())[1]
            processes = service.processes()
            shell(changed(kill, (".envhost", str(service.data_dir))), tmp_path)
            eventually(lambda: all(map(is_gone, processes)))
            service.process.wait()
            service.start()
            assert reader.communicate("\n", timeout=120)[0] == "2 0.99\n"


@runs("docs/reference/api.md", "sh")
def test_a_session_over_http(hosted, example, tmp_path):
    assert re.findall(r'"step":(\d),"observation"', shell(at(hosted, example), tmp_path)) == list("010000")
    refused(Native.of(hosted.http, "first").latest(), 404, "not_found")


@pytest.mark.slow
@runs("docs/guides/training/traces.md", "python")
def test_sending_and_reading_traces(hosted, example):
    assert python(example)["first"].messages[-1]["content"] == "I wait on turn 1."


@runs("docs/guides/operating/access.md", "sh", "envhost keys")
def test_keys_with_no_service_running(example, tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ENVHOST_")}
    printed = shell(example, tmp_path, variables)
    assert "ops" in printed and "trainer" in printed


@runs("docs/guides/operating/access.md", "sh", "envhost sessions")
def test_listing_and_closing_sessions(hosted, example, tmp_path):
    run = new_id()
    left, kept = (Native(hosted.http, env="aegis", labels=labels) for labels in ({"run": run}, {}))
    printed = shell(changed(example, ("baseline", run)), tmp_path)
    assert left.id in printed and kept.id in printed
    refused(left.latest(), 404, "not_found")
    assert kept.latest().is_success
    kept.close()


@runs("docs/guides/evaluating/episodes.md", "sh", "curl")
def test_finding_episodes(hosted, example, tmp_path):
    [poor] = json.loads(shell(at(hosted, example), tmp_path))["episodes"]
    assert (poor["labels"], poor["success"]) == ({"run": "baseline"}, False)


@runs("docs/guides/evaluating/export.md", "sh")
def test_exporting(hosted, example, tmp_path):
    shell(example, tmp_path)
    episodes, chats = (
        list(map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines())) for name in ("episodes", "chats")
    )
    assert {each["success"] for each in episodes} == {True, False}
    assert {(each["success"], each["messages"][-1]["role"]) for each in chats} == {(True, "assistant")}


@runs("docs/guides/evaluating/statistics.md", "sh", name="commands")
@runs("docs/guides/evaluating/statistics.md", "python")
def test_understanding_a_run(hosted, commands, example, tmp_path):
    assert "Groups: 1, of which all failed 0 (0.0%), mixed 1 (100.0%)" in shell(at(hosted, commands), tmp_path)
    sampled = python(example)
    assert (sampled["row"]["task"], sampled["row"]["success_rate"]) == ("triage", 0.5)
    assert sampled["session"].result.step == 0


@runs("docs/guides/evaluating/grading.md", "python")
def test_a_long_grade(hosted, example):
    grade = python(example)["grade"]
    assert (grade.grader, grade.status) == ("stress", "done")


@runs("docs/guides/evaluating/grading.md", "sh")
def test_grading_again(hosted, example, tmp_path):
    assert "2 episodes: 2 graded, 0 failed, 0 skipped\nmean of those graded: 0.750" in shell(example, tmp_path)


@runs("docs/guides/training/adapters.md", "python", "from envhost_agents.adapters import GymEnv")
def test_gymnasium(hosted, example):
    names = python(example)
    with names["env"] as env:
        assert names["observation"] in env.observation_space
    assert len(names["vector"].reset(seed=0)[0]) == 64
    names["vector"].close()


@runs("docs/guides/playing/mcp.md", "python")
def test_mcp(hosted, example):
    result = python(at(hosted, example))["result"]
    assert (result.is_error, result.structured_content["step"]) == (False, 1)


@runs("docs/guides/operating/monitoring.md", "json")
def test_a_line_of_the_log(hosted, example):
    session = Native(hosted.http, session_id=new_id())
    refused(session.step({"do": "raise"}), 500, "environment_failed")
    line = json.loads(eventually(lambda: re.search(f"^.*{session.id}.*\n", hosted.log, re.MULTILINE))[0])
    shown = json.loads(example)
    assert list(line) == list(shown)
    assert [line[name] for name in ("level", "part", "message")] == [shown["level"], shown["part"], shown["message"]]


@runs("docs/reference/environment.md", "toml")
def test_an_entry_point(example, tmp_path):
    """The entry point is written as an installer writes it."""
    [(group, entries)] = tomllib.loads(example)["project"]["entry-points"].items()
    shell("envhost new tally && mv tally installed", tmp_path)
    (record := tmp_path / "installed/tally-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: tally\nVersion: 1\n")
    (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, entries.items())]))
    variables = os.environ | {"PYTHONPATH": str(record.parent)}
    assert "1 passed" in shell("envhost check tally --only manifest", tmp_path, variables)
