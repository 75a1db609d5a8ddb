"""A plain install, outside the checkout, on a machine with no Redis."""

import contextlib
import os
import shutil
import subprocess
import sys
import zipfile

import httpx
import pytest

from envhost.discovery import installed
from harness.calls import Native, ok
from harness.tools import ROOT

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files that git tracks, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        run(*git, *arguments)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    run(*UV, "build", "--wheel", "--out-dir", folder := tmp_path_factory.mktemp("wheel"), repository)
    [built] = folder.glob("*.whl")
    return built


@contextlib.contextmanager
def serving(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], trust_env=False, timeout=60) as http:
                yield http
        finally:
            process.terminate()


def test_the_wheel_serves_an_episode(wheel, tmp_path):
    run(*UV, "venv", "--python", sys.executable, venv := tmp_path / "venv")
    run(*UV, "pip", "install", "--python", venv, "--constraint", ROOT / "constraints.txt", wheel)
    no_programs = os.environ | {"PATH": str(tmp_path / "nothing")}
    with serving(venv / "bin" / "envhost", "up", "--port", "0", cwd=tmp_path, env=no_programs) as http:
        session = Native(http, "configdebug", options={"file_type": "json"})
        while not (result := ok(session.step({"fixed_config": "{}"})))["done"]:
            pass
        assert ok(http.get(f"/v1/episodes/{result['episode_id']}"))["score"] == result["score"]
        assert all(ok(http.get(f"/envs/{env}/diagnostics"))["all_valid"] for env in installed())
        assert ok(http.get("/v1/jobs"))["jobs"] == []
        assert "<html" in http.get("/").text


def test_an_install_from_git_has_the_wheels_files_and_requirements(repository, wheel, tmp_path):
    run(
        *UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, f"git+file://{repository}"
    )
    with zipfile.ZipFile(wheel) as packed:
        names = [name for name in packed.namelist() if not name.endswith(".dist-info/RECORD")]
        assert [name for name in names if (tmp_path / name).read_bytes() != packed.read(name)] == []
    assert (tmp_path / "bin" / "envhost").is_file()


def test_make_up_on_a_fresh_clone(repository, tmp_path):
    run("git", "clone", "-q", repository, tmp_path)
    with serving("make", "-s", "--no-print-directory", "up", "ARGS=--port 0", cwd=tmp_path) as http:
        assert [env["name"] for env in ok(http.get("/v1/envs"))["envs"]] == sorted(installed())
