"""Starts the servers that are compared, and reads the CPU time and the memory of all their processes."""

import contextlib
import os
import platform
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import httpx
import psutil

from benchmarks.cpu import tree_cpu_s
from envhost.discovery import installed
from envhost_store.journal import layout
from harness.service import COUNTER, Service, eventually, free_port, http_client
from harness.tools import ROOT, openenv_bin

PARTS = {"Gateway": "gateway", "Environment": "env", "Redis": "redis", "Worker": "worker"}
OTHER = "Other"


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
        """Return the user and system time of all processes, including those that have exited."""
        return sum(tree_cpu_s(self.process).values())

    def cpu_s_by_part(self) -> dict[str, float]:
        """Return the CPU time of each of `PARTS`. envhost's supervisor and all of OpenEnv's server count as `OTHER`."""
        seconds, parts = tree_cpu_s(self.process), {}
        if self.service:
            for name, part in PARTS.items():
                parts[name] = sum(seconds.pop(process.pid, 0.0) for process in self.service.processes(part))
        return parts | {OTHER: sum(seconds.values())}

    def memory(self) -> int:
        """Return the memory of all processes in bytes. A shared page is counted once."""
        total = 0
        for process in (self.process, *self.process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total

    def settle(self) -> None:
        """Wait until every ended episode is archived."""
        eventually(lambda: not self.backlog(), 600, "an empty outbox")

    def backlog(self) -> int:
        if self.service is None:
            return 0
        with self.service.redis() as redis:
            return sum(redis.zcard(layout.outbox_key(shard)) for shard in layout.SHARDS)

    def check_archived(self, episodes: int) -> None:
        """Fail unless envhost has archived exactly this many episodes since it started."""
        if self.service:
            with contextlib.closing(sqlite3.connect(self.service.data_dir / "archive.sqlite", timeout=60)) as archive:
                [(found,)] = archive.execute("SELECT count(*) FROM episodes")
            if found != episodes:
                raise AssertionError(f"{episodes} episodes ended, and {found} are archived")


class _ServiceWithFlags(Service):
    """Passes further flags to `envhost up`."""

    flags: Sequence[str] = ()

    def _spawn(self, module, *arguments, **options):
        return super()._spawn(module, *arguments, *self.flags, **options)


@contextlib.contextmanager
def envhost(*envs: str, keys: bool = False, processes: int | None = None, **settings: object) -> Iterator[Server]:
    """Run `envhost up` with `envs`, or by default the counter and the installed environments. Its data is on disk."""
    (ROOT / ".envhost").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".envhost") as folder:
        began = time.monotonic()
        settings |= {"access": "keys"} if keys else {}
        service = _ServiceWithFlags(folder, envs or (COUNTER, *installed()), **settings)
        service.flags = ("--processes", str(processes)) if processes else ()
        with service:
            server = Server(service.url, psutil.Process(service.process.pid), time.monotonic() - began, service)
            if keys:
                key = service.command("keys", "create", "benchmark", check=True).stdout.strip()
                server.headers = {"Authorization": f"Bearer {key}"}
            yield server


def openenv_counter(kind: str) -> contextlib.AbstractContextManager[Server]:
    """Run OpenEnv's server with an `ordinary` or an `async` counter."""
    return _openenv("benchmarks.openenv_counter", kind)


def openenv_interview(model_url: str) -> contextlib.AbstractContextManager[Server]:
    return _openenv("benchmarks.openenv_interview", model_url)


def openenv_wrapping(target: str) -> contextlib.AbstractContextManager[Server]:
    """Run OpenEnv's server with an envhost environment, which is specified by its name or as `MODULE:CLASS`."""
    return _openenv("benchmarks.openenv_wrapper", target)


@contextlib.contextmanager
def _openenv(module: str, argument: str) -> Iterator[Server]:
    """Run a module in OpenEnv 0.10.0's virtual environment.

    envhost's packages are appended to `sys.path`, so OpenEnv keeps its own dependencies and nothing is installed.
    """
    python, port = openenv_bin() / "python", free_port()
    began, url = time.monotonic(), f"http://127.0.0.1:{port}"
    ours = sysconfig.get_path("purelib")
    program = f"import runpy, site; site.addsitedir({ours!r}); runpy.run_module({module!r}, run_name='__main__')"

    def answers() -> bool:
        if process.poll() is not None:
            log.seek(0)
            raise RuntimeError(f"OpenEnv's server did not start:\n{log.read()}")
        with contextlib.suppress(httpx.TransportError):
            return http.get("/health").status_code == 200
        return False

    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=url, trust_env=False) as http,
        subprocess.Popen([python, "-c", program, argument, str(port)], cwd=ROOT, stderr=log) as process,
    ):
        try:
            eventually(answers, 120, "OpenEnv's server")
            yield Server(url, psutil.Process(process.pid), time.monotonic() - began)
        finally:
            process.kill()


@contextlib.contextmanager
def chat_server(module: str) -> Iterator[str]:
    """Run a chat server of this package, and yield its URL once it answers."""
    url = f"http://127.0.0.1:{(port := free_port())}"

    def answers() -> bool:
        with http_client() as http, contextlib.suppress(httpx.TransportError):
            return http.get(url).status_code == 404
        return False

    with subprocess.Popen([sys.executable, "-m", f"benchmarks.{module}", str(port)], cwd=ROOT) as process:
        try:
            eventually(answers)
            yield url
        finally:
            process.kill()


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
