"""Starts the servers that are compared, and reads the CPU time and the memory of all their processes."""

import contextlib
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from envhost.discovery import installed
from envhost_store.journal import layout
from harness.service import COUNTER, Service, eventually, free_port
from harness.tools import ROOT, openenv_bin


@dataclass
class Server:
    url: str
    process: psutil.Process
    start_s: float
    service: Service | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def socket(self, path: str) -> str:
        return f"ws{self.url.removeprefix('http')}{path}"

    def openenv_socket(self, env: str = "counter") -> str:
        return self.socket(f"/envs/{env}/ws" if self.service else "/ws")

    def cpu_s(self) -> float:
        """User and system time, with that of the children that have ended."""
        return sum(self._each(lambda process: sum(process.cpu_times()[:4])))

    def memory(self) -> int:
        """Bytes, with a page that processes share counted once."""
        return sum(self._each(lambda process: process.memory_full_info().pss))

    def settle(self) -> None:
        """Wait until every ended episode is archived."""
        eventually(lambda: not self.backlog(), 600, "an empty outbox")

    def backlog(self) -> int:
        if self.service is None:
            return 0
        with self.service.redis() as redis:
            return sum(redis.zcard(layout.outbox_key(shard)) for shard in layout.SHARDS)

    def _each(self, read):
        for process in (self.process, *self.process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                yield read(process)


@contextlib.contextmanager
def envhost(keys: bool = False) -> Iterator[Server]:
    """`envhost up` with default settings, the installed environments and the counter. Its data is on this disk."""
    (ROOT / ".envhost").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".envhost") as folder:
        began = time.monotonic()
        with Service(folder, (COUNTER, *installed()), **({"access": "keys"} if keys else {})) as service:
            server = Server(service.url, psutil.Process(service.process.pid), time.monotonic() - began, service)
            if keys:
                key = service.command("keys", "create", "benchmark", check=True).stdout.strip()
                server.headers = {"Authorization": f"Bearer {key}"}
            yield server


@contextlib.contextmanager
def openenv(kind: str) -> Iterator[Server]:
    """OpenEnv 0.10.0 with an `ordinary` or an `async` counter."""
    python, port = openenv_bin() / "python", free_port()
    began, url = time.monotonic(), f"http://127.0.0.1:{port}"

    def answers() -> bool:
        with contextlib.suppress(httpx.TransportError):
            return http.get("/health").status_code == 200
        return False

    command = [python, "-P", Path(__file__).with_name("openenv_counter.py"), kind, str(port)]
    with (
        httpx.Client(base_url=url, trust_env=False) as http,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            eventually(answers, 120, "OpenEnv's server")
            yield Server(url, psutil.Process(process.pid), time.monotonic() - began)
        finally:
            process.kill()


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
