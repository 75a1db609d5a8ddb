"""Keeps a set of processes running, and leaves none behind. It knows nothing of what they do."""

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
_LONGEST_PAUSE_S = 5.0
_GOODBYE_S = 12.0


@dataclass
class Part:
    """A process to keep running. Parts stop in rising order of `tier`, so that a store outlasts its users."""

    name: str
    command: Sequence[str]
    variables: Mapping[str, str]
    tier: int = 0
    descriptors: Sequence[int] = ()
    flag: Path | None = None
    """If it is given, the part starts only once this file exists."""
    last_words: Callable[[], str] | None = None
    """Says why the part exited, if it does not print that itself."""
    folder: Path | None = None
    is_started_by_supervisor: bool = True
    """If not, something else sets `process`, and the supervisor only notices its end and stops it."""
    process: subprocess.Popen[bytes] | None = None
    deaths: int = 0
    early_deaths: int = 0
    started_at: float = 0.0
    restart_at: float = 0.0


class Supervisor:
    def __init__(self, parts: Sequence[Part], say: Callable[[str], None]) -> None:
        self.parts = list(parts)
        self._say = say

    def remove(self, part: Part) -> None:
        """Kill a part that holds nothing, and do not start it again."""
        self.parts = [each for each in self.parts if each is not part]
        if part.process:
            kill(part.process)

    def tend(self) -> None:
        """Start each part that is not running, with a growing pause for one that keeps dying."""
        now = time.monotonic()
        for part in self.parts:
            if part.process and (status := part.process.poll()) is not None:
                kill(part.process)
                part.process = None
                part.deaths += 1
                part.early_deaths = part.early_deaths + 1 if now - part.started_at < _STEADY_S else 0
                part.restart_at = now + min(0.02 * 2 ** min(part.early_deaths, 10), _LONGEST_PAUSE_S)
                cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                why = f" ({part.last_words()})" if status > 0 and part.last_words else ""
                self._say(f"{part.name} {cause}{why}; starting it again")
            is_due = part.is_started_by_supervisor and part.process is None and now >= part.restart_at
            if is_due and (part.flag is None or part.flag.exists()):
                part.started_at, part.process = now, spawn(part, part.command)

    def stop(self, hurry: Callable[[], bool]) -> None:
        """Ask every part to stop. Kill those that take too long, or all at once when `hurry` says so."""
        for tier in sorted({part.tier for part in self.parts}):
            running = [part.process for part in self.parts if part.tier == tier and part.process]
            for process in running:
                process.terminate()
            deadline = time.monotonic() + _GOODBYE_S
            while any(process.poll() is None for process in running) and time.monotonic() < deadline and not hurry():
                time.sleep(0.02)
            for process in running:
                kill(process)


def spawn(part: Part, command: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start a process for a part, in a process group of its own. It ends when this process does."""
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
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # Outside the terminal's foreground group, it may still print.


def kill(process: subprocess.Popen[bytes]) -> None:
    """Kill a process from `spawn`, with its group."""
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
