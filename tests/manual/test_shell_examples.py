"""docs/tutorials/shell.md. The tutorial's environment is built from the page's own blocks, in an empty folder."""

import tomllib

import pytest

from envhost.config import SandboxConfig
from tests.manual.blocks import changed, python, runs, shell
from tests.scaffold.test_new import PlainUp

PAGE = "docs/tutorials/shell.md"


@runs(PAGE, "toml")
def test_the_limits_that_are_shown_are_the_defaults(example):
    assert tomllib.loads(example)["envs"]["tidy"]["sandbox"] == SandboxConfig().model_dump()


@pytest.mark.slow
@pytest.mark.usefixtures("sandbox_for_play")
@runs(PAGE, "sh", "envhost new")
def test_the_scaffold_passes_the_checks_and_its_own_tests(example, tmp_path):
    example = changed(example, ("check topper", "check topper --only manifest"))  # Its own test runs every check.
    printed = shell(f"{example}cd topper; python -m pytest", tmp_path)
    assert "3 passed" in printed.splitlines()[-1]


@pytest.mark.slow
@runs(PAGE, "python", '"""The agent', name="source")
@runs(PAGE, "yaml", name="manifest")
@runs(PAGE, "sh", "envhost check", name="serving")
@runs(PAGE, "python", "from envhost import Client")
def test_the_tutorial(source, manifest, serving, example, tmp_path, monkeypatch):
    (tmp_path / "tidy.py").write_text(source)
    (tmp_path / "openenv.yaml").write_text(manifest)
    assert "passed  untouched_fails" in shell(changed(serving, ("\nenvhost up", " --episodes 1")), tmp_path)
    with PlainUp(tmp_path) as service:
        monkeypatch.setenv("ENVHOST_URL", service.url)
        names = python(example)
    assert (names["fork"].result.score, names["session"].result.score) == (0, 1)
