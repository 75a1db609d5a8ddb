"""`envhost deploy hf`: its folder, the container that the folder builds, and the upload to a stand-in Hub."""

import contextlib
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import yaml
from typer.testing import CliRunner

from envhost import Client, play
from envhost.discovery import load_environment
from envhost_cli.main import build_app
from harness.calls import ok, refused
from harness.service import eventually, free_port
from harness.tools import openenv_command
from tests.deploy.compose import docker
from tests.deploy.hub import SPACE, TOKEN, Hub


def envhost(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)))


def dry_run(folder, *flags):
    result = envhost("deploy", "hf", SPACE, "--dry-run", "--folder", folder, *flags)
    assert result.exit_code == 0, result.exception
    return Path(result.stdout.strip())


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def tally(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert envhost("new", "spacetally").exit_code == 0
    yield tmp_path / "spacetally"
    sys.modules.pop("spacetally_env", None)


def test_the_folder_has_the_front_matter_the_code_and_the_installed_versions(tmp_path):
    folder = dry_run(tmp_path / "space", "--env", "aegis")
    front_matter = yaml.safe_load((folder / "README.md").read_text().split("---\n")[1])
    assert {"title": "demo", "sdk": "docker", "app_port": 7860}.items() <= front_matter.items()
    assert "ENVHOST_ROOT_ENV=aegis" in (folder / "Dockerfile").read_text()
    assert (folder / "app/envhost_aegis/openenv.yaml").is_file()
    pins = (folder / "constraints.txt").read_text().split()
    assert {f"{name}=={version(name)}" for name in ("fastapi", "starlette", "hiredis")} <= set(pins)
    assert not [pin for pin in pins if pin.startswith(("torch", "pytest"))]
    assert not [path for path in folder.rglob("*") if path.is_symlink() or path.suffix == ".pyc"]


def test_a_folder_goes_in_without_its_secrets(tally, tmp_path):
    for secret in (tmp_path / "outside", tally / ".env", tally / "venv/pyvenv.cfg"):
        secret.parent.mkdir(exist_ok=True)
        secret.write_text("sesame")
    (tally / "link").symlink_to(tmp_path / "outside")
    written = files_in(dry_run(tally / "space", "--env", "spacetally"))
    assert written["requirements-environment.txt"] == (tally / "requirements.txt").read_bytes()
    assert "app/environment/spacetally_env.py" in written
    assert not [name for name, text in written.items() if text == b"sesame" or "environment/space/" in name]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["demo"], "OWNER/NAME"),
        (["ann/../demo"], "OWNER/NAME"),
        (["ann/de\nmo"], "OWNER/NAME"),
        ([SPACE, "--env", "nowhere"], "installed: aegis"),
        ([SPACE, "--env", "."], "openenv.yaml"),
        ([SPACE, "--folder", "."], "not empty"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text("kept")
    assert cause in str(envhost("deploy", "hf", *arguments, "--dry-run").exception)
    assert files_in(tmp_path) == {"mine": b"kept"}


@pytest.mark.slow
def test_publishing_creates_a_private_space_and_updates_it(tmp_path):
    def deploy(*flags, token=TOKEN):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(tmp_path / "home")}
        variables |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-m", "envhost_cli", "deploy", "hf", SPACE, *flags]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout.strip()

    with Hub() as hub:
        assert "hf auth login" in deploy(token="")
        assert "Invalid credentials" in deploy(token="hf_wrong")
        assert deploy("--folder", tmp_path / "space") == f"{hub.url}/spaces/{SPACE}"
        assert (hub.private, hub.sdk, hub.files) == (True, "docker", files_in(tmp_path / "space"))
        hub.files |= {"app/envhost/removed.py": b"", "notes.txt": b"mine"}
        deploy("--public")
        assert (hub.private, "app/envhost/removed.py" in hub.files, "notes.txt" in hub.files) == (False, False, True)
        assert "pass --public" in deploy()
        hub.shutdown()


def wait_until_healthy(http):
    def healthy():
        with contextlib.suppress(httpx.TransportError):
            return http.get("/v1/envs").status_code == http.get("/health").status_code == 200

    eventually(healthy, 180, "a healthy Space")


@pytest.mark.docker
def test_the_space_builds_runs_as_user_1000_and_passes_openenv_validate(tmp_path):
    image, port = "envhost/space-test", free_port()
    docker("build", "--tag", image, dry_run(tmp_path / "space", "--env", "aegis"))
    container, url = (
        docker("run", "--detach", f"--publish=127.0.0.1:{port}:7860", image).strip(),
        f"http://127.0.0.1:{port}",
    )
    try:
        with httpx.Client(base_url=url, headers={"host": "ann-demo.hf.space"}, trust_env=False, timeout=60) as http:
            wait_until_healthy(http)
            assert ok(http.get("/metadata"))["name"] == "aegis"
            refused(http.get("/v1/keys"), 403, "forbidden")
        assert docker("exec", container, "id", "-u").strip() == "1000"
        validate = openenv_command("validate", "--url", url, "--json", "--timeout=60")
        report = subprocess.run(validate, capture_output=True, text=True)
        assert report.returncode == 0 and json.loads(report.stdout)["passed"], report.stdout + report.stderr
        with Client(url) as client:
            for name in ("configdebug", "aegis", "cloudarena"):
                env, session = load_environment(name), client.create(name, seed=0)
                assert [session.step(action) for action in play(env, env.oracle()).actions][-1].success
    finally:
        print(docker("logs", container))
        docker("rm", "--force", container)
