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
from envhost_sandbox.layers import Owner
from envhost_sandbox.memory import MemoryGroups
from envhost_sandbox.output import Output
from envhost_sandbox.seccomp import build_filter
from envhost_sandbox.workspace import ROOT

_CAPABILITIES = ("DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE")
"""They hold only for the sandbox's own files, processes and network."""
_OPTIONS = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"),
    *("--uid", "0", "--gid", "0", "--hostname", HOSTNAME, "--new-session", "--clearenv", "--cap-drop", "ALL"),
    *(word for name in _CAPABILITIES for word in ("--cap-add", f"CAP_{name}")),
    "--as-pid-1",  # Then bubblewrap ends only after every process has, so no late write can tear a layer.
    *("--bind", ROOT, "/", "--proc", "/proc", "--dev", "/dev"),
)
_OPEN_FILES = 4096
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Ending:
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
        self._start = [_find("bwrap", "bubblewrap")]
        if not os.geteuid():  # The limit on processes does not bind root.
            ids = [f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
            self._start = [_find("setpriv", "util-linux"), *ids, *self._start]

    def run(
        self,
        options: Sequence[str],
        program: Sequence[str],
        limits: Limits,
        timeout_s: float,
        output: Output,
        stop: int,
    ) -> Ending:
        """`options` are further ones for bubblewrap. Raises `Stopped` once the descriptor `stop` can be read."""
        with ExitStack() as stack:
            start, group = self._start, None
            if self._memory:
                group = stack.enter_context(self._memory.borrow(limits.memory_mb))
                start = ["/bin/sh", "-c", 'echo 0 > "$0" && exec "$@"', str(group.entrance), *start]
            kills = group.kills() if group else 0
            with ExitStack() as given:
                printed, prints = _pipe(stack, given)
                status, reports = _pipe(stack, given)
                waits, release = _pipe(given, stack)
                os.fchown(prints, *self._owner)  # So that the command can open /dev/stdout.
                seccomp = _in_memory(given, self._filter)
                descriptors = ["--json-status-fd", str(reports), "--block-fd", str(waits), "--seccomp", str(seccomp)]
                words = _in_memory(
                    given, b"".join(each.encode() + b"\0" for each in (*_OPTIONS, *descriptors, *options))
                )
                process = subprocess.Popen(
                    [*start, "--args", str(words), "--", *program],
                    stdin=subprocess.DEVNULL,
                    stdout=prints,
                    stderr=prints,
                    pass_fds=[reports, waits, seccomp, words],
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            report = stack.enter_context(open(status, "rb", closefd=False))
            with ExitStack() as running:
                running.callback(process.wait)
                if first_line := report.readline():
                    self._restrict(running, json.loads(first_line)["child-pid"], limits)
                    with contextlib.suppress(BrokenPipeError):
                        os.write(release, b"\n")
                began = time.monotonic()
                timed_out = not _collect(printed, process.pid, stop, began + timeout_s, output)
                duration_s = time.monotonic() - began
            os.set_blocking(printed, False)
            with contextlib.suppress(BlockingIOError):
                while piece := os.read(printed, _CHUNK):
                    output.add(piece)
            out_of_memory = bool(group and group.kills() > kills)
            started = b"exit-code" in report.read()
        if not (started or timed_out or out_of_memory or "bwrap: execvp" in output.text()):
            raise Unavailable(f"bubblewrap could not make a sandbox ({output.text().strip()[:500]})")
        code = process.returncode
        return Ending(code if code >= 0 else 128 - code, timed_out, out_of_memory, duration_s)

    def _restrict(self, stack: ExitStack, pid: int, limits: Limits) -> None:
        """Set the limits of a sandbox's first process while it waits, and have it killed when `stack` closes.

        By now it has its user namespace, so the limit on processes counts those of this sandbox alone.
        """
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # Then bubblewrap has failed, and says why.
            first = linux.pidfd_open(pid)
            stack.callback(_kill, first)
            for kind, most in (
                (resource.RLIMIT_NPROC, limits.processes),
                (resource.RLIMIT_NOFILE, _OPEN_FILES),
                (resource.RLIMIT_CORE, 0),
            ):
                hard = resource.getrlimit(kind)[1]
                resource.prlimit(pid, kind, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
            if limits.network:
                network.connect(stack, pid, self._reachable)


def _collect(printed: int, pid: int, stop: int, deadline: float, output: Output) -> bool:
    """Whether the process ended in time."""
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
                output.add(os.read(printed, _CHUNK))
        return False
    finally:
        os.close(ended)


def _kill(first: int) -> None:
    """It returns when all of the sandbox's processes are gone, even if bubblewrap itself was killed before."""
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
    if not (path := shutil.which(program) or shutil.which(program, path=os.defpath)):
        raise Unusable(f"{program} is missing; install the package {package}")
    return path
