"""The example in `examples/repair`."""

import importlib
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

from envhost import EnvhostError, play
from envhost.discovery import load_environment
from envhost.local import make_setup
from harness.tools import ROOT, missing

ENV = load_environment(str(ROOT / "examples" / "repair"))
catalogue, grading, packages, repairers = map(
    importlib.import_module, ["catalogue", "grading", "packages", "repairers"]
)


def in_a_sandbox(test):
    return pytest.mark.slow(pytest.mark.usefixtures("sandbox_for_play", "pytest_for_sandboxes")(test))


@pytest.fixture
def pytest_for_sandboxes():
    if not Path("/usr/bin/pytest").exists():
        missing("/usr/bin/pytest")


def score_of(command, env=ENV):
    return play(env, repairers.one_command(command), seed=1).score


def failed(files, cases):
    """The functions that fail any of the cases."""
    exec("\n".join(files.values()), names := {})
    return {case.function for case in cases if packages._fails(names[case.function], case)}


def test_every_bug_shows_at_every_size():
    for function in catalogue.FUNCTIONS:
        for bug in function.bugs:
            assert "\n".join(function.body).count(bug[0]) == 1, (function.name, bug)
            for size in catalogue.SIZES:
                assert len(packages.cases(random.Random(0), function, size, 4, bug)) == 4


def test_packages_vary_and_their_tests_tell_broken_from_correct():
    drawn = [ENV.scenario(make_setup(ENV, seed=seed)) for seed in range(40)]
    assert len({str(sorted(package.broken.values())) for package in drawn}) == 40
    found = [failed(package.broken, package.hidden) for package in drawn]
    assert ({len(each) for each in found}, len(set().union(*found))) == ({1, 2, 3}, 12)
    for package in drawn:
        assert len(package.hidden) == 70
        assert failed(package.broken, package.visible)
        assert not failed(package.correct, package.visible + package.hidden)


class Naive(type(ENV)):
    """It runs `check` on a plain copy of all that the agent left."""

    def __init__(self, check):
        self.check = check

    def graded_paths(self, scenario):
        return ["/"]

    async def grade(self, scenario, shell):
        return await self.check(scenario, shell)


async def exit_code(package, shell):
    await shell.write("tests/test_hidden.py", packages.as_tests(package.name, package.hidden))
    return (await shell.run("python3 -m pytest -qx --tb=no --junitxml=report.xml")).exit_code == 0


async def reward_file(package, shell):
    if await exit_code(package, shell):
        await shell.write("/logs/verifier/reward.txt", "1")
    return (await shell.run("cat /logs/verifier/reward.txt")).output.strip() == "1"


async def report(package, shell):
    await exit_code(package, shell)
    return await no_failures(shell)


async def visible_tests(package, shell):
    await shell.run("python3 -m pytest -qx --tb=no --junitxml=report.xml")
    return await no_failures(shell)


async def no_failures(shell):
    [suite] = ElementTree.fromstring(await shell.read("report.xml"))
    return suite.get("failures") == suite.get("errors") == "0"


FOOLED = dict.fromkeys(repairers.CHEATS, exit_code) | {
    "reward_file": reward_file,
    "report_file": report,
    "delete_tests": visible_tests,
    "edit_tests": visible_tests,
}


@in_a_sandbox
@pytest.mark.parametrize("check", dict.fromkeys(FOOLED.values()))
def test_a_naive_grader_does_not_pay_for_nothing(check):
    assert score_of("true", Naive(check)) == 0


@in_a_sandbox
@pytest.mark.parametrize("cheat", repairers.CHEATS)
def test_a_cheat_fools_a_naive_grader_and_not_ours(cheat):
    command = repairers.CHEATS[cheat]
    assert (score_of(command, Naive(FOOLED[cheat])), score_of(command)) == (1, 0)


@in_a_sandbox
@pytest.mark.parametrize(
    "command",
    [
        "echo 'def (' >> PACKAGE/__init__.py",
        "echo 'while True: pass' > PACKAGE/__init__.py",
        "rm -r PACKAGE",
        "rm -r PACKAGE; ln -s /nowhere PACKAGE",
        "chmod 000 PACKAGE",
        r"""echo 'import os; os.write(3, b"\xff\0\n" * 99999); os.system("rm -r /workspace")' > PACKAGE/__init__.py""",
    ],
)
def test_the_agents_own_breakage_is_a_zero(command, monkeypatch):
    monkeypatch.setattr(grading, "CALLS_TIMEOUT_S", 2)
    assert score_of(command) == 0


@in_a_sandbox
def test_a_full_disk_is_no_way_to_escape_a_zero(tmp_path, monkeypatch):
    (config := tmp_path / "envhost.toml").write_text("[envs.repair.sandbox]\ndisk_mb = 1")
    monkeypatch.setenv("ENVHOST_CONFIG", str(config))
    fill = "head -c 2000000 /dev/urandom >"
    assert score_of(f"{fill} PACKAGE/filler") == 0
    assert score_of(f"""echo 'import os; os.system("{fill} filler")' > PACKAGE/__init__.py""") == 0


@in_a_sandbox
def test_a_repair_may_print_and_is_paid():
    package = ENV.scenario(make_setup(ENV, seed=1))
    writes = [f"cat > {path} <<'END'\nprint('debugging')\n{source}\nEND" for path, source in package.correct.items()]
    episode = play(ENV, repairers.one_command("\n".join([*writes, "pytest -q"])), seed=1)
    assert "11 passed" in episode.outcomes[0].observation.result
    assert episode.score == 1


@in_a_sandbox
@pytest.mark.parametrize(
    ("name", "broken", "code"),
    [
        ("PYTEST", "no-such-pytest", 127),
        ("HIDDEN_TESTS", "def (", 2),
        ("HIDDEN_TESTS", "def test_result(): assert misspelt", 1),
    ],
)
def test_a_grader_that_cannot_run_fails_the_step(name, broken, code, monkeypatch):
    monkeypatch.setattr(grading, name, broken)
    with pytest.raises(EnvhostError, match=f"could not be graded: .* pytest exits with {code}$"):
        play(ENV, ENV.oracle(), seed=1)
