"""The shell tutorial, built from its own blocks in an empty folder, and the shell reference."""

import tomllib

import pytest

from envhost.config import SandboxConfig
from tests.manual.blocks import changed, python, runs, shell
from tests.manual.tutorials import excerpts, is_shown
from tests.scaffold.test_new import PlainUp

PAGE, REFERENCE = "docs/tutorials/shell.md", "docs/reference/shell.md"
SOURCE = "\n".join(excerpts(PAGE, '"""The agent', "    def "))


@runs(REFERENCE, "toml")
def test_the_limits_that_are_shown_are_the_defaults(example):
    assert tomllib.loads(example)["envs"]["tidy"]["sandbox"] == SandboxConfig().model_dump()


@pytest.mark.slow
@pytest.mark.usefixtures("sandbox_for_play")
@runs(REFERENCE, "sh")
def test_the_scaffold_passes_the_checks_and_its_own_tests(example, tmp_path):
    example = changed(example, ("check topper", "check topper --only manifest"))  # Its own test runs every check.
    printed = shell(f"{example}cd topper; python -m pytest", tmp_path)
    assert "3 passed" in printed.splitlines()[-1]


@pytest.mark.slow
@runs(PAGE, "yaml", name="manifest")
@runs(PAGE, "sh", name="serving")
@runs(PAGE, "python", "from envhost import Client")
def test_the_tutorial(manifest, serving, example, tmp_path, monkeypatch, capsys):
    (tmp_path / "tidy.py").write_text(SOURCE)
    (tmp_path / "openenv.yaml").write_text(manifest)
    assert "passed  untouched_fails" in shell(changed(serving, ("\nenvhost up", " --episodes 1")), tmp_path)
    with PlainUp(tmp_path) as service:
        monkeypatch.setenv("ENVHOST_URL", service.url)
        python(example)
    assert is_shown(PAGE, capsys.readouterr().out)
