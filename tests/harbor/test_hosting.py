"""Tasks that are added to, changed in and removed from a running service."""

import json
import shutil

import pytest

from envhost import Client
from envhost.errors import EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.harbor.hosting import Host
from envhost_store.blobs import open_blobs
from tests.harbor.making import OURS, WithoutDocker, write_task
from tests.manual.blocks import shell

pytestmark = pytest.mark.slow

SUBMIT = {"tool": "submit"}


def bash(command):
    return {"tool": "bash", "arguments": {"command": command}}


def add(service, name, source):
    return Host(service.data_dir, None).add(name, source, {}, WithoutDocker())[0]


def test_a_running_service_serves_the_tasks_and_the_commands_check_and_play_each_once(service, tmp_path):
    source = shutil.copytree(OURS, tmp_path / "tasks")
    add(service, "ours", source)
    # Nothing has changed, so this needs no Docker.
    again = service.command("envs", "add", "ours", "--harbor", source, env=service.variables | {"PATH": "/nowhere"})
    assert again.stdout == f"Added ours. Tasks imported: 2 of 2. Images built: 0. It is served at {service.url}.\n"
    assert "running offline" in again.stderr
    listed = json.loads(service.command("envs", "list", "--json").stdout)["envs"]
    assert {"name": "ours", "version": "1", "status": "up"} in listed

    report = json.loads(shell("envhost eval ours --policy oracle --json", tmp_path, service.variables))
    assert [(each["seed"], each["score"]) for each in report["results"]] == [(0, 1), (1, 1)]

    write_task(source / "free", tests__test_sh="echo 1 >/logs/verifier/reward.txt")
    write_task(source / "wrong", tests__test_sh="echo 0.5 >/logs/verifier/reward.txt", solution__solve_sh="true")
    (source / "sum-column/solution/solve.sh").write_text("echo 99 >total.txt")
    add(service, "ours", source)
    checked = service.command("check", "ours", "--only=oracle_solves", "--only=untouched_fails", "--json")
    findings = json.loads(checked.stdout)["findings"]
    failed = {each["check"]: each["message"] for each in findings if each["status"] == "failed"}
    assert failed.keys() == {"oracle_solves", "untouched_fails"}
    for check, first in {"oracle_solves": "sum-column", "untouched_fails": "free"}.items():
        assert failed[check].startswith(first) and failed[check].endswith("This also fails for wrong")


def test_an_episode_outlives_its_task_and_a_crash_and_removal_unpins(service, tmp_path):
    source, blobs = shutil.copytree(OURS, tmp_path / "tasks"), open_blobs(str(service.data_dir / "blobs"))
    write_task(source / "own", "[environment.env]\nOF = 'this test'")
    pinned = blobs.pinned()
    add(service, "changing", source)
    with Client(service.url) as client:
        session = client.create("changing", task="sum-column", graders=["replay"])
        session.step(bash("echo 100 >total.txt"))
        shutil.rmtree(source / "sum-column")
        assert add(service, "changing", source).removed == ["sum-column"]
        with pytest.raises(EnvhostError, match="no task 'sum-column'"):
            client.create("changing", task="sum-column")

        service.kill_everything()
        service.start()
        assert session.step(SUBMIT).score == 1
        assert client.wait_for_grade(session.result.episode_id, "replay", timeout=120).value == 1
        assert blobs.pinned() > pinned
        assert service.command("envs", "remove", "changing").stdout == "Removed changing.\n"
        assert "changing" not in [each.name for each in client.envs()]
    assert blobs.pinned() == pinned and not (service.data_dir / "harbor/changing").exists()
    assert service.processes("harbor/changing") == [] and service.http.get("/health").is_success


def test_a_failed_grading_says_why_and_does_not_quote_the_tests(service, tmp_path):
    add(service, "mute", write_task(tmp_path / "mute", tests__test_sh="echo expected 42"))
    with Client(service.url) as client, client.create("mute") as session:
        with pytest.raises(EnvhostError, match="wrote no reward") as failure:
            session.step(SUBMIT)
        assert "42" not in failure.value.message and session.step(bash("echo on")).step == 1
    assert "expected 42" in service.command("failures", "--traceback").stdout


def test_a_name_that_is_taken_and_a_service_on_another_data_folder_are_refused(service, tmp_path):
    with pytest.raises(CommandError, match="already an environment 'counter'"):
        add(service, "counter", OURS)
    elsewhere = service.variables | {"ENVHOST_DATA_DIR": str(tmp_path / "other")}
    done = service.command("envs", "add", "lost", "--harbor", OURS, env=elsewhere)
    assert done.returncode == 1 and f"cannot reach the blob store of the service at {service.url}" in done.stderr
    assert not (tmp_path / "other").exists()
