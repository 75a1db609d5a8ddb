"""Every format against its real tool, and the `tools` grader that asks it."""

import itertools
import os
from pathlib import Path

import pytest

from envhost import Ending, GradingFailed, play
from tests.configdebug.tool_agreement import assert_the_tool_agrees, each_real_tool, expected_verdicts
from tests.support.configdebug import ENV, FORMATS, generated, injected, programs

ONLY_IN_USERS_FILES = {("compose", "missing-quotes"), ("dockerfile", "unterminated-heredoc")}
"""No generated file has a place for these kinds of fault."""


@each_real_tool
def test_the_real_tool_accepts_what_we_call_valid_and_refuses_each_fault_that_is_not_silent(file_type):
    def file_with_fault(seed, kind):
        return generated(file_type, seed)[0], injected(file_type, seed, kind.name)

    kinds = [kind for kind in FORMATS[file_type].fault_kinds if (file_type, kind.name) not in ONLY_IN_USERS_FILES]
    assert_the_tool_agrees(file_type, expected_verdicts(kinds, file_with_fault))


def tools_grade(policy, task=None, **options):
    rollout = play(ENV, policy, task, options=options)
    return ENV.long_graders["tools"].grade(Ending(rollout.scenario, rollout.states[-1], rollout.actions))


def sending(*texts):
    remaining = itertools.chain(texts, itertools.repeat(texts[-1]))
    return lambda observation: {"fixed_config": next(remaining)}


@pytest.fixture
def compose_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(programs('compose')['docker-compose']).parent}:{os.environ['PATH']}")


@pytest.mark.slow
def test_the_tools_grader_judges_the_best_submission(compose_on_path):
    broken = "services:\n  web:\n    image: nginx\n    portz: ['80:80']\n"
    damaged = "services:\n  web:\n    image: nginx\n    ports: ['80:80']\n    user: root\n"
    assert tools_grade(sending(damaged, broken), file_type="compose", broken_config=broken).value == 1
    refused = tools_grade(sending(broken), file_type="compose", broken_config=broken)
    assert refused.value == 0
    assert "portz" in refused.details["tasks"]["task4_compose"]["message"]
    assert tools_grade(ENV.oracle(), "task1_json").value == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "submission",
    [
        "include: [{path}]\nservices: {{web: {{image: nginx}}}}",
        '"incl\\x75de": [{path}]\nservices: {{web: {{image: nginx}}}}',
        "services: {{web: {{image: nginx, env_file: {path}}}}}",
        "services: {{web: {{image: nginx, label_file: {path}}}}}",
        "services: {{web: {{extends: {{file: {path}, service: a}}}}}}",
        "x-a: &a {{env_file: {path}}}\nservices: {{web: {{<<: *a, image: nginx}}}}",
        "services: {{web: {{image: nginx, ports: ['80${{PRIVATE_VALUE}}']}}}}",
    ],
)
def test_a_file_or_variable_that_a_submission_names_is_not_read(submission, compose_on_path, tmp_path, monkeypatch):
    private = tmp_path / "private"
    private.write_text("sesame seed! 'x\n")
    monkeypatch.setenv("PRIVATE_VALUE", "sesame")
    verdict = tools_grade(sending(submission.format(path=private)), "task4_compose")
    assert "sesame" not in str(verdict.details)
    assert verdict.value == 1, "the tool would have refused the file if it had read the private one"


def test_a_missing_tool_is_a_failure_that_names_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GradingFailed, match="docker-compose is not on the environment's PATH"):
        tools_grade(ENV.oracle(), "task4_compose")
