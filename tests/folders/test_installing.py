"""Real installations with uv, from wheels and projects that the tests write."""

import os
import subprocess

import pytest

from envhost_launcher.engine import EngineError
from envhost_launcher.folders import installing
from envhost_launcher.folders.project import Project
from tests.folders.serving import write_folder, write_wheel

pytestmark = pytest.mark.slow

BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'


def pyproject(*dependencies, more=""):
    return {"pyproject.toml": f"[project]\nname = 'game'\nversion = '1'\ndependencies = {list(dependencies)}\n{more}"}


@pytest.fixture
def installation(tmp_path):
    for name, version in (("openenv", "1"), ("dice", "1"), ("dice", "2")):
        write_wheel(tmp_path, name, version, {f"{name}.py": f"VERSION = {version}"})
    variables = {"PATH": os.environ["PATH"], "UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "cache")}
    variables |= {"UV_FIND_LINKS": str(tmp_path)}

    def installation(files, code="first"):
        project = Project(write_folder(tmp_path / "code", files), "game")
        return installing.Installation(project, code, tmp_path / "venv", variables)

    return installation


@pytest.mark.parametrize(
    "files",
    [
        pyproject("dice==1", "openenv") | {"server/requirements.txt": "stale==0"},
        pyproject("dice==1", "openenv", more="[tool.uv.sources]\nopenenv = { path = '../../', editable = true }"),
        {"server/requirements.txt": "dice==1"},
        {
            "pyproject.toml": "[tool.ruff]",
            "requirements.txt": "-r more/requirements.txt",
            "more/requirements.txt": "dice<2",
        },
        {"requirements.txt": "# As PowerShell saves it\r\ndice==1\r\n".encode("utf-16")},
    ],
)
def test_the_requirements_are_installed_with_openenv_and_nothing_else(installation, files):
    (first := installation(files)).install()
    assert first.packages.split() == ["dice==1", "openenv==1"]
    assert subprocess.check_output([first.python, "-c", "import dice; print(dice.VERSION)"]) == b"1\n"


@pytest.mark.parametrize("naming", [pyproject, lambda need: {"requirements.txt": need}])
def test_they_are_installed_again_only_when_they_change(installation, naming):
    installation(naming("dice==1")).install()
    assert installation({"server/app.py": "changed"}, "second").is_current
    second = installation(naming("dice==2"))
    assert not second.is_current
    second.install()
    assert "dice==2" in second.packages
    assert not installation(naming("dice==1")).is_current


def test_a_requirement_that_is_a_part_of_the_folder_follows_its_code(installation, tmp_path):
    write_wheel(write_folder(tmp_path / "code", {"requirements.txt": "./own-1-py3-none-any.whl"}), "own", "1", {})
    installation({}).install()
    assert (installation({}).is_current, installation({}, "second").is_current) == (True, False)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (pyproject("dice==3"), "cannot be installed: .*dice==3"),
        ({"requirements.txt": "dice >< 1"}, "cannot be installed: .*requirements.txt"),
        (pyproject("dice", more="requires-python = 'new'"), "'new', is not a range of versions"),
        (pyproject("dice", more="requires-python = '>=9'"), "Python >=9"),
        (
            {
                "requirements.txt": "./lib",
                "lib/pyproject.toml": BACKEND,
                "lib/backend.py": "raise OSError('no compiler')",
            },
            "OSError: no compiler",
        ),
    ],
)
def test_a_failure_names_its_cause_and_is_tried_again_at_the_next_start(installation, files, cause):
    with pytest.raises(EngineError, match=cause):
        installation(files).install()
    assert not installation({}).is_current


def test_the_time_that_an_installation_may_take(installation, monkeypatch):
    monkeypatch.setattr(installing, "LONGEST_S", 1)
    slow = {"requirements.txt": "./lib", "lib/pyproject.toml": BACKEND, "lib/backend.py": "import time; time.sleep(4)"}
    with pytest.raises(EngineError, match="not installed within 1 s"):
        installation(slow).install()
