"""Every format against its real tool, and the `tools` grader that asks it.

A format whose tool is the Docker engine has no programs here, and its own tests compare it.
"""

import itertools
import os
from pathlib import Path

import pytest

from envhost import Ending, GradingFailed, play
from envhost_configdebug.common.base import Sample
from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import MeteredReader
from envhost_configdebug.files.repair import repair_steps
from tests.support.configdebug import ENV, FORMATS, generated, grade, injected, programs

SEEDS = 100
JUDGED = [name for name, format in FORMATS.items() if name != "dockerfile"]


def expectations(file_type):
    """Each seed's valid file, one fault (the kinds take turns) and every repair of it that we grade 0.99."""
    kinds = itertools.cycle(FORMATS[file_type].fault_kinds)
    for seed in range(SEEDS):
        sample, format, _ = generated(file_type, seed)
        kind, task = next((kind, task) for kind in kinds if (task := injected(file_type, seed, kind.name)))
        repairs = [repair_steps(MeteredReader(format), task.broken, task.hints)[-1].text]
        repairs += [apply(sample.text, edits) for edits in task.key.injected_faults[0].fault.alternatives]
        for text in dict.fromkeys([sample.text, *(each for each in repairs if grade(task, each) == 0.99)]):
            yield Sample(text, f"seed {seed}, valid or repaired after {kind.name}", sample.schema), True
        if not kind.harm:
            yield Sample(task.broken.text, f"seed {seed}, {kind.name}", sample.schema), False


@pytest.mark.slow
@pytest.mark.parametrize("file_type", JUDGED)
def test_the_real_tool_accepts_what_we_call_valid_and_refuses_each_fault_that_is_not_silent(file_type):
    files, expected = zip(*expectations(file_type), strict=True)
    verdicts = FORMATS[file_type].judge(files, programs(file_type))
    results = zip(files, expected, verdicts, strict=True)
    disputed = [
        f"{file.description}: {got.message}\n{file.text}" for file, wanted, got in results if got.accepted != wanted
    ]
    assert not disputed, "\n".join([f"{len(disputed)} of {len(files)} files", *disputed[:5]])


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
