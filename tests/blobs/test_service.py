"""Shell episodes on a real service: on S3 storage, through a collection, and through a backup."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost_store.blobs import layout, open_blobs
from harness.calls import Native, ok
from harness.service import Service, eventually
from tests.stored.ledger import LEDGER, SUBMIT, bash

pytestmark = pytest.mark.slow


def output(session, command):
    return ok(session.step(bash(command)))["observation"]["result"]


@contextlib.contextmanager
def running(module, *arguments, variables):
    with subprocess.Popen([sys.executable, "-m", module, *arguments], env=variables) as process:
        try:
            yield
        finally:
            process.terminate()


def test_an_episode_on_s3_survives_a_collection_and_goes_on_through_a_new_sandbox_service(s3, tmp_path):
    blobs = open_blobs(place := s3.new_url())
    with Service(tmp_path, [LEDGER], blobs_url=place, outage_patience_s=60) as service:
        live, ended = (Native(service.http, "ledger") for _ in range(2))
        output(live, "echo 1 > ledger; rm -r rule old")
        output(ended, "echo ended > ledger")
        assert ok(ended.step(SUBMIT))["score"] == 0
        with service.redis() as redis:
            eventually(lambda: not redis.keys("*:outbox"))
        needed = {entry.name for entry in blobs.objects.entries(layout.DATA)}
        blobs.put(b"what a failed step left")
        with running("envhost_worker", variables=service.variables | {"ENVHOST_BLOB_GRACE_HOURS": "0.0002"}):
            eventually(lambda: any(blobs.objects.entries(layout.ASIDE)), what="a blob that is set aside")
            eventually(lambda: not any(blobs.objects.entries(layout.ASIDE)), what="its removal")
        assert {entry.name for entry in blobs.objects.entries(layout.DATA)} == needed

        target = f"unix:{tmp_path}/second.sock"
        empty = service.variables | {"ENVHOST_DATA_DIR": str(tmp_path / "second")}
        with running("envhost_sandbox", "--listen", target, variables=empty):
            url, _ = service.second_gateway(sandboxes=target)
            assert output(live.through(url), "echo 2 >> ledger; ls") == "ledger"
            assert ok(live.through(url).step(SUBMIT))["score"] == 1
            assert output(ended.forks(step=1)[0].through(url), "cat ledger old/entry") == "ended\n0"
    assert not (service.data_dir / "blobs").exists()


def back_up(service, data_dir):
    """In the order that the manual gives. The stores are copied as they would be while they are in use."""
    (log := data_dir / "redis" / "appendonlydir").mkdir(parents=True)
    with service.without_worker(), service.redis() as redis:
        redis.save()
        yield shutil.copy(service.data_dir / "redis" / "dump.rdb", log / "restored.rdb")
        (log / "appendonly.aof.manifest").write_text("file restored.rdb seq 1 type b\n")
        with contextlib.closing(sqlite3.connect(service.data_dir / "archive.sqlite")) as archive:
            yield archive.execute("VACUUM INTO ?", [str(data_dir / "archive.sqlite")])
        shutil.copytree(service.data_dir / "blobs", data_dir / "blobs", ignore=shutil.ignore_patterns("tmp"))


def test_a_backup_that_is_made_during_play_has_the_files_of_every_step(tmp_path):
    stop, steps = threading.Event(), []

    def play(service):
        while not stop.is_set():
            session = Native(service.http, "ledger")
            for number in (1, 2):
                steps.append(output(session, f"echo {session.first['episode_id']} {number} >> ledger"))
            ok(session.step(SUBMIT))

    def let_play_go_on():
        enough = len(steps) + 3
        eventually(lambda: len(steps) >= enough or playing.done())

    with Service(tmp_path / "first", [LEDGER], outage_patience_s=60) as service, ThreadPoolExecutor(1) as thread:
        playing = thread.submit(play, service)
        try:
            let_play_go_on()
            live = Native(service.http, "ledger")
            output(live, f"echo {live.first['episode_id']} 1 >> ledger")
            for _ in back_up(service, tmp_path / "restored" / "data"):
                let_play_go_on()
        finally:
            stop.set()
        playing.result()

    with Service(tmp_path / "restored", [LEDGER], outage_patience_s=60) as restored:
        episodes = ok(restored.http.get("/v1/episodes"))["episodes"]
        assert {each["status"] for each in episodes} == {"live", "finished"}
        for episode in episodes:
            path = f"/v1/episodes/{episode['episode_id']}/fork"
            for step in range(min(episode["last_step"], 2) + 1):
                [fork] = ok(restored.http.post(path, json={"step": step}), 201)["sessions"]
                lines = output(Native.of(restored.http, fork["session_id"]), "touch ledger; cat old/entry ledger")
                assert lines.splitlines() == ["0", *(f"{episode['episode_id']} {n + 1}" for n in range(step))]
