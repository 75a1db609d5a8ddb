"""The engine for a folder. Each server is a process, forked by the fork server in the folder's virtual environment."""

import asyncio
import contextlib
import itertools
import logging
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from envhost import processes
from envhost.redaction import own_secrets
from envhost_backends.proxy.containers import ContainerStatus
from envhost_backends.proxy.registry import Registration
from envhost_launcher.engine import EngineError, Started
from envhost_launcher.folders.project import Imports

log = logging.getLogger(__name__)

LONGEST_START_S = 300
_SPARE_S = 3.0
_LONGEST_LINE = 1 << 16
_LAST_OUTPUT_CHARS = 1000


class _Report(msgspec.Struct):
    pid: int = 0
    url: str = ""
    problem: str = ""


@dataclass
class _Server:
    following: asyncio.Task[None] = field(init=False)
    """The task that reads the server's reports. It ends when the process exits."""
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    pid: int = 0
    url: str = ""
    problem: str = ""
    heard_at: float = 0.0


class FolderEngine:
    def __init__(self, name: str, python: Path, imports: Imports, variables: Mapping[str, str], deadline_s: float):
        """A server counts as dead if its event loop is blocked for longer than the step deadline, `deadline_s`."""
        self._name, self._python, self._imports, self._variables = name, python, imports, variables
        self._silence_s = deadline_s + _SPARE_S
        self._fork_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._servers: dict[str, _Server] = {}
        self._ids = map(str, itertools.count())
        self._last_lines: deque[str] = deque(maxlen=3)

    async def start(self, registration: Registration) -> Started:
        """Start a server, and return once it is responding."""
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._reach_fork_server(), [b"."], [theirs.fileno()])
        except OSError as error:
            raise EngineError(f"its server cannot be started: {error}") from error
        server = self._servers[server_id := next(self._ids)] = _Server()
        server.following = asyncio.create_task(_follow(server, ours))
        try:
            await asyncio.wait_for(server.settled.wait(), LONGEST_START_S)
        except TimeoutError:
            server.problem = f"its app did not start within {LONGEST_START_S} s"
        if server.url:
            return Started(server_id, ContainerStatus(server.url))
        await self.remove(server_id)
        await asyncio.sleep(0.1)  # Its last lines of output arrive through a separate pipe.
        last_output = " ".join(self._last_lines)[-_LAST_OUTPUT_CHARS:] or "nothing"
        raise EngineError(server.problem or f"its server ended as it started, and last printed: {last_output}")

    async def servers(self) -> dict[str, bool]:
        self._clear_dead_fork_server()
        return {server_id: each.following.done() or self._hangs(each) for server_id, each in self._servers.items()}

    async def failure(self, server_id: str) -> str:
        what = "hangs" if self._hangs(self._servers[server_id]) else "has ended"
        log.warning("a server of %s %s, and is replaced", self._name, what)
        return ""

    async def remove(self, server_id: str) -> None:
        if (server := self._servers.pop(server_id, None)) and server.following.cancel() and server.pid:
            processes.signal_tree(server.pid)

    def _hangs(self, server: _Server) -> bool:
        return bool(server.url) and time.monotonic() > server.heard_at + self._silence_s

    def _clear_dead_fork_server(self) -> None:
        """Clean up if the fork server has died.

        Its servers died with it, and this process has adopted their children.
        """
        if self._fork_server and self._fork_server[0].poll() is not None:
            self._fork_server[1].close()
            self._fork_server = None
            processes.kill_descendants()

    def _reach_fork_server(self) -> socket.socket:
        """Return the fork server's socket, and start the fork server if necessary.

        It runs in its own session, so that it survives a kill of this process's group and can clean up.
        """
        self._clear_dead_fork_server()
        if self._fork_server is None:
            ours, theirs = socket.socketpair()
            script, imports = Path(__file__).with_name("fork_server.py"), msgspec.json.encode(self._imports)
            with theirs:
                process = subprocess.Popen(
                    [self._python, "-u", script, str(theirs.fileno()), processes.__file__, imports],
                    cwd=self._imports.first[0],
                    env=self._variables,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            threading.Thread(target=self._pass_on, args=[process.stdout], daemon=True).start()
            self._fork_server = process, ours
        return self._fork_server[1]

    def _pass_on(self, output: IO[bytes]) -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                if text := own_secrets().hide(line.decode(errors="replace").rstrip()):
                    self._last_lines.append(text)
                    with contextlib.suppress(OSError):  # Keep draining the servers' output even if the log is closed.
                        sys.stderr.write(f"{self._name}: {text}\n")


async def _follow(server: _Server, reports: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=reports)
    with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
        async for line in reader:
            report = msgspec.json.decode(line, type=_Report)
            server.pid, server.url, server.problem = report.pid or server.pid, report.url, report.problem
            server.heard_at = time.monotonic()
            if report.url:
                server.settled.set()
    server.settled.set()
