"""The examples in the guides for playing and evaluating, with the output that those guides show."""

import json
import shlex
from pathlib import Path

from typer.testing import CliRunner

from envhost_cli.main import build_app
from harness.tools import ROOT
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import changed, find, python, runs

CLIENT = "docs/guides/playing/client.md"
EVALUATE = "docs/guides/evaluating/evaluate.md"
COMPARE = "docs/guides/evaluating/compare.md"
OWN_RUNS = "docs/guides/training/own-runs.md"


def output_on(page):
    return "".join(block.text for block in find(page, "text"))


def run_commands(script):
    """Runs `export` and `envhost` lines in this process, to save starting one for each, and returns their output."""
    printed, variables = "", {}
    for program, *words in map(shlex.split, script.splitlines()):
        if program == "export":
            variables |= dict(word.split("=", 1) for word in words)
            continue
        result = CliRunner().invoke(build_app(), words, env=variables)
        assert (program, result.exit_code) == ("envhost", 0), (result.exception, result.output)
        printed += result.stdout
    return printed


def report_in(folder):
    return json.loads(Path("runs", folder, "report.json").read_text())


@runs(CLIENT, "python")
def test_the_client(hosted, example, capsys):
    names = python(example)
    names["client"].close()
    assert capsys.readouterr().out == output_on(CLIENT)
    assert "14-day peak" in names["prompt"]
    assert [reward > 0 for reward in names["rewards"]] == [score == 1 for score in names["scores"]]
    assert names["episode_return"] < 0


@runs(EVALUATE, "sh")
def test_evaluating_one_environment_and_several(hosted, example):
    run_commands(example)
    report = report_in("random")
    figures = "mean score of {:.3f}, with a 95% interval from {:.3f} to {:.3f}"
    assert figures.format(report["mean_score"], *report["ci95"]) in (ROOT / EVALUATE).read_text()
    assert (report_in("both")["episodes"], report_in("both/aegis")["episodes"]) == (8, 4)


@runs(EVALUATE, "python")
def test_evaluating_from_python(hosted, example, capsys):
    python(example)
    assert capsys.readouterr().out == output_on(EVALUATE)


@runs("docs/guides/evaluating/models.md", "sh")
def test_evaluating_a_model(hosted, example):
    with FakeModel(lambda request: '{"action_type": "NOOP"}') as model:
        assert "pass@2" in run_commands(changed(example, ("http://127.0.0.1:8080/v1", model.url)))
    assert [request["model"] for request in model.requests] == ["my-model"] * 8


@runs(COMPARE, "sh")
def test_comparing_two_runs(hosted, example):
    printed = run_commands(example)
    assert output_on(COMPARE).strip() in printed and "+0.900" in printed


@runs("docs/guides/evaluating/episodes.md", "python")
def test_reading_episodes(hosted, example, capsys):
    episode = python(example)["episode"]
    assert (episode.labels, episode.success) == ({"run": "baseline"}, False)
    assert capsys.readouterr().out.startswith("1 {'action_type': ")


@runs("docs/guides/evaluating/judge.md", "sh")
def test_asking_the_judge(hosted, example):
    assert "2 episodes: 2 graded" in run_commands(example)


@runs(OWN_RUNS, "python")
def test_recording_a_run(hosted, example, capsys):
    python(example)
    assert capsys.readouterr().out == output_on(OWN_RUNS)
