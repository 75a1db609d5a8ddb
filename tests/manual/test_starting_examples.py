"""The examples in Getting started, the concepts and the contributor's guide, with the output that those pages show."""

import json
import os
import re
from pathlib import Path

import pytest

from envhost_cli import __version__
from harness.calls import Native, refused
from harness.tools import ROOT
from tests.manual.blocks import PAGES, changed, find, python, runs, shell
from tests.manual.test_using_examples import run_commands

START = "docs/getting-started.md"
EPISODES = "docs/concepts/episodes.md"
REWARDS = "docs/concepts/rewards.md"


def output(page, beginning=""):
    [block] = find(page, "text", beginning)
    return block.text


@runs(START, "sh", "source")
def test_activating_the_virtual_environment(example):
    program, version = shell(changed(example, ("envhost --", "command -v envhost; envhost --")), ROOT).splitlines()
    assert (Path(program).resolve(), version) == ((ROOT / ".venv/bin/envhost").resolve(), f"envhost {__version__}")


@runs(START, "sh", "curl")
def test_a_first_episode_with_curl(hosted, example, tmp_path):
    printed = shell(changed(example, (":8000", f":{hosted.port}")), tmp_path)
    shown = output(START, '{"session_id"').replace("\n", "")
    assert re.search(".*".join(map(re.escape, shown.split("..."))) + "$", printed)
    refused(Native.of(hosted.http, "hello").latest(), 404, "not_found")


@runs(START, "python")
def test_a_first_episode_from_python(hosted, example, capsys):
    python(example)
    assert capsys.readouterr().out == output(START, "instance")


@runs(START, "sh", "envhost eval")
def test_a_first_evaluation(hosted, example):
    """Outside a terminal, the same table is printed as Markdown."""
    heading, _, row = (line.replace("|", " ").split() for line in run_commands(example).splitlines()[:3])
    assert [heading, row] == [line.split() for line in output(START, "task").splitlines()[::2]]
    assert Path("runs/first/report.md").exists()
    assert json.loads(Path("runs/first/report.json").read_text())["status"] == "done"


@runs(EPISODES, "python")
def test_an_episode_outlives_its_session(hosted, example, capsys):
    python(example)
    assert capsys.readouterr().out == output(EPISODES)


@runs(REWARDS, "python")
def test_rewards_and_scores(hosted, example, capsys):
    python(example)
    assert capsys.readouterr().out == output(REWARDS)


@pytest.mark.slow
@runs("docs/contributing.md", "sh")
def test_running_one_test(example, tmp_path):
    variables = os.environ | {"PYTEST_ADDOPTS": f"--basetemp={tmp_path}/inner -p no:cacheprovider --color=no"}
    assert " 1 passed" in shell(example, ROOT, variables)


def test_the_home_page_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text())
    assert set(PAGES) - {f"docs/{link}" for link in linked} == {"README.md", "docs/README.md"}
