"""Keeps a set of processes running, and stops all of them at the end. It does not know what the processes do."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from envhost.processes import die_with

_STEADY_S = 10.0
_LONGEST_BACKOFF_S = 5.0
_STOP_TIMEOUT_S = 12.0


@dataclass
class Part:
    """A process to keep running. Lower tiers are stopped first, so that a store stops after its clients."""

    name: str
    command: Sequence[str]
    variables: Mapping[str, str]
    tier: int = 0
    descriptors: Sequence[int] = ()
    flag: Path | None = None
    """If set, the process is started only after this file appears."""
    exit_reason: Callable[[], str] | None = None
    """Returns why the process exited, for a program that does not print that itself."""
    folder: Path | None = None
    is_started_by_supervisor: bool = True
    """If false, other code sets `process`. The supervisor then only detects its exit, and stops it at the end."""
    process: subprocess.Popen[bytes] | None = None
    crashes: int = 0
    early_crashes: int = 0
    started_at: float = 0.0
    restart_at: float = 0.0


class Supervisor:
    def __init__(self, parts: Sequence[Part], say: Callable[[str], None]) -> None:
        self.parts = list(parts)
        self._say = say

    def remove(self, part: Part) -> None:
        """Kill a stateless part at once, and do not restart it."""
        self.parts = [each for each in self.parts if each is not part]
        if part.process:
            kill(part.process)

    def tend(self) -> None:
        """Start each part that is not running. A part that keeps crashing is restarted with exponential backoff."""
        now = time.monotonic()
        for part in self.parts:
            if part.process and (status := part.process.poll()) is not None:
                kill(part.process)
                part.process = None
                part.crashes += 1
                part.early_crashes = part.early_crashes + 1 if now - part.started_at < _STEADY_S else 0
                part.restart_at = now + min(0.02 * 2 ** min(part.early_crashes, 10), _LONGEST_BACKOFF_S)
                cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                why = f" ({part.exit_reason()})" if status > 0 and part.exit_reason else ""
                self._say(f"{part.name} {cause}{why}; starting it again")
            is_due = part.is_started_by_supervisor and part.process is None and now >= part.restart_at
            if is_due and (part.flag is None or part.flag.exists()):
                part.started_at, part.process = now, spawn(part, part.command)

    def stop(self, hurry: Callable[[], bool]) -> None:
        """Send SIGTERM to every part. Kill those that take too long, or all of them once `hurry` returns true."""
        for tier in sorted({part.tier for part in self.parts}):
            running = [part.process for part in self.parts if part.tier == tier and part.process]
            for process in running:
                process.terminate()
            deadline = time.monotonic() + _STOP_TIMEOUT_S
            while any(process.poll() is None for process in running) and time.monotonic() < deadline and not hurry():
                time.sleep(0.02)
            for process in running:
                kill(process)


def spawn(part: Part, command: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start a part's process in its own process group. The kernel kills it if the supervisor dies."""
    return subprocess.Popen(
        command,
        cwd=part.folder,
        env=part.variables,
        stdin=subprocess.DEVNULL,
        pass_fds=part.descriptors,
        process_group=0,
        preexec_fn=partial(_prepare, os.getpid()),
    )


def _prepare(supervisor: int) -> None:
    die_with(supervisor)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # Let it print although it is not in the foreground group.


def kill(process: subprocess.Popen[bytes]) -> None:
    """Kill a process that `spawn` started, and the rest of its process group."""
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
