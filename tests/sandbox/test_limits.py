"""Each limit at a small value. Every loop is bounded, so a test is harmless even if its limit fails."""

import contextlib

import pytest

from envhost.shell.messages import MAX_PATHS, Run, Take, Write
from harness.sandbox import reply_of
from harness.tools import missing
from tests.sandbox.support import marked_sleep, until

pytestmark = pytest.mark.slow

FORK = """python3 -c '
import os, time
for count in range(30):
    try:
        os.fork() or time.sleep(100) or os._exit(0)
    except BlockingIOError:
        break
print(count)
'"""


def test_processes_are_counted_for_each_sandbox(either):
    sleep, find = marked_sleep()
    with contextlib.closing(either.send(None, Run(f"for i in {{1..7}}; do {sleep} & done; wait", 60), processes=8)):
        until(lambda: len(find()) == 7)
        assert either.run(f"ulimit -u 100 2>&-; {FORK}", processes=8).output == "6\n"


def test_open_files_and_terminals(sandbox):
    done = sandbox.run("for n in {1..70}; do exec {fd}<>/dev/ptmx; done 2>&-; ls /dev/pts | grep -c [0-9]")
    assert done.output == "64\n"
    assert sandbox.run("ulimit -n 5000 2>&-; ulimit -n").output == "4096\n"


def test_the_disk_limit_is_for_the_whole_workspace_and_deleting_makes_room(either):
    first = either.run("mkdir d; head -c 1500K /dev/zero > d/first", disk_mb=2)
    full = either.run("head -c 1M /dev/zero > /tmp/second", first.snapshot, disk_mb=2)
    assert (first.exit_code, "No space left" in full.output) == (0, True)
    assert either.run("head -c 3M /dev/zero > neighbour").exit_code == 0
    assert either.run("cat d/first /tmp/second | wc -c", full.snapshot, disk_mb=2).output == f"{2 << 20}\n"
    more = either.run("echo 1 > more", full.snapshot, disk_mb=2)
    assert (more.snapshot, more.exit_code, "may hold 2 MB" in more.output) == (full.snapshot, 1, True)
    assert either.apply(full.snapshot, Write({"more": b"1"}), disk_mb=2).error == "ENOSPC"
    assert either.apply(None, Take(full.snapshot, ["d"]), disk_mb=1).error == "ENOSPC"
    freed = either.run("rm -r d", full.snapshot, disk_mb=2)
    assert either.run("head -c 1400K /dev/zero > third", freed.snapshot, disk_mb=2).exit_code == 0


def test_the_count_of_files(sandbox):
    full = sandbox.run("touch {1..255}", disk_mb=1)
    assert "may hold 256 files" in sandbox.run("touch more", full.snapshot, disk_mb=1).output
    assert "No space left" in sandbox.run("touch x{1..2000} 2>&1 | head -1", disk_mb=1).output
    assert sandbox.run("rm *; touch more", full.snapshot, disk_mb=1).exit_code == 0


def test_nothing_in_dev_has_unbounded_room(sandbox):
    done = sandbox.run("for to in /dev/shm/x /dev/.shell/x /dev/x; do head -c 3M /dev/zero > $to; done", disk_mb=2)
    assert (done.output.count("No space left"), done.output.count("Read-only")) == (2, 1)


def test_long_output_keeps_its_start_and_its_end(sandbox):
    whole = sandbox.run("printf %01024d 0", output_kb=1)
    assert (len(whole.output), whole.truncated) == (1024, False)
    done = sandbox.run("echo start; printf '€%.0s' {1..100000}; echo end", output_kb=1)
    assert done.truncated
    assert done.output == f"start\n{'€' * 168}\n[298,986 bytes of output are left out here.]\n{'€' * 169}end\n"
    endless = sandbox.run("yes", timeout_s=0.5, output_kb=1)
    assert endless.timed_out and len(endless.output) < 1100


def test_memory(sandbox):
    if not sandbox.health()["bounds_memory"]:
        missing("a cgroup for memory")
    command = "echo kept > file; python3 -c 'b = b\"x\" * (100 << 20)'"
    neighbour = sandbox.send(None, Run(command, 60))
    done = sandbox.run(command, memory_mb=32)
    assert (done.out_of_memory, done.exit_code) == (True, 137)
    assert reply_of(neighbour).result.exit_code == 0
    after = sandbox.run("cat file", done.snapshot, memory_mb=32)
    assert (after.output, after.out_of_memory) == ("kept\n", False)
    assert sandbox.run("head -c 100M /dev/zero > file", memory_mb=16).out_of_memory


def test_the_count_of_paths_and_the_size_of_a_request(sandbox):
    assert sandbox.apply(None, Take(None, ["missing"] * MAX_PATHS)).error == ""
    assert "10000" in sandbox.ask(None, Take(None, ["missing"] * (MAX_PATHS + 1))).failure.message
    assert "16 MiB" in sandbox.ask(None, Write({"large": bytes(12 << 20)})).failure.message


def test_one_owner_fills_neither_the_service_nor_its_queue(other):
    """It runs three operations at once, and three more may wait."""
    sleep, find = marked_sleep()
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.callback(other.send(None, Run(sleep, 60), owner="greedy").close)
        until(lambda: len(find()) == 2 and other.health()["waiting"] == 2)
        assert other.ask(None, Run("true", 60), owner="greedy").failure.code == "unavailable"
        assert other.run("echo quick", owner="modest").output == "quick\n"
    until(lambda: not find() and other.health()["running"] == 0)
