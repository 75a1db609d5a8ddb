"""docs/tutorials/tools.md. The desk is built from the page's own blocks, in an empty folder."""

import json

import pytest

from envhost import ToolResult
from envhost.discovery import load_environment
from harness.tools import ROOT
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import RUN, changed, find, python, runs, shell
from tests.scaffold.test_new import PlainUp
from tests.tools.test_client import call, completion, message

PAGE = "docs/tutorials/tools.md"
DESK = ROOT / "examples" / "support_desk"
FILES = {
    "shop.py": find(PAGE, "python", '"""The shop:')[0],
    "support_desk.py": find(PAGE, "python", '"""A shop')[0],
    "clerks.py": find(PAGE, "python", '"""Scripted')[0],
    "openenv.yaml": find(PAGE, "yaml")[0],
    "envhost.toml": find(PAGE, "toml")[0],
}
RUN.update(FILES.values())


def test_the_page_shows_every_file_of_the_example_as_it_is():
    shipped = {path.name: path.read_text() for path in DESK.iterdir() if path.is_file() and path.name != "README.md"}
    assert {name: block.text for name, block in FILES.items()} == shipped


@runs(PAGE, "python", "from typing import Literal")
def test_a_union_of_actions(example):
    names = python(example)
    assert names["Cards"].action_type == names["Draw"] | names["Stand"]


@pytest.mark.slow
@runs(PAGE, "sh", "envhost new")
def test_the_scaffold_passes_the_checks_and_its_own_tests_with_no_model(example, tmp_path):
    example = changed(example, ("check storeroom", "check storeroom --only manifest"))  # Its own test runs every check.
    printed = shell(f"{example}cd storeroom; python -m pytest", tmp_path)
    assert "3 passed" in printed.splitlines()[-1]


def clerk_model():
    """Answers as a model that calls tools would, if it were as good as the oracle. Its words are plain replies."""
    oracle = load_environment(str(DESK)).oracle()

    def answer(request):
        seen = request["messages"][-1]["content"]
        action = oracle(ToolResult(result=json.loads(seen) if seen.startswith("{") else seen))
        if action.tool == "say":
            return completion(message(content=action.arguments["message"]))
        return completion(message(call(action.tool, action.arguments)))

    return answer


@pytest.mark.slow
@runs(PAGE, "sh", "envhost check", name="serving")
@runs(PAGE, "sh", "envhost eval", name="evaluation")
@runs(PAGE, "python", "import os")
def test_the_tutorial(serving, evaluation, example, tmp_path, monkeypatch):
    with FakeModel(lambda request: "Thank you.") as customer, FakeModel(clerk_model()) as agent:
        for name, block in FILES.items():
            (tmp_path / name).write_text(block.text.replace("http://127.0.0.1:8080/v1", customer.url))
        assert "oracle_solves" in shell(changed(serving, ("envhost up\n", "")), tmp_path)
        with PlainUp(tmp_path) as service:
            shell(evaluation, tmp_path, service.variables)
            variables = {"OPENAI_BASE_URL": agent.url, "OPENAI_API_KEY": "none", "MODEL_NAME": "clerk"}
            for name, value in (variables | {"ENVHOST_URL": service.url}).items():
                monkeypatch.setenv(name, value)
            names = python(example)
    [report] = tmp_path.glob("runs/*/report.json")
    assert (json.loads(report.read_text())["success_rate"], names["session"].result.score) == (1, 1)
    assert {"role": "user", "content": "Thank you."} in names["messages"]
