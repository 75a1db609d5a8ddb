"""Fresh installations outside the checkout, on a machine with no Redis: the oldest that is allowed, and the newest."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envhost.discovery import installed
from envhost_cli.commands.new import KINDS
from harness.calls import ok
from harness.service import http_client
from harness.tools import ROOT, conda_program, system_program
from tests.support.git import commit_all
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet"]
EXTRAS = ("postgres", "s3")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files that git does not ignore, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit_all(folder)
    return folder


@contextlib.contextmanager
def serving(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            with http_client(process.stdout.readline().split()[-1]) as http:
                yield http
        finally:
            process.terminate()


def lower_bounds():
    """The highest lower bound that any file gives for each package of the default installation and of `EXTRAS`."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["dynamic"]
    groups = [listed["dependencies"], *(listed["optional-dependencies"][extra] for extra in EXTRAS)]
    lines = [line for group in groups for file in group["file"] for line in (ROOT / file).read_text().splitlines()]
    bounds = []
    for requirement in map(Requirement, filter(None, (line.partition("#")[0] for line in lines))):
        versions = [Version(each.version) for each in requirement.specifier if each.operator in (">=", "==")]
        assert versions, f"{requirement} has no lower bound"
        bounds.append((canonicalize_name(requirement.name), versions[0]))
    return dict(sorted(bounds))


def assert_works(venv, folder, **variables):
    """Make and check each scaffold, serve them beside the installed environments, and play them all."""
    (programs := folder / "programs").mkdir()
    for name in ("bwrap", "setpriv", "slirp4netns"):
        (programs / name).symlink_to(system_program(name))
    options = {"cwd": folder, "env": os.environ | {"PATH": str(programs), **variables}}
    options["env"].pop("PYTHONDONTWRITEBYTECODE", None)
    envhost, scaffolds = venv / "bin" / "envhost", [f"my-{kind}" for kind in KINDS]
    assert "tally" in run(envhost, "new", "--help", **options).partition("Arguments")[2]  # An argument's own help.
    for name, kind in zip(scaffolds, KINDS, strict=True):
        run(envhost, "new", name, "--kind", kind, **options)
        assert json.loads(run(envhost, "check", name, "--episodes", "2", "--json", **options))["passed"]

    with serving(envhost, "up", "--port", "0", *(f"--env=./{name}" for name in scaffolds), **options) as http:
        options["env"]["ENVHOST_URL"] = url = str(http.base_url).rstrip("/")
        program = Path(__file__).with_name("installed_program.py")
        run(venv / "bin" / "python", "-P", program, url, *installed(), *scaffolds, **options)
        assert "100.0%" in run(envhost, "eval", "my-game", "--policy", "oracle", "--episodes", "2", **options)
        assert all(ok(http.get(f"/envs/{env}/diagnostics"))["all_valid"] for env in installed())
        assert "/v1/sessions" in ok(http.get("/openapi.json"))["paths"]
        for path in ("/", "/docs", "/metrics", "/v1/overview", "/ui/static/lib/chart.js"):
            assert http.get(path, follow_redirects=True).status_code == 200, path


def test_the_wheel_works_with_the_lowest_version_of_every_requirement(repository, tmp_path):
    """What the requirements need in turn is left unpinned, as it is for a user: docker 7.0 fails with new requests."""
    run(*UV, "build", "--wheel", "--out-dir", tmp_path, repository)
    [wheel] = tmp_path.glob("*.whl")
    run(*UV, "venv", "--python", sys.executable, venv := tmp_path / "venv")
    lowest = [f"{name}=={version}" for name, version in lower_bounds().items()]
    run(*UV, "pip", "install", "--python", venv, f"{wheel}[{','.join(EXTRAS)}]", *lowest)
    with Postgres() as postgres:
        empty_cache = str(tmp_path / "cache")  # So the lowest py-rattler fetches Redis.
        assert_works(venv, tmp_path, ENVHOST_DATABASE_URL=postgres.new_database(), ENVHOST_CACHE_DIR=empty_cache)


def test_an_install_from_git_works_on_the_newest_python(repository, tmp_path):
    run(*UV, "venv", "--python", conda_program("python"), venv := tmp_path / "venv")
    source = f"envhost[{','.join(EXTRAS)}] @ git+file://{repository}"
    run(*UV, "pip", "install", "--python", venv, "--constraint", ROOT / "constraints.txt", source)
    assert_works(venv, tmp_path)


def test_make_up_on_a_fresh_clone(repository, tmp_path):
    run("git", "clone", "-q", repository, tmp_path)
    with serving("make", "-s", "--no-print-directory", "up", "ARGS=--port 0", cwd=tmp_path) as http:
        assert [env["name"] for env in ok(http.get("/v1/envs"))["envs"]] == sorted(installed())
