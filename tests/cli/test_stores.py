"""Stores that cannot work, that are down, or that can lose steps."""

import os
import sqlite3
import subprocess
import threading

import psutil
import pytest
import redis

from envhost_store.health.checks import check_stores
from envhost_store.health.findings import Level
from envhost_store.settings import StoreSettings
from harness.calls import Native, ok
from harness.service import MOODY, Service, eventually, free_port
from harness.tools import conda_program, missing
from tests.archive.playing import archived, ask_for_grade, job_when, play
from tests.journal.servers import Servers
from tests.support.stores import DURABLE, command_line, envhost, log_lines, redis_server

pytestmark = pytest.mark.slow
STARTS = [("envhost_cli", "up", "--only"), ("envhost_gateway",), ("envhost_worker",)]


def start(command, folder, **variables):
    variables = os.environ | {"ENVHOST_DATA_DIR": str(folder / "data"), "ENVHOST_PORT": "0", **variables}
    with (folder / "output").open("w") as output:
        return subprocess.Popen(command_line(*command), env=variables, stdout=output, stderr=output)


def refusal(command, process, folder):
    """What a process printed before it exited with status 1."""
    try:
        assert process.wait(120) == 1
    finally:
        process.kill()
    output = (folder / "output").read_text()
    assert "Traceback" not in output
    assert "envhost is ready" not in output
    if "up" not in command:
        assert log_lines(output)[-1]["level"] == "error"
    return output


def assert_all_refuse(folder, words, **variables):
    for command in STARTS:
        assert words in refusal(command, start(command, folder, **variables), folder)
    checked = envhost("doctor", variables={"ENVHOST_DATA_DIR": str(folder / "data"), **variables})
    assert (checked.returncode, words in checked.stdout) == (1, True)


def assert_plays_archives_and_grades(service):
    episode_id = play(service, {}, {}).episode_id
    archived(service, episode_id)
    assert job_when(service, ask_for_grade(service, episode_id, "replay"))["value"] == 1


def with_sqlite(version):
    """Variables under which Python has that SQLite. The system's comes second, for the newer symbols that it needs."""
    own = [each.path for each in psutil.Process().memory_maps() if "libsqlite3" in each.path]
    if not own:
        missing(f"a Python whose SQLite ({sqlite3.sqlite_version}) is a shared library")
    library = conda_program("../lib/libsqlite3.so.0", f"sqlite={version}")
    return {"LD_PRELOAD": f"{library} {own[0]}"}


def test_an_old_sqlite_is_refused_by_name(tmp_path):
    assert_all_refuse(tmp_path, "SQLite 3.34.0, and the archive needs SQLite 3.35 or later", **with_sqlite("3.34.0"))


def test_the_oldest_sqlite_that_is_accepted_works(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", with_sqlite("3.35.2")["LD_PRELOAD"])
    with Service(tmp_path, [MOODY]) as service:
        assert_plays_archives_and_grades(service)
        checked = service.command("doctor")
        assert (checked.returncode, "SQLite 3.35.2" in checked.stdout) == (0, True)


def test_an_old_redis_is_refused_by_name(tmp_path):
    with redis_server(tmp_path, *DURABLE, program=conda_program("redis-server", "redis-server=6.2.6")) as url:
        assert_all_refuse(tmp_path, "is version 6.2.6, and envhost's scripts need Redis 7.0", ENVHOST_REDIS_URL=url)


@pytest.mark.parametrize("command", STARTS, ids=lambda command: command[0])
def test_an_old_redis_that_was_down_at_the_start_is_refused_when_it_answers(tmp_path, command):
    program, port, own_port = conda_program("redis-server", "redis-server=6.2.6"), free_port(), free_port()
    process = start(command, tmp_path, ENVHOST_REDIS_URL=f"redis://127.0.0.1:{port}", ENVHOST_PORT=str(own_port))

    def is_waiting():
        is_listening = any(each.laddr.port == own_port for each in psutil.Process(process.pid).net_connections())
        return is_listening if "envhost_gateway" in command else "cannot announce" in (tmp_path / "output").read_text()

    try:
        eventually(is_waiting)
        with redis_server(tmp_path, program=program, port=port):
            assert "is version 6.2.6" in refusal(command, process, tmp_path)
    finally:
        process.kill()


@pytest.mark.parametrize(("name", "spec"), [("redis-server", "redis-server=7.0.0"), ("valkey-server", "valkey-server")])
def test_the_oldest_redis_that_is_accepted_and_valkey_work(tmp_path, name, spec):
    with (
        redis_server(tmp_path, *DURABLE, program=conda_program(name, spec)) as url,
        Service(tmp_path, [MOODY], redis_url=url) as service,
    ):
        assert_plays_archives_and_grades(service)
        assert ok(service.http.get("/v1/overview"))["problems"] == []
        assert service.command("doctor").returncode == 0
        assert log_lines(service.log) == []


def test_a_wrong_password_is_refused_and_not_shown(tmp_path):
    with redis_server(tmp_path, "--requirepass", "right") as url:
        assert_all_refuse(tmp_path, "refuses the user name", ENVHOST_REDIS_URL=url.replace("//", "//:hunter2@"))
    assert "hunter2" not in (tmp_path / "output").read_text()


@pytest.mark.parametrize(
    ("flags", "settings", "level", "words"),
    [
        ((), {"redis_url": "127.0.0.1:{port}"}, Level.ERROR, "ENVHOST_REDIS_URL is not the URL of a Redis"),
        ((), {"redis_url": "redis://:hunter2/x@127.0.0.1:{port}"}, Level.ERROR, "is not the URL of a Redis"),
        ((), {"redis_url": "{url}/99"}, Level.ERROR, "has no database of that number"),
        ((), {"journal_url": "redis+cluster://127.0.0.1:{port}"}, Level.ERROR, "is not a Cluster"),
        ((), {"database_url": "mysql://ann:hunter2@127.0.0.1/x"}, Level.ERROR, "ENVHOST_DATABASE_URL must be"),
        (("--requirepass", "hunter2"), {}, Level.ERROR, "refuses the user name or the password"),
        (("--rename-command", "EVAL", ""), {}, Level.ERROR, "does not run envhost's scripts"),
        (("--user", "default", "on", "nopass", "~rq:*", "+@all"), {}, Level.ERROR, "does not run envhost's scripts"),
        (("--appendfsync", "everysec"), {}, Level.WARNING, "Run it with `appendfsync always`."),
        (("--maxmemory-policy", "allkeys-lru"), {}, Level.WARNING, "Run it with `maxmemory-policy noeviction`."),
        (("--appendonly", "no", "--rename-command", "CONFIG", ""), {}, Level.WARNING, "with `appendonly yes`."),
        (("--maxmemory", "1"), {}, Level.WARNING, "is full"),
        (("--replicaof", "127.0.0.1", str(free_port())), {}, Level.WARNING, "is a replica"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_each_fault_of_a_store_is_named(tmp_path, flags, settings, level, words):
    with redis_server(tmp_path, *DURABLE, *flags, port=(port := free_port())) as url:
        settings = {name: value.format(url=url, port=port) for name, value in settings.items()}
        found = await check_stores(StoreSettings(**{"redis_url": url, **settings}))
    [fault] = [each for each in found if each.level is not Level.OK]
    assert (fault.level, words in str(fault), "hunter2" in str(fault)) == (level, True, False), fault


async def test_every_node_of_a_cluster_is_checked_and_the_redis_of_the_queues_need_not_be_durable(tmp_path):
    async def faults(**settings):
        return [each for each in await check_stores(StoreSettings(**settings)) if each.level is not Level.OK]

    with Servers(tmp_path, clustered=True) as cluster, redis_server(tmp_path) as plain:
        assert await faults(redis_url=plain, journal_url=cluster.url) == []
        cluster.nodes[2].ask("CONFIG", "SET", "appendfsync", "no")
        assert "`appendfsync always`" in str(*await faults(redis_url=plain, journal_url=cluster.url))
        for url in (cluster.url, cluster.nodes[0].url):
            assert "is part of a Cluster" in str(*await faults(redis_url=url))
        cluster.nodes[1].kill()
        assert [each.level for each in await faults(redis_url=plain, journal_url=cluster.url)] == [Level.DOWN]


def test_a_redis_that_is_down_is_waited_for_and_one_that_can_lose_steps_is_warned_of_once(tmp_path):
    port, finished = free_port(), threading.Event()
    service = Service(tmp_path, [MOODY], redis_url=f"redis://127.0.0.1:{port}")
    (tmp_path / "service.log").touch()

    def start_redis_late():
        eventually(lambda: "envhost waits for it" in service.log and "cannot announce" in service.log)
        with redis_server(tmp_path, "--maxmemory-policy", "volatile-lru", port=port):
            finished.wait(300)

    (late := threading.Thread(target=start_redis_late)).start()
    try:
        with service:
            ok(Native(service.http).step())
            remedy = "Run it with `appendonly yes`, `appendfsync always`, `maxmemory-policy noeviction`."
            assert remedy in [each["remedy"] for each in ok(service.http.get("/v1/overview"))["problems"]]
            eventually(lambda: remedy in service.log and "envhost is ready" in service.log)
        assert service.log.count(remedy) == 1
    finally:
        finished.set()
        late.join()


def test_a_managed_redis_that_forbids_config_works(tmp_path):
    with redis_server(tmp_path, *DURABLE) as url, redis.Redis.from_url(url) as client:
        client.execute_command("ACL", "SETUSER", "default", "-config")
        with Service(tmp_path, [MOODY], redis_url=url) as service:
            archived(service, play(service, {}).episode_id)
            eventually(lambda: ok(service.http.get("/v1/overview"))["problems"] == [])
            checked = service.command("doctor")
            assert (checked.returncode, "It forbids CONFIG" in checked.stdout) == (0, True)
            assert log_lines(service.log) == []
