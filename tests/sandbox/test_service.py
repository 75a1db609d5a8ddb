"""The service's life: kills, callers who leave, its cache, and machines that cannot run it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from envhost.shell.messages import Read, Run
from envhost_sandbox.machine import find_problem
from envhost_store.blobs.snapshots import load_snapshot
from harness.sandbox import SandboxService, reply_of
from tests.sandbox.support import blob_sizes, marked_sleep, until

pytestmark = pytest.mark.slow


def test_a_long_command_has_heartbeats_and_stops_when_its_caller_leaves(sandbox):
    sleep, find = marked_sleep()
    before = blob_sizes(sandbox)
    with contextlib.closing(sandbox.send(None, Run(f"date +%N > file; {sleep}", 100))) as connection:
        with connection.getresponse() as response:
            assert (response.status, response.read(1)) == (200, b" ")
        assert find()
    until(lambda: not find() and sandbox.health()["running"] == 0)
    assert blob_sizes(sandbox) == before


def test_a_kill_leaves_no_process_no_mount_and_no_torn_layer(sandbox, tmp_path):
    """The second service shares the first one's cache."""
    many = sandbox.run("mkdir d; touch d/{1..1500}").snapshot
    (layer,) = load_snapshot(sandbox.blobs, many).layers
    sleep, find = marked_sleep()
    with SandboxService(tmp_path, blobs_url=sandbox.folder / "blobs") as first, contextlib.ExitStack() as stack:
        stack.callback(first.send(None, Run(f"setsid {sleep} & {sleep}", 100)).close)
        until(lambda: len(find()) == 2)
        with SandboxService(tmp_path, blobs_url=sandbox.folder / "blobs") as second, ThreadPoolExecutor(4) as pool:
            stack.callback(first.send(many, Run("true", 100)).close)
            until(lambda: list(tmp_path.glob(f"sandbox-cache/layers/*{layer}/files/workspace")))
            first.kill()
            counts = pool.map(lambda _: second.run("ls d | wc -l", many).output, range(4))
            assert list(counts) == ["1500\n"] * 4
        until(lambda: not find())
    assert "/dev/pts/" not in Path("/proc/self/mountinfo").read_text()


def test_the_cache_is_bounded_and_spares_what_is_in_use(other):
    """Its cache may have 4 MB."""

    def cached():
        entries = (other.folder / "sandbox-cache/layers").iterdir()
        return sum((each / "files/workspace/large").exists() for each in entries)

    used = other.run("echo whole > file").snapshot
    sleep, find = marked_sleep()
    connection = other.send(used, Run(f"{sleep}; cat file", 100))
    (process,) = until(find)
    made = [other.run("head -c 1M /dev/urandom > large").snapshot for _ in range(8)]
    until(lambda: other.run("date +%N > small") and cached() < 4)
    os.kill(int(process.name), signal.SIGTERM)
    assert reply_of(connection).result.output.endswith("whole\n")
    assert len(other.apply(made[0], Read("large")).content) == 1 << 20


def test_a_snapshot_that_is_missing_or_is_something_else_is_a_clear_failure(sandbox):
    for digest, message in (("0" * 64, "has no 0000"), (sandbox.blobs.put(b"[]"), "is not a snapshot")):
        failure = sandbox.ask(digest, Run("true", 60)).failure
        assert (failure.code, message in failure.message) == ("environment_failed", True)


def test_a_scratch_service_reads_the_store_writes_nothing_there_and_leaves_nothing(sandbox, tmp_path):
    start, scratch = sandbox.run("echo 1 > file").snapshot, tmp_path / "scratch"
    before = blob_sizes(sandbox)
    client = SandboxService(tmp_path / "data", blobs_url=sandbox.folder / "blobs")
    command = [sys.executable, "-m", "envhost_sandbox", "--listen", client.target, "--scratch", scratch]
    with subprocess.Popen(command, env=os.environ | client.variables, stdin=PIPE, stderr=PIPE) as process:
        client.process = process
        client.wait_until_it_answers()
        done = client.run("echo 2 >> file; mkdir -m 0 closed", start)
        assert client.apply(done.snapshot, Read("file")).content == b"1\n2\n"
        assert (process.communicate()[1], process.returncode) == (b"", 0)
    shutil.rmtree(client.socket.parent)
    assert (list(tmp_path.iterdir()), blob_sizes(sandbox)) == ([], before)


def test_where_user_namespaces_are_forbidden_it_stays_up_and_says_so(tmp_path, capfd):
    """The switch that is turned off is that of a user namespace of the test's own."""
    forbid = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
    with SandboxService(tmp_path, wrapper=forbid) as service:
        failure = service.ask(None, Run(f"touch {tmp_path}/ran", 60)).failure
        assert service.health()["status"] == "unusable"
    assert (failure.code, list(tmp_path.iterdir())) == ("unusable", [])
    assert "sysctl -w user.max_user_namespaces=" in failure.message
    assert "sysctl -w user.max_user_namespaces=" in capfd.readouterr().err


def test_a_network_that_cannot_be_given_is_a_clear_failure(other):
    failure = other.ask(None, Run("true", 60), network=True).failure
    assert (failure.code, "needs slirp4netns" in failure.message) == ("environment_failed", True)
    assert other.run("true").exit_code == 0


def test_the_check_of_the_machine(tmp_path):
    assert find_problem() is None
    assert "install the package bubblewrap" in find_problem(os.environ | {"PATH": str(tmp_path)})
