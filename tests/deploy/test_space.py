"""`envhost deploy hf`: its folder, its container, OpenEnv's loaders, and the upload to a stand-in Hub."""

import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner
from uv import find_uv_bin

from envhost import Client, play
from envhost.discovery import load_environment
from envhost_cli.main import build_app
from harness.calls import ok, refused
from harness.service import eventually, http_client
from harness.tools import openenv_bin, openenv_command, openenv_script, own_venv
from tests.deploy.compose import docker
from tests.deploy.hub import SPACE, TOKEN, Hub
from tests.manual.blocks import find
from tests.support.git import commit_all

IMAGE = "envhost/space-test"
STEP_PAUSE_S = 1 / 25
"""A visitor may take 50 steps a second, and OpenEnv's clients do not retry. So the test plays at half that rate."""
PAGE = "docs/guides/operating/space.md"
ODD_SPACE = "ann/2048.My-envs"
"""OpenEnv derives a module and class names from it, and none of them is an identifier."""


def envhost(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)))


def dry_run(folder, *flags, space=SPACE):
    result = envhost("deploy", "hf", space, "--dry-run", "--folder", folder, *flags)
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
    folder = dry_run(tmp_path / "space", "--env", "cloudarena")
    front_matter = yaml.safe_load((folder / "README.md").read_text().split("---\n")[1])
    assert {"title": "demo", "sdk": "docker", "app_port": 8000}.items() <= front_matter.items()
    assert "ENVHOST_ROOT_ENV=cloudarena" in (folder / "Dockerfile").read_text()
    assert (folder / "app/envhost_aegis/openenv.yaml").is_file()
    pins = (folder / "constraints.txt").read_text().split()
    assert {f"{name}=={version(name)}" for name in ("fastapi", "starlette", "hiredis")} <= set(pins)
    assert not [pin for pin in pins if pin.startswith(("torch", "pytest"))]
    assert not [path for path in folder.rglob("*") if path.is_symlink() or path.suffix == ".pyc"]


def test_without_env_the_root_is_served_too_but_no_session_is_found_by_address(tmp_path):
    default, chosen = files_in(dry_run(tmp_path / "default")), files_in(dry_run(tmp_path / "chosen", "--env", "aegis"))
    before, setting, after = default["Dockerfile"].partition(b" ENVHOST_NAMELESS_SESSIONS=false")
    assert setting and default | {"Dockerfile": before + after} == chosen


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


def build_tools():
    """A virtual environment with setuptools, since the client is built where no package can be fetched."""
    return own_venv("setuptools")


def start_loaders(tmp_path, *spaces):
    """Start loaders.py in a virtual environment that sees OpenEnv, so that what it installs stays out of the cache."""
    venv, uv = tmp_path / "venv", Path(find_uv_bin())
    subprocess.run([uv, "venv", "--quiet", "--python", openenv_bin() / "python", venv], check=True)
    own, *others = (next(each.glob("lib/*/site-packages")) for each in (venv, openenv_bin().parent, build_tools()))
    (own / "others.pth").write_text("".join(f"{each}\n" for each in others))
    (venv / "bin" / "uv").symlink_to(uv)
    variables = {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}:{os.environ['PATH']}"}
    variables |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "UV_NO_BUILD_ISOLATION": "1"}
    _, *arguments = openenv_script(Path(__file__).with_name("loaders.py"), IMAGE, tmp_path / "hub", *spaces)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([venv / "bin" / "python", *arguments], env=os.environ | variables, **pipes)


@pytest.mark.docker
def test_the_space_works_with_openenvs_three_loaders_and_its_validator(tmp_path):
    """`EnvClient.from_env` starts the one container that everything else then calls."""
    for space in (SPACE, ODD_SPACE):
        commit_all(dry_run(tmp_path / "hub" / space, "--env", "aegis", space=space))
    docker("build", "--tag", IMAGE, tmp_path / "hub" / SPACE)
    aegis = load_environment("aegis")
    actions = [action.model_dump(mode="json") for action in play(aegis, aegis.oracle()).actions]
    with start_loaders(tmp_path, SPACE, ODD_SPACE) as loaders:
        url = loaders.stdout.readline().strip()
        assert url, "EnvClient.from_env did not start the image"
        examples = [block.text for block in find(PAGE, "python", "from openenv import")]
        print(json.dumps([actions, STEP_PAUSE_S, examples]), file=loaders.stdin, flush=True)
        played = json.loads(loaders.stdout.readline())
        assert list(played) == ["EnvClient.from_env", "skip_install", SPACE, ODD_SPACE]
        [container] = docker("ps", "--quiet", f"--filter=ancestor={IMAGE}").split()
        assert docker("exec", container, "id", "-u").strip() == "1000"
        with Client(url) as client:
            eventually(lambda: len(client.envs()) == 3)
            for name in ("configdebug", "cloudarena", "aegis"):
                env, session, steps = load_environment(name), client.create(name, seed=0), []
                for action in play(env, env.oracle()).actions:
                    time.sleep(STEP_PAUSE_S)
                    steps.append(session.step(action))
                assert steps[-1].success
        expected = {"rewards": [step.reward for step in steps], "done": True, "step_count": len(steps)}
        assert played == dict.fromkeys(played, expected)
        with http_client(url, headers={"host": "ann-demo.hf.space"}) as http:
            assert ok(http.get("/metadata"))["name"] == "aegis"
            ok(http.post("/reset", json={"seed": 0}))
            http.cookies.clear()
            assert ok(http.post("/step", json={"action": actions[0]}))["reward"] == steps[0].reward
            assert "/v1/sessions" in ok(http.get("/ui/openapi.json"))["paths"]
            refused(http.get("/v1/keys"), 403, "forbidden")
        validate = openenv_command("validate", "--url", url, "--json", "--timeout=60")
        report = subprocess.run(validate, capture_output=True, text=True)
        assert report.returncode == 0 and json.loads(report.stdout)["passed"], report.stdout + report.stderr
    assert loaders.returncode == 0
    assert docker("ps", "--all", "--quiet", f"--filter=ancestor={IMAGE}") == ""
