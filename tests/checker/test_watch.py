import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from envhost import EnvhostError
from envhost.checker import check_environment
from envhost.checker.suite import CHECKS
from envhost.discovery import LoadError
from harness.service import eventually, is_gone
from harness.tools import ROOT
from tests.checker import stuck

DEADLINE = "ENVHOST_STEP_DEADLINE_S"


def failure(env, check):
    (found,) = check_environment(env, only=[check], episodes=1).failures
    return found.check, found.message


def test_the_command_names_a_step_that_hangs_and_skips_the_other_checks():
    line = [sys.executable, "-m", "envhost_cli", "check", "tests.checker.stuck:Spins", "--json"]
    done = subprocess.run(line, cwd=ROOT, env=os.environ | {DEADLINE: "2"}, capture_output=True, check=False)
    first, *rest = json.loads(done.stdout)["findings"]
    assert (done.returncode, first["check"], first["status"]) == (1, "calls_return", "failed")
    assert first["message"].startswith("add, seed 0, played by oracle: step 2, given {'answer': ")
    assert re.search(r"was at \S+/stuck.py:\d+ in step, and did not return within 2 s$", first["message"])
    assert [(each["check"], each["status"]) for each in rest] == [(name, "skipped") for name in CHECKS]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (stuck.Exits, "}, ended its process with status 3"),
        (stuck.KilledInText, "text() ended its process with signal 9"),
    ],
)
def test_a_call_that_ends_its_process_is_named(kind, words):
    check, message = failure(kind(), "ready_for_a_model")
    assert check == "calls_return"
    assert words in message


def test_a_program_that_the_step_waits_for_is_ended_too(tmp_path, monkeypatch):
    monkeypatch.setenv(DEADLINE, "2")
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    assert failure(stuck.WaitsForAProgram(), "nothing_raises")[0] == "calls_return"

    def has_ended():
        try:
            return is_gone(psutil.Process(int((tmp_path / "pid").read_text())))
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)


def test_a_hang_in_the_second_process_alone_is_named(monkeypatch):
    monkeypatch.setenv(DEADLINE, "2")
    check, message = failure(stuck.SleepsElsewhere(), "second_process")
    assert check == "calls_return"
    assert message.endswith("in a second process, did not return within 2 s")


def test_a_second_process_that_fails_gives_its_last_words():
    expected = ("second_process", "the second process failed with status 1: not here")
    assert failure(stuck.ExitsElsewhere(), "second_process") == expected


def test_the_deadline_is_for_each_call_and_not_for_a_check(monkeypatch):
    """The check takes 36 steps of 0.1 s."""
    monkeypatch.setenv(DEADLINE, "2.5")
    (found,) = check_environment(stuck.Slow(), only=["nothing_raises"], episodes=3).findings
    assert (found.status, found.message) == ("passed", "12 episodes, 36 steps")


@pytest.mark.parametrize("seconds", ["soon", "0", "nan"])
def test_a_mistaken_deadline_is_refused(monkeypatch, seconds):
    monkeypatch.setenv(DEADLINE, seconds)
    with pytest.raises(EnvhostError, match=DEADLINE):
        check_environment(stuck.Slow())


def module_in(folder, monkeypatch, body):
    (folder / "loaded.py").write_text(f"import time\nfrom tests.checker.sums import Sums\n{body}\n")
    monkeypatch.chdir(folder)
    return "loaded:Env"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("import threading\nthreading.Event().wait()", "loaded.py:4 in <module>"),
        ("sum(range(10**15))", "loaded.py:3 in <module>"),
        ("class Env(Sums):\n def __init__(self):\n  time.sleep(600)", "loaded.py:5 in __init__"),
    ],
)
def test_a_hang_in_the_import_or_the_constructor_is_shown_where_it_is(tmp_path, monkeypatch, body, place):
    monkeypatch.setenv(DEADLINE, "0.5")
    (folder := tmp_path / "données").mkdir()
    report = check_environment(module_in(folder, monkeypatch, body))
    assert [(each.check, each.message) for each in report.failures] == [
        (
            "calls_return",
            f"loading loaded:Env was at {folder}/{place}, and did not return within 1.5 s, which is 3 times {DEADLINE}",
        )
    ]
    assert [each.status for each in report.findings[1:]] == ["skipped"] * len(CHECKS)


@pytest.mark.slow
def test_an_import_may_take_longer_than_a_step_in_both_processes(tmp_path, monkeypatch):
    monkeypatch.setenv(DEADLINE, "3")
    target = module_in(tmp_path, monkeypatch, "time.sleep(3.5)\nclass Env(Sums): pass")
    assert [each.status for each in check_environment(target, only=["second_process"]).findings] == ["passed"]


@pytest.mark.slow
def test_a_slow_constructor_is_not_called_for_each_replay(tmp_path, monkeypatch):
    body = "class Env(Sums):\n def __init__(self):\n  time.sleep(0.3)\n  open('made', 'a').write('x')"
    report = check_environment(module_in(tmp_path, monkeypatch, body), only=["same_again", "pure_steps"])
    assert (report.failures, (tmp_path / "made").read_text()) == ([], "xxx")


def test_an_import_that_exits_is_named(tmp_path, monkeypatch):
    target = module_in(tmp_path, monkeypatch, "raise SystemExit(4)")
    assert failure(target, "manifest") == ("calls_return", "loading loaded:Env ended its process with status 4")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import nothing_of_the_kind", "cannot import loaded:Env: ModuleNotFoundError"),
        ("class Env(Sums):\n def __init__(self):\n  1 / 0", "its constructor raised ZeroDivisionError.*loaded.py:5"),
    ],
)
def test_an_environment_that_cannot_be_loaded_is_an_error(tmp_path, monkeypatch, body, words):
    with pytest.raises(LoadError, match=words):
        check_environment(module_in(tmp_path, monkeypatch, body))


@pytest.mark.slow
def test_the_settings_deadline_comes_before_the_classs_and_that_before_the_services(tmp_path, monkeypatch):
    class Patient(stuck.Spins):
        step_deadline_s = 0.7

    monkeypatch.chdir(tmp_path)
    assert failure(Patient(), "nothing_raises")[1].endswith("within 0.7 s")
    (tmp_path / "envhost.toml").write_text("[envs.sums]\nstep_deadline_s = 0.6")
    assert failure(Patient(), "nothing_raises")[1].endswith("within 0.6 s")
