"""Imports with a real engine, and the manual's examples."""

import json
import shutil

import pytest

from envhost import Client
from envhost_cli.harbor.folder import Folder
from envhost_store.blobs import open_blobs
from envhost_store.blobs.snapshots import load_snapshot
from tests.deploy.compose import Compose, copy_checkout, docker
from tests.harbor.making import OURS, programs_layer, write_task
from tests.manual.blocks import changed, find, python, shell

pytestmark = pytest.mark.docker

PAGE = "docs/guides/hosting/harbor.md"
RETIRED = "registry.invalid/retired:1"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """An image of a few megabytes. Saving and unpacking a real base would take most of these tests' time."""
    (layer := tmp_path_factory.mktemp("small") / "layer.tar").write_bytes(programs_layer())
    docker("import", layer, name := "envhost-test/small")
    yield name
    docker("rmi", "--force", name)


def on(small, script):
    return changed(script, ("--harbor tasks", f"--harbor tasks --base python:3.12-slim={small}"))


def example(language, beginning=""):
    return find(PAGE, language, beginning)[0].text


def test_the_manuals_example(service, small, tmp_path):
    shutil.copytree(OURS, tmp_path / "tasks")
    printed = shell(on(small, example("sh", "envhost envs add ours --harbor tasks\n")), tmp_path, service.variables)
    assert "Tasks imported: 2 of 2. Images built: 2." in printed
    assert "passed  oracle_solves" in printed and "passed  untouched_fails" in printed
    [report] = tmp_path.glob("runs/*/report.json")
    assert [each["score"] for each in json.loads(report.read_text())["results"]] == [1, 1]
    python(changed(example("python"), ("Client()", f"Client({service.url!r})")))


def test_bases_prebuilt_images_and_builds_that_fail(service, small, tmp_path):
    dockerfile = f"\ufeffFROM {RETIRED}\r\nENV OWN='a b=c'\r\nRUN rm /bin/ln && mkdir -p /logs/verifier/old\r\n"
    write_task(tmp_path / "based", '[environment]\nworkdir = "/my $work"', environment__Dockerfile=dockerfile)
    prebuilt = f'[environment]\ndocker_image = "{RETIRED}"\nworkdir = "/app"'
    write_task(tmp_path / "prebuilt", prebuilt, environment__Dockerfile=None, environment__given="given")
    write_task(tmp_path / "failing", environment__Dockerfile=f"FROM {RETIRED}\nRUN echo $((6 * 7)) broke && exit 1\n")
    slow = f"FROM {RETIRED}\nRUN sleep 20\n"
    write_task(tmp_path / "slow", "[environment]\nbuild_timeout_sec = 1", environment__Dockerfile=slow)
    tags = sorted(docker("images", "--filter=dangling=false", "--format={{.Repository}}:{{.Tag}} {{.ID}}").split())

    added = service.command("envs", "add", "many", "--harbor", tmp_path, f"--base={RETIRED}={small}", "--json")
    report = json.loads(added.stdout or pytest.fail(added.stderr))
    assert report["imported"] == ["based", "prebuilt"]
    assert "42 broke" in report["skipped"]["failing"] and "build_timeout_sec of 1" in report["skipped"]["slow"]
    assert (
        sorted(docker("images", "--filter=dangling=false", "--format={{.Repository}}:{{.Tag}} {{.ID}}").split()) == tags
    )
    assert (tmp_path / "based/environment/Dockerfile").read_bytes() == dockerfile.encode()
    blobs = open_blobs(str(service.data_dir / "blobs"))
    assert len({load_snapshot(blobs, each.image).image[0] for each in Folder(service.data_dir, "many").tasks()}) == 1

    looks = {
        "based": (
            'echo "$PWD:$OWN" /bin/l[n] /logs/verifier/*',
            "/my $work:a b=c /bin/l[n] /logs/verifier/*",
        ),
        "prebuilt": ("cat /app/given", "given"),
    }
    with Client(service.url) as client:
        for task, (command, output) in looks.items():
            session = client.create("many", task=task)
            seen = session.step({"tool": "bash", "arguments": {"command": f"{command}; echo >done"}})
            assert (seen.observation["result"], session.step({"tool": "submit"}).score) == (output, 1)


def test_the_manuals_way_into_compose(small, tmp_path):
    checkout = copy_checkout(tmp_path)
    shutil.copytree(OURS / "sum-column", checkout / "tasks" / "sum-column")
    commands = on(small, example("sh", "envhost envs add ours --harbor tasks --data-dir"))
    with Compose() as compose:
        compose.move_to(checkout, DOCKER_BUILDKIT="0")
        # This checkout has only what the environment's image needs. The other images are there already.
        shell(changed(commands, ("docker compose up --build --wait", "")), checkout, compose._variables)
        compose.move_to(checkout)
        compose("build", "ours")
        compose.up()
        with Client(compose.url, deadline=120) as client:
            session = client.create("ours", task="sum-column")
            session.step({"tool": "bash", "arguments": {"command": "echo 100 >total.txt"}})
            assert session.step({"tool": "submit"}).score == 1
        assert compose("run", "--rm", "--no-deps", "cli", "envs", "remove", "ours") == "Removed ours.\n"
        assert compose("run", "--rm", "--no-deps", "--entrypoint=ls", "cli", "/blobs/pins") == ""
