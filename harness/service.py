"""A real `envhost up`, for tests to call and to kill."""

import contextlib
import itertools
import os
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
import redis

from envhost.discovery import installed
from envhost_store.settings import StoreSettings
from harness.tools import ROOT

COUNTER = "harness.counter:Counter"
MOODY = "harness.moody:Moody"
_PORTS = itertools.count(os.getpid() * 997)  # Far from those of a process that started just before.
_PARTS = {"gateway": "envhost_gateway", "worker": "envhost_worker", "redis": "redis-server", "env": "envhost.server"}


def eventually(condition, timeout=60, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not hold within {timeout} s"
        time.sleep(0.05)
    return value


def http_client(url="", **options):
    """A client for plain HTTP. It trusts no certificate, since loading them takes about 50 ms of CPU."""
    options = {"timeout": 90, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options}
    return httpx.Client(base_url=url, **options)


def answer_of(url):
    """The response to a GET if it is a success. Otherwise None, also while nothing listens there."""
    with http_client(timeout=5) as http, contextlib.suppress(httpx.TransportError):
        if (response := http.get(url)).is_success:
            return response
    return None


def free_port():
    """One that the system gives to nobody else meanwhile, since it is below the range that it hands out."""
    while True:
        port = 10_000 + next(_PORTS) % 20_000
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _is_still(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        states = {psutil.Process(thread.id).status() for thread in process.threads()}
        return states <= {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}
    return is_gone(process)


def kill(processes):
    """`kill -9` these processes, and wait until they are gone."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: all(map(is_gone, processes)))


class Service:
    """Serves only `envs` (names, folders or MODULE:CLASS). Keyword arguments are settings: `session_idle_s=1`."""

    def __init__(self, folder, envs=(COUNTER, MOODY), **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.envs = list(envs)
        self.flags = []
        self.settings = {"data_dir": self.data_dir, **settings}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}"
        self.http = http_client(self.url)
        self.process = None
        self._others = []

    @classmethod
    def with_everything(cls, folder, **settings):
        return cls(folder, (COUNTER, MOODY, *installed()), **settings)

    @property
    def variables(self):
        """The environment in which a command finds this service's stores and address."""
        ours = {f"ENVHOST_{name.upper()}": str(value) for name, value in self.settings.items()}
        return os.environ | ours | {"ENVHOST_URL": self.url}

    @property
    def log(self):
        return (self.folder / "service.log").read_text()

    @property
    def redis_url(self):
        return self.settings.get("redis_url") or StoreSettings(data_dir=self.data_dir).redis

    def redis(self):
        return redis.Redis.from_url(self.redis_url)

    def start(self):
        arguments = ["--port", str(self.port), "--only", *(word for env in self.envs for word in ("--env", env))]
        self.process = self._spawn("envhost_cli", "up", *arguments, *self.flags)
        self.wait_until_healthy()
        return self

    def wait_until_healthy(self, url=""):
        def healthy():
            assert self.process.poll() is None, self.log
            with contextlib.suppress(httpx.TransportError):
                return self.http.get(f"{url}/health", timeout=5).status_code == 200

        eventually(healthy, 120, "a healthy service")

    def command(self, *arguments, **options):
        """Run `envhost ...` against this service."""
        command = [sys.executable, "-m", "envhost_cli", *map(str, arguments)]
        return subprocess.run(
            command, **{"env": self.variables, "cwd": ROOT, "capture_output": True, **options}, text=True
        )

    def second_gateway(self, **settings):
        """Another gateway on the same stores and replicas: its URL and its process."""
        port = free_port()
        variables = self.processes("gateway")[0].environ() | {"ENVHOST_PORT": str(port)}
        variables |= {f"ENVHOST_{name.upper()}": str(value) for name, value in settings.items()}
        self._others.append(self._spawn("envhost_gateway", variables=variables))
        self.wait_until_healthy(url := f"http://127.0.0.1:{port}")
        return url, psutil.Process(self._others[-1].pid)

    def processes(self, part=None):
        """The processes of one part (gateway, worker, redis, env, or an environment's target), or all."""
        top = psutil.Process(self.process.pid)
        if part is None:
            return [top, *top.children(recursive=True)]
        found = []
        for child in top.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if _PARTS.get(part, part) in " ".join(child.cmdline()):
                    found += [child, *child.children(recursive=True)]
        return found

    def kill(self, *parts):
        """`kill -9` some parts, which the supervisor then starts again."""
        kill([process for part in parts for process in eventually(lambda part=part: self.processes(part))])

    def freeze(self, processes):
        """Stop processes at a moment when none of them has SQLite's lock, which the others would wait for in vain."""
        with contextlib.closing(sqlite3.connect(self.data_dir / "archive.sqlite", timeout=60)) as database:
            database.execute("BEGIN IMMEDIATE")
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            eventually(lambda: all(map(_is_still, processes)))

    @contextlib.contextmanager
    def without_worker(self):
        workers = self.processes("worker")
        self.freeze(workers)
        try:
            yield
        finally:
            for process in workers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def kill_everything(self):
        kill(self.processes())
        self.process.wait()

    def stop(self):
        for other in self._others:
            other.kill()
            other.wait()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(60)

    def _spawn(self, module, *arguments, variables=None):
        with (self.folder / "service.log").open("a") as log:
            command = [sys.executable, "-m", module, *arguments]
            return subprocess.Popen(command, cwd=ROOT, env=variables or self.variables, stdout=log, stderr=log)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *error):
        self.stop()
        self.http.close()
