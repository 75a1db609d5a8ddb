"""Damaged data folders: what `envhost up` and `envhost doctor` say about them, and the repairs."""

import contextlib
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from envhost import EnvhostError
from envhost_cli.local import redis_log
from envhost_cli.local.folder_checks import check_log, check_sqlite
from envhost_cli.local.redis_log import Damage
from envhost_cli.local.redis_server import find_redis
from envhost_store.archive import AsyncArchive, inspection
from envhost_store.health.findings import Level
from envhost_store.journal import layout
from harness.calls import Native, ok, refused
from harness.service import MOODY, Service, eventually
from harness.tools import ROOT, conda_program
from tests.archive.playing import archived, play, read
from tests.support.stores import envhost, log_lines

pytestmark = pytest.mark.slow

RELEASED = ROOT / "tests/stored/format-1/data"


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A folder with archived episodes and a session at step 3, as a crash left it, and after an orderly stop."""
    folder = tmp_path_factory.mktemp("used")
    with Service(folder, [MOODY]) as service:
        ended = [play(service, {"extra": {"noise": os.urandom(20_000).hex()}}).episode_id for _ in range(20)]
        archived(service, *ended)
        live = play(service, {}, {}, {}, goal=9)
        eventually(lambda: "envhost is ready" in service.log)
        service.kill_everything()
        shutil.copytree(service.data_dir, folder / "crashed", ignore=shutil.ignore_patterns("run"))
        service.start()
        eventually(lambda: service.log.count("envhost is ready") == 2)  # Only then does a stop take the inventory.
    with contextlib.closing(sqlite3.connect(service.data_dir / "archive.sqlite")) as archive:
        archive.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return SimpleNamespace(stopped=service.data_dir, crashed=folder / "crashed", ended=ended, live=live)


def copy_of(source, tmp_path):
    return Path(shutil.copytree(source, tmp_path / "data", ignore=shutil.ignore_patterns("run")))


@pytest.fixture
def data(used, tmp_path):
    return copy_of(used.stopped, tmp_path)


@pytest.fixture(autouse=True)
def sandbox_elsewhere(monkeypatch, tmp_path):
    """Then the doctor spends no time on trying a sandbox here."""
    monkeypatch.setenv("ENVHOST_SANDBOXES", f"unix:{tmp_path}/none.sock")


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def doctor(data, status):
    """What it prints. It must leave the folder as it was."""
    before = contents(data)
    checked = envhost("doctor", "--data-dir", data)
    assert (checked.returncode, checked.stderr) == (status, ""), checked.stdout
    assert contents(data) == before
    return checked.stdout


def refused_start(data):
    ended = envhost("up", "--only", "--port", 0, "--data-dir", data)
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False), ended.stderr
    return ended.stderr


def follow_remedy(said):
    repaired = envhost(*shlex.split(re.search("`envhost (doctor --data-dir .*?)`", said)[1]))
    assert repaired.returncode == 0, repaired.stdout + repaired.stderr


def warnings_of_up(service):
    return [line["message"] for line in log_lines(service.log) if line["part"] == "up"]


def log_faults(data):
    return [each for each in check_log(data, find_redis(print)) if each.level is not Level.OK]


def overwrite(file, position, replacement):
    with file.open("r+b") as opened:
        opened.seek(position)
        opened.write(replacement)


@pytest.mark.parametrize("kind", ["released", "crashed", "stopped"])
def test_a_sound_folder_gets_no_complaint_and_no_repair(used, tmp_path, kind):
    data = copy_of(getattr(used, kind, RELEASED), tmp_path)
    assert doctor(data, 0).endswith("Nothing is wrong.\n")
    before = contents(data / "redis"), (data / "archive.sqlite").read_bytes()
    for part in ("log", "archive"):
        assert "needs no repair" in envhost("doctor", "--data-dir", data, "--repair", part).stdout
    assert (contents(data / "redis"), (data / "archive.sqlite").read_bytes()) == before
    with Service(tmp_path, [MOODY]) as service:
        assert warnings_of_up(service) == []


def test_a_write_ahead_log_without_its_index_is_read_and_left_alone(used, tmp_path):
    data = copy_of(used.crashed, tmp_path)
    (data / "archive.sqlite-shm").unlink()
    assert "archive.sqlite, can be read" in doctor(data, 0)


def test_zeros_at_the_end_of_the_log_stop_the_start_until_they_are_cut_off(used, data, tmp_path):
    log = redis_log.files_of(data)[-1]
    log.write_bytes(damaged := log.read_bytes() + bytes(4096))
    said = refused_start(data)
    assert all(words in said for words in ("ends in zeros", "last 4,096 bytes", "no acknowledged step is lost"))
    assert "ends in zeros" in doctor(data, 1)
    assert log.read_bytes() == damaged
    follow_remedy(said)
    assert [copy.read_bytes() for copy in data.glob("damaged-*/*")] == [damaged]
    with Service(tmp_path, [MOODY]) as service:
        assert ok(Native.of(service.http, used.live.id).step())["step"] == 4
        assert warnings_of_up(service) == []


def test_a_truncated_log_is_announced_once_with_what_it_drops(used, data, tmp_path):
    log = redis_log.files_of(data)[-1]
    key = layout.episode_key(used.live.episode_id).encode()
    os.truncate(log, log.read_bytes().rindex(key) + len(key) + 20)
    for _ in range(2):
        with Service(tmp_path, [MOODY]) as service:
            assert ok(Native.of(service.http, used.live.id).latest())["step"] == 2
            eventually(lambda service=service: f"ready at {service.url}" in service.log)
    [warning] = warnings_of_up(service)
    assert all(words in warning for words in ("is truncated", used.live.episode_id, "acknowledged steps may be lost"))


@pytest.mark.parametrize(
    ("harm", "level", "words"),
    [
        (lambda log: os.truncate(log, 0), Level.WARNING, "was cut short"),
        (lambda log: os.truncate(log, log.read_bytes().rindex(b"*1\r\n$5\r\nMULTI")), Level.WARNING, "was cut short"),
        (lambda log: shutil.rmtree(log.parent), Level.WARNING, "is gone"),
        (lambda log: overwrite(log, log.stat().st_size - 900, bytes(900)), Level.ERROR, "steps may be lost"),
        (lambda log: overwrite(log, log.read_bytes().index(b"$5\r\nMULTI"), b"?"), Level.ERROR, "is damaged at byte"),
        (lambda log: log.write_bytes(log.read_bytes().replace(b"$5\r", b"$50000000\r", 1)), Level.ERROR, "is damaged"),
        (lambda log: log.write_bytes(log.read_bytes().replace(b"MULTI", b"8ULTI", 1)), Level.ERROR, "is damaged at"),
        (lambda log: os.truncate(log, log.read_bytes().rindex(b"MULTI")), Level.WARNING, "later bytes are gone too"),
        (lambda log: log.unlink(), Level.ERROR, "a part of Redis's log, is missing"),
        (lambda log: next(log.parent.glob("*.manifest")).unlink(), Level.ERROR, "is missing or damaged"),
        (lambda log: next(log.parent.glob("*.manifest")).write_text(""), Level.ERROR, "is missing or damaged"),
        (lambda log: next(log.parent.glob("*.base.aof")).write_bytes(bytes(9)), Level.ERROR, "an earlier part"),
    ],
)
def test_other_damage_to_the_log_is_named(data, harm, level, words):
    harm(redis_log.files_of(data)[-1])
    [fault] = log_faults(data)
    assert (fault.level, words in str(fault)) == (level, True), fault


@pytest.mark.parametrize("spec", [None, "redis-server=7.0.0", "valkey-server"])
def test_a_cut_at_any_byte_is_an_unfinished_write(tmp_path, spec):
    program = conda_program(spec.partition("=")[0], spec) if spec else find_redis(print)
    single = b"*2\r\n$3\r\nDEL\r\n$12\r\nkey-of-12-by\r\n"
    whole, log = single + b"*1\r\n$5\r\nMULTI\r\n" + single + b"*1\r\n$4\r\nEXEC\r\n", tmp_path / "log.aof"
    for length in set(range(1, len(whole))) - {len(single)}:
        for zeros, damage in ((0, Damage.UNFINISHED), (50, Damage.ZEROS)):
            log.write_bytes(whole[:length] + bytes(zeros))
            tail = redis_log.unreadable_tail(program, log)
            assert (length, tail.damage, tail.start) == (length, damage, len(single) * (length > len(single)))


def test_a_command_that_redis_does_not_know_is_quoted_and_can_be_cut_off(used, data, tmp_path):
    with redis_log.files_of(data)[-1].open("ab") as log:
        log.write(b"*1\r\n$6\r\nFUTURE\r\n")
    said = refused_start(data).splitlines()[-1]
    assert all(words in said for words in ("redis cannot start", "Unknown command 'FUTURE'", "a newer Redis wrote"))
    subprocess.run(shlex.split(re.search("`(truncate .*?)`", said)[1]), check=True)
    with Service(tmp_path, [MOODY]) as service:
        assert ok(Native.of(service.http, used.live.id).step())["step"] == 4


def test_an_archived_episode_that_an_older_log_has_as_live_takes_no_more_steps(used, data, tmp_path):
    older = shutil.copytree(data / "redis", tmp_path / "older")
    with Service(tmp_path, [MOODY]) as service:
        assert ok(Native.of(service.http, used.live.id).step({"add": 6}))["done"]
        archived(service, used.live.episode_id)
    shutil.rmtree(data / "redis")
    older.rename(data / "redis")
    with Service(tmp_path, [MOODY]) as service:
        archived(service, used.live.episode_id)
        assert "archive has this episode" in refused(Native.of(service.http, used.live.id).step(), 409, "episode_lost")
        episode = read(service, used.live.episode_id)
        assert (episode["status"], episode["last_step"]) == ("finished", 4)
        eventually(lambda: "damaged" in service.http.get("/v1/overview").text)


def test_an_emptied_archive_stops_the_start_and_its_write_ahead_log_is_kept(used, tmp_path):
    data = copy_of(used.crashed, tmp_path)
    (data / "archive.sqlite").write_bytes(b"")
    recent = (data / "archive.sqlite-wal").read_bytes()
    said = refused_start(data)
    assert "is empty, though there was one" in said
    doctor(data, 1)
    follow_remedy(said)
    assert [copy.read_bytes() for copy in data.glob("damaged-*/*-wal")] == [recent]
    with Service(tmp_path, [MOODY]) as service:
        archived(service, play(service, {}).episode_id)
        assert warnings_of_up(service) == []


@pytest.mark.parametrize(
    ("kind", "harm", "level"),
    [
        ("stopped", Path.unlink, Level.ERROR),
        ("stopped", lambda file: os.truncate(file, 0), Level.ERROR),
        ("released", Path.unlink, Level.WARNING),
        ("released", lambda file: os.truncate(file, 0), Level.ERROR),
    ],
)
def test_a_lost_archive_is_noticed(used, tmp_path, kind, harm, level):
    data = copy_of(getattr(used, kind, RELEASED), tmp_path)
    harm(data / "archive.sqlite")
    assert check_sqlite(data, data / "archive.sqlite", whole=False).level is level


def test_with_half_an_archive_steps_go_on_health_names_it_and_a_backup_gets_the_waiting_episodes(used, data, tmp_path):
    backup = (archive := data / "archive.sqlite").read_bytes()
    os.truncate(archive, len(backup) // 2)
    service = Service(tmp_path, [MOODY])
    service.wait_until_healthy = lambda: eventually(lambda: "envhost is ready" in service.log)
    with service:
        health = ok(service.http.get("/health"), 503)
        assert (health["down"], "the archive is damaged" in str(health)) == (["archive"], True)
        ok(service.http.get("/readyz"))
        waiting = play(service, {}, {}).episode_id
        assert "envhost doctor" in refused(service.http.get("/v1/episodes"), 503, "unavailable")
        assert "The archive is damaged" in service.http.get("/v1/overview").text
        assert "is damaged" in service.command("doctor").stdout
        assert "stop `envhost up`" in service.command("doctor", "--repair", "archive").stderr
    [warning] = warnings_of_up(service)
    follow_remedy(warning)
    archive.write_bytes(backup)
    with Service(tmp_path, [MOODY]) as service:
        archived(service, waiting)
        assert [read(service, each)["status"] for each in (waiting, *used.ended)] == ["finished"] * 21


def spoil_a_table(archive, table):
    with contextlib.closing(sqlite3.connect(archive)) as database:
        [[page]] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    overwrite(archive, (page - 1) * 4096, bytes(4096))


def test_nothing_is_archived_into_a_damaged_file(data, tmp_path):
    spoil_a_table(data / "archive.sqlite", "runs")
    service = Service(tmp_path, [MOODY])
    service.wait_until_healthy = lambda: eventually(lambda: "envhost is ready" in service.log)
    with service, service.redis() as redis:
        waiting = play(service, {}).episode_id
        eventually(lambda: "cannot archive episodes" in service.log)
        assert redis.exists(layout.episode_key(waiting))


async def test_damage_that_a_large_files_quick_check_misses_is_found_by_the_doctor_or_a_query(data, monkeypatch):
    monkeypatch.setattr(inspection, "READ_WHOLE_BYTES", 0)
    spoil_a_table(file := data / "archive.sqlite", "labels")
    assert [check_sqlite(data, file, whole=whole).level for whole in (False, True)] == [Level.OK, Level.WARNING]
    with contextlib.closing(AsyncArchive(f"sqlite:///{file}")) as archive:
        assert await archive.damage() is None
        with pytest.raises(EnvhostError, match="the archive is damaged"):
            await archive.run(lambda sql: sql.database.rows(text("SELECT * FROM labels")))
        assert "malformed" in await archive.damage()


@pytest.mark.parametrize("harm", ["cut", "zeroed", "overwritten"])
def test_the_quick_check_finds_half_a_file(data, harm):
    half = (archive := data / "archive.sqlite").stat().st_size // 2
    if harm == "cut":
        os.truncate(archive, half)
    else:
        overwrite(archive, half if harm == "zeroed" else 0, bytes(half))
    assert inspection.inspect(archive, whole=False).damage


def test_an_archive_that_is_removed_under_a_running_service_is_noticed_then_and_at_the_next_start(data, tmp_path):
    with Service(tmp_path, [MOODY]) as service:
        eventually(lambda: "envhost is ready" in service.log)
        read(service, ended := play(service, {}).episode_id)
        archived(service, ended)  # The gateway and the worker have now both opened it.
        for file in data.glob("archive.sqlite*"):
            file.unlink()
        eventually(lambda: service.http.get("/health").json().get("down") == ["archive"])
    assert "though there was one" in refused_start(data)


def test_an_archive_of_another_release_is_not_migrated_by_the_doctor_and_a_newer_one_stops_the_start(data):
    def claim(revision):
        with contextlib.closing(sqlite3.connect(data / "archive.sqlite")) as archive, archive:
            archive.execute("UPDATE alembic_version SET version_num = ?", [revision])

    claim("0001")
    assert "The next start migrates it" in doctor(data, 0)
    claim("9999")
    assert "written by a newer envhost" in refused_start(data)
