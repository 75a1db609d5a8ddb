"""The two tutorials on tools, built from their own blocks in an empty folder, and the reference on tools."""

import json
import re

import pytest

from envhost import ToolResult
from envhost.discovery import load_environment
from harness.tools import ROOT
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import RUN, changed, find, python, runs, shell
from tests.manual.tutorials import excerpts, is_shown
from tests.scaffold.test_new import PlainUp
from tests.tools.test_client import call, completion, message

STOREROOM, PAGE = "docs/tutorials/tools.md", "docs/tutorials/support-desk.md"
DESK = ROOT / "examples" / "support_desk"
FILES = {
    "shop.py": find(PAGE, "python", '"""The shop:')[0],
    "support_desk.py": find(PAGE, "python", '"""A shop')[0],
    "clerks.py": find(PAGE, "python", '"""Scripted')[0],
    "openenv.yaml": find(PAGE, "yaml")[0],
    "envhost.toml": find(PAGE, "toml")[0],
}
RUN.update(FILES.values())
EXCERPTS = excerpts(STOREROOM, "Scenario = ", "    @tool\n    def count", "    def oracle")


def test_the_page_shows_every_file_of_the_example_as_it_is():
    shipped = {path.name: path.read_text() for path in DESK.iterdir() if path.is_file() and path.name != "README.md"}
    assert {name: block.text for name, block in FILES.items()} == shipped


@runs("docs/reference/tools.md", "python")
def test_a_union_of_actions(example):
    names = python(example)
    assert names["Cards"].action_type == names["Draw"] | names["Stand"]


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


def build_the_storeroom(folder, commands, new_tool, reward_range, manifest_line):
    creating, checking, serving = commands.splitlines()
    shell(creating, folder)
    source = (module := folder / "storeroom/storeroom_env.py").read_text()
    assert ([each for each in EXCERPTS if each not in source], serving) == ([], "envhost up")
    module.write_text(changed(source, ("    def oracle", f"{new_tool}\n    def oracle")))
    assert shell(f"! {checking} --only rewards_in_range", folder).startswith("failed  rewards_in_range")
    module.write_text(changed(module.read_text(), ("    max_steps", f"{reward_range}    max_steps")))
    manifest = folder / "storeroom/openenv.yaml"
    manifest.write_text(re.sub("  reward: .*\n", manifest_line, manifest.read_text()))
    assert "3 passed" in shell("cd storeroom; python -m pytest", folder).splitlines()[-1]  # One runs every check.


@pytest.mark.slow
@runs(STOREROOM, "sh", name="commands")
@runs(STOREROOM, "python", "    @tool\n    def discard", name="new_tool")
@runs(STOREROOM, "python", "    reward_range", name="reward_range")
@runs(STOREROOM, "yaml", name="manifest_line")
@runs(STOREROOM, "python", "from envhost import Client", name="refilling")
@runs(PAGE, "python", "from envhost.checker", name="checking")
@runs(PAGE, "sh", "envhost check", name="serving")
@runs(PAGE, "sh", "envhost eval", name="evaluation")
@runs(PAGE, "python", "import os", name="agent_loop")
def test_both_tutorials_on_one_service(
    commands,
    new_tool,
    reward_range,
    manifest_line,
    refilling,
    checking,
    serving,
    evaluation,
    agent_loop,
    tmp_path,
    monkeypatch,
    capsys,
):
    build_the_storeroom(tmp_path, commands, new_tool, reward_range, manifest_line)
    with FakeModel(lambda request: "Thank you.") as customer, FakeModel(clerk_model()) as agent:
        for name, block in FILES.items():
            (tmp_path / name).write_text(block.text.replace("http://127.0.0.1:8080/v1", customer.url))
        (tmp_path / "check_desk.py").write_text(checking)
        assert is_shown(PAGE, shell("python check_desk.py", tmp_path)) and not customer.requests
        assert "to llm:customer" in shell(changed(serving, ("\nenvhost up", " --only oracle_solves")), tmp_path)
        with PlainUp(tmp_path) as service:
            shell(evaluation, tmp_path, service.variables)
            variables = {"OPENAI_BASE_URL": agent.url, "OPENAI_API_KEY": "none", "MODEL_NAME": "clerk"}
            for name, value in (variables | {"ENVHOST_URL": service.url}).items():
                monkeypatch.setenv(name, value)
            python(refilling)
            assert is_shown(STOREROOM, capsys.readouterr().out)
            names = python(agent_loop)
    [report] = tmp_path.glob("runs/*/report.json")
    assert (json.loads(report.read_text())["success_rate"], names["session"].result.score) == (1, 1)
    assert {"role": "user", "content": "Thank you."} in names["messages"]
