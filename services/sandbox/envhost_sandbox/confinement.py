"""Starts a program under bubblewrap, on the files at `workspace.ROOT`, and waits until all its processes are gone."""

import contextlib
import json
import os
import platform
import resource
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from envhost.shell.messages import Limits
from envhost_sandbox import linux, network
from envhost_sandbox.bases import HOSTNAME
from envhost_sandbox.errors import Stopped, Unavailable, Unusable
from envhost_sandbox.memory import MemoryGroup, MemoryGroups
from envhost_sandbox.output import Output
from envhost_sandbox.seccomp import build_filter
from envhost_sandbox.workspace import ROOT
from envhost_sandbox.writer import Owner

OPEN_FILES = 4096

_CAPABILITIES = ("DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE")
"""These capabilities apply only to the sandbox's own files, processes and network."""
_OPTIONS = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"),
    *("--uid", "0", "--gid", "0", "--hostname", HOSTNAME, "--new-session", "--clearenv", "--cap-drop", "ALL"),
    *(word for name in _CAPABILITIES for word in ("--cap-add", f"CAP_{name}")),
    "--as-pid-1",  # Bubblewrap then exits only after all processes have, so no late write can corrupt a layer.
    *("--dev-bind", ROOT, "/", "--proc", "/proc", "--chdir", "/"),  # Only the mounts in ROOT's /dev allow devices.
)
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Job:
    program: Sequence[str]
    options: Sequence[str]
    """Additional options for bubblewrap."""
    timeout_s: float
    limits: Limits
    group: MemoryGroup | None


@dataclass(frozen=True)
class JobResult:
    output: Output
    exit_code: int
    timed_out: bool
    out_of_memory: bool
    duration_s: float


class Confinement:
    def __init__(self, owner: Owner, memory: MemoryGroups | None, reachable: Sequence[IPv4Network]) -> None:
        self._owner = owner
        self._memory = memory
        self._reachable = reachable
        self._filter = build_filter(platform.machine())
        self._bwrap = [_find("bwrap", "bubblewrap")]
        if not os.geteuid():  # The limit on processes does not apply to root, so drop to another user.
            ids = [f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
            self._bwrap = [_find("setpriv", "util-linux"), *ids, *self._bwrap]

    def memory_group(self, stack: ExitStack, limits: Limits) -> MemoryGroup | None:
        return stack.enter_context(self._memory.borrow(limits.memory_mb)) if self._memory else None

    def run(self, job: Job, stop: int) -> JobResult:
        """Run a job to its end. Raise `Stopped` as soon as the descriptor `stop` becomes readable."""
        output = Output(job.limits.output_kb << 10)
        with ExitStack() as stack:
            with ExitStack() as given:
                printed, prints = _pipe(stack, given)
                reported, reports = _pipe(stack, given)
                waits, release = _pipe(given, stack)
                process = self._start(given, job, prints, reports, waits)
            report = stack.enter_context(open(reported, "rb", closefd=False))
            with ExitStack() as running:
                running.callback(process.wait)
                if first_line := report.readline():
                    # The first process is in its user namespace by now, so its limits count only this sandbox.
                    self._restrict(running, json.loads(first_line)["child-pid"], job.limits)
                    with contextlib.suppress(BrokenPipeError):
                        os.write(release, b"\n")
                began = time.monotonic()
                timed_out = not _collect(printed, process.pid, stop, began + job.timeout_s, output)
                duration_s = time.monotonic() - began
            while piece := os.read(printed, _CHUNK):
                output.add(piece)
            started = b"exit-code" in report.read() or "bwrap: execvp" in output.text()
        out_of_memory = bool(job.group and job.group.has_killed())
        if not (started or timed_out or out_of_memory):
            raise Unavailable(f"bubblewrap could not make a sandbox ({output.text().strip()[:500]})")
        code = process.returncode
        return JobResult(output, code if code >= 0 else 128 - code, timed_out, out_of_memory, duration_s)

    def _start(self, given: ExitStack, job: Job, prints: int, reports: int, waits: int) -> subprocess.Popen[bytes]:
        os.fchown(prints, *self._owner)  # So that the command can open /dev/stdout.
        seccomp = _in_memory(given, self._filter)
        descriptors = ["--json-status-fd", str(reports), "--block-fd", str(waits), "--seccomp", str(seccomp)]
        words = _in_memory(given, b"".join(each.encode() + b"\0" for each in (*_OPTIONS, *descriptors, *job.options)))
        join = ["/bin/sh", "-c", 'echo 0 > "$0" && exec "$@"', str(job.group.entrance)] if job.group else []
        return subprocess.Popen(
            [*join, *self._bwrap, "--args", str(words), "--", *job.program],
            stdin=subprocess.DEVNULL,
            stdout=prints,
            stderr=prints,
            pass_fds=[reports, waits, seccomp, words],
            env={},
            cwd="/",
            start_new_session=True,
        )

    def _restrict(self, running: ExitStack, pid: int, limits: Limits) -> None:
        """Set the limits of a sandbox's first process while it is paused. It is killed when `running` closes."""
        try:
            running.callback(_kill, linux.pidfd_open(pid))
            for kind, most in (
                (resource.RLIMIT_NPROC, limits.processes),
                (resource.RLIMIT_NOFILE, OPEN_FILES),
                (resource.RLIMIT_CORE, 0),
            ):
                hard = resource.getrlimit(kind)[1]
                resource.prlimit(pid, kind, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)
        except ProcessLookupError:  # Bubblewrap has failed, and its output has the reason.
            return
        except OSError:
            os.kill(pid, signal.SIGKILL)
            raise
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        if limits.network:
            network.connect(running, pid, self._reachable)


def _collect(printed: int, pid: int, stop: int, deadline: float, output: Output) -> bool:
    """Collect output until the process exits or the deadline passes. Return whether it exited in time."""
    ended, poll = linux.pidfd_open(pid), select.poll()
    try:
        for descriptor in (printed, ended, stop):
            poll.register(descriptor, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(poll.poll(left * 1000))
            if stop in ready:
                raise Stopped
            if ended in ready:
                return True
            if printed in ready:
                if piece := os.read(printed, _CHUNK):
                    output.add(piece)
                else:
                    poll.unregister(printed)
        return False
    finally:
        os.close(ended)


def _kill(first: int) -> None:
    """Kill a sandbox, and wait until all its processes are gone, even if bubblewrap itself was killed earlier."""
    with contextlib.suppress(ProcessLookupError):
        linux.pidfd_send_signal(first, signal.SIGKILL)
    poll = select.poll()
    poll.register(first, select.POLLIN)
    poll.poll()
    with contextlib.suppress(ChildProcessError):
        os.waitid(linux.P_PIDFD, first, os.WEXITED)
    os.close(first)


def _pipe(closes_reader: ExitStack, closes_writer: ExitStack) -> tuple[int, int]:
    reader, writer = os.pipe()
    closes_reader.callback(os.close, reader)
    closes_writer.callback(os.close, writer)
    return reader, writer


def _in_memory(stack: ExitStack, content: bytes) -> int:
    descriptor = linux.memfd_create("bwrap")
    stack.callback(os.close, descriptor)
    os.pwrite(descriptor, content, 0)
    return descriptor


def _find(program: str, package: str) -> str:
    if not (path := shutil.which(program)):
        raise Unusable(f"{program} is missing; install the package {package}")
    return path
