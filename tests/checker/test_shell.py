import re

import pytest

from envhost import EnvhostError
from envhost.checker import check_environment
from harness.sandbox import SandboxService
from tests.checker import shells

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox_for_play")]


def findings(env, *only, episodes=1):
    return {each.check: each for each in check_environment(env, only=only, episodes=episodes).findings}


def test_an_honest_environment_passes_and_its_calls_are_counted():
    report = check_environment(shells.Peeks(), episodes=1)
    not_passed = [(each.check, each.status) for each in report.findings if each.status != "passed"]
    assert not_passed == [("task_graders", "skipped"), ("manifest", "skipped")]
    assert {"shell:run", "shell:write", "shell:take"} < set(report.calls)
    assert report.calls["shell:read"] >= 2  # So peek was called in branches of earlier episodes, and saw their files.


def test_a_reference_may_be_a_list_of_actions():
    found = findings(shells.Rows(), "oracle_solves", "untouched_fails", "cheats_lose", "answers_hidden", episodes=3)
    assert found["oracle_solves"].message == "the reference answer passes in all 3 rows of rows"
    assert (found["untouched_fails"].status, found["untouched_fails"].message) == ("passed", "3 submissions")
    assert (found["cheats_lose"].status, found["answers_hidden"].status) == ("skipped", "skipped")


@pytest.mark.parametrize(
    ("kind", "check", "pattern"),
    [
        (shells.ForgetsToSubmit, "oracle_solves", "does not end the episode"),
        (shells.NoSolution, "oracle_solves", "an empty list of actions"),
        (shells.PaysForNothing, "untouched_fails", "seed 0: an untouched submission scores 0.1"),
        (shells.GradesEveryFile, "cheats_lose", "the cheat change_both averages 1.000"),
        (shells.DrawsAFile, "same_again", r"the request of ctx.shell.write changed: files.notes.*lucky number"),
        (shells.NoTimeAtAll, "oracle_solves", "ctx.shell.run has an invalid argument"),
        (shells.NeedsAProgram, "oracle_solves", "copy needs no-such-program, which the sandbox lacks"),
        (shells.NeedsOneProgram, "oracle_solves", "copy needs no-such-program, which the sandbox lacks"),
        (shells.SyncPrepare, "oracle_solves", "prepare must be defined with `async def`"),
        (shells.StatesNoTask, "oracle_solves", "prepare returned None; it must return the task"),
        (shells.SyncGrade, "oracle_solves", "grade must be defined with `async def`"),
        (shells.ReturnsNoScore, "oracle_solves", "grade returned None; it must return a score from 0 to 1"),
        (shells.ReturnsPercent, "oracle_solves", "grade returned 100; it must return a score from 0 to 1"),
        (shells.GradesAnotherPath, "oracle_solves", "to fail was 'cat answer', printing 'cat: answer: No such file"),
        (shells.HangsAfterACommand, "oracle_solves", r"shells.py:\d+ in prepare, and did not return within 1 s"),
    ],
)
def test_a_fault_is_named(kind, check, pattern):
    [failure] = check_environment(kind(), only=[check], episodes=1).failures
    assert re.search(pattern, failure.message), failure.message


def test_time_in_a_sandbox_is_not_held_against_the_deadline():
    assert findings(shells.SlowCommand(), "oracle_solves")["oracle_solves"].status == "passed"


def test_a_machine_with_no_sandbox_gets_one_message_and_no_verdict(monkeypatch, tmp_path):
    found = []
    with SandboxService(tmp_path, wrapper=["setarch", "--uname-2.6"]) as too_old:
        monkeypatch.setenv("ENVHOST_SANDBOXES", too_old.target)
        with pytest.raises(EnvhostError, match=r"no sandbox could be used: .*upgrade the kernel") as raised:
            check_environment(shells.Copy(), on_finding=found.append)
    assert (raised.value.code, found) == ("unavailable", [])
