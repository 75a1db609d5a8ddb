import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from envhost.checker import check_environment
from envhost.checker.suite import CHECKS
from envhost_cli.main import build_app
from harness.service import Service
from harness.tools import ROOT, openenv_command


class PlainUp(Service):
    """`envhost up` in its own folder, with no environment named."""

    def _spawn(self, module, *arguments, variables=None):
        with (self.folder / "service.log").open("a") as log:
            command = [sys.executable, "-m", module, "up", "--port", str(self.port)]
            return subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=log, stderr=log)


def new(name, *flags):
    return CliRunner().invoke(build_app(), ["new", name, *flags]).exception


def run(*line, cwd, env=None):
    done = subprocess.run(line, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path


@pytest.mark.parametrize("name", ["random", "word-game2", "no"])
def test_a_name_that_python_or_yaml_has_a_use_for_works(empty, name):
    assert new(name) is None
    report = check_environment(name, only=["manifest", "oracle_solves"])
    assert (report.env, [finding.status for finding in report.findings]) == (name, ["passed", "passed"])


@pytest.mark.parametrize("name", ["Tally", "2048", "../up", "a b", "a-", "", "x" * 100, "aegis"])
def test_a_bad_name_is_refused_and_nothing_is_written(empty, name):
    assert re.search("cannot be a name|is installed", str(new(name)))
    assert list(empty.iterdir()) == []


@pytest.mark.parametrize("kind", ["common", "quiz", ".."])
def test_an_unknown_kind_is_refused_and_nothing_is_written(empty, kind):
    assert re.search("there is no kind .*; choose one of game", str(new("tally", "--kind", kind)))
    assert list(empty.iterdir()) == []


def test_an_existing_folder_is_left_alone(empty):
    (empty / "tally").mkdir()
    (empty / "tally" / "README.md").write_text("mine")
    assert "already there" in str(new("tally"))
    assert [path.read_text() for path in (empty / "tally").iterdir()] == ["mine"]


def test_the_guide_lists_every_check():
    guide = (ROOT / "docs/guides/writing/checking.md").read_text()
    assert [name for name in CHECKS if f"| `{name}` |" not in guide] == []


@pytest.mark.slow
def test_the_scaffold_passes_its_own_test_and_openenvs(empty):
    new("tally")
    assert "3 passed" in run(sys.executable, "-m", "pytest", cwd=empty / "tally")
    assert "Verdict: PASS" in run(*openenv_command("validate", "tally", "--level", "static"), cwd=empty)
