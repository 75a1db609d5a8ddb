"""A plain install, outside the checkout, on a machine with no Redis."""

import contextlib
import os
import shutil
import subprocess
import sys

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


@contextlib.contextmanager
def serving(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], trust_env=False, timeout=60) as http:
                yield http
        finally:
            process.terminate()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_an_episode(repository, tmp_path, source):
    venv, package = tmp_path / "venv", f"git+file://{repository}"
    if source == "wheel":
        run(*UV, "build", "--wheel", "--out-dir", tmp_path, repository)
        [package] = tmp_path.glob("*.whl")
    run(*UV, "venv", "--python", sys.executable, venv)
    run(*UV, "pip", "install", "--python", venv, "--constraint", ROOT / "constraints.txt", package)
    no_programs = os.environ | {"PATH": str(tmp_path / "nothing")}
    with serving(venv / "bin" / "envhost", "up", "--port", "0", cwd=tmp_path, env=no_programs) as http:
        session = Native(http, "configdebug", options={"file_type": "json"})
        while not (result := ok(session.step({"fixed_config": "{}"})))["done"]:
            pass
        assert ok(http.get(f"/v1/episodes/{result['episode_id']}"))["score"] == result["score"]
        assert all(ok(http.get(f"/envs/{env}/diagnostics"))["all_valid"] for env in installed())
        assert ok(http.get("/v1/jobs"))["jobs"] == []
        assert "<html" in http.get("/").text


def test_make_up_on_a_fresh_clone(repository, tmp_path):
    run("git", "clone", "-q", repository, tmp_path)
    with serving("make", "-s", "--no-print-directory", "up", "ARGS=--port 0", cwd=tmp_path) as http:
        assert [env["name"] for env in ok(http.get("/v1/envs"))["envs"]] == sorted(installed())
