"""The service that the chaos round abuses: two gateways, two replicas, two workers and Redis, as plain processes."""

import asyncio
import contextlib
import enum
import os
import random
import signal
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import psutil

from envhost_cli.local.redis_server import find_redis, redis_command
from envhost_cli.local.supervisor import Part, Supervisor
from envhost_store.settings import socket_dir
from harness.service import is_gone
from harness.waiting import WAITING

Address = str | tuple[str, int]


class Reach(enum.StrEnum):
    """Which of a part's processes are killed."""

    GROUP = "the process group"
    """Descendants that have a group of their own survive, and must end by themselves."""
    TREE = "the whole tree"
    DESCENDANT = "one descendant"


class Stack:
    """A part that dies is started again. Its log goes to standard error."""

    def __init__(self, folder: Path) -> None:
        sockets = socket_dir(folder)
        sockets.mkdir(mode=0o700, exist_ok=True)
        self.gateways, replicas = _free_addresses(2), _free_addresses(2)
        self._addresses: dict[str, Address] = {"redis": str(sockets / "redis.sock")}
        self._heartbeats: dict[str, Path] = {}
        shared = {name: value for name, value in os.environ.items() if not name.startswith("ENVHOST_")} | {
            "ENVHOST_DATA_DIR": str(folder),
            "ENVHOST_REPLICAS": ",".join(f"waiting={host}:{port}" for host, port in replicas),
            "ENVHOST_JOB_LEASE_S": "4",
            "ENVHOST_GRADE_RUNNERS": "1",
        }
        redis = redis_command(find_redis(lambda _: None), folder / "redis", sockets / "redis.sock")
        parts = [Part("redis", redis, shared, tier=2)]
        for number, (gateway, replica) in enumerate(zip(self.gateways, replicas, strict=True), 1):
            self._addresses |= {f"gateway {number}": gateway, f"replica {number}": replica}
            heartbeat = self._heartbeats[f"worker {number}"] = folder / f"heartbeat-{number}"
            serve = _python("envhost.server", WAITING, f"--listen={replica[0]}:{replica[1]}")
            parts += [
                Part(f"gateway {number}", _python("envhost_gateway"), shared | {"ENVHOST_PORT": str(gateway[1])}),
                Part(f"replica {number}", serve, shared, tier=1),
                Part(
                    f"worker {number}", _python("envhost_worker"), shared | {"ENVHOST_HEARTBEAT_FILE": str(heartbeat)}
                ),
            ]
        self.parts = {part.name: part for part in parts}
        self._supervisor = Supervisor(parts, lambda _: None)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tending = asyncio.create_task(self._tend())
        try:
            for name in self.parts:
                await self.wait_for(name)
            yield
        finally:
            tending.cancel()
            self._supervisor.stop(hurry=lambda: True)

    async def wait_for(self, name: str) -> None:
        """Until that part is at work."""
        while not self._is_up(name):
            await asyncio.sleep(0.05)

    async def kill(self, name: str, reach: Reach) -> None:
        """`kill -9` some of a part's processes, as soon as it has such processes."""
        part = self.parts[name]
        while not (victims := _victims(part, reach)):
            await asyncio.sleep(0.01)
        assert part.process
        if reach is Reach.GROUP:
            os.killpg(part.process.pid, signal.SIGKILL)
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        if reach is not Reach.DESCENDANT:
            part.process.wait()
        part.early_crashes = 0  # It is not failing by itself, so the supervisor need not slow down.
        if name in self._heartbeats:
            self._heartbeats[name].unlink()

    def _is_up(self, name: str) -> bool:
        if name in self._heartbeats:
            return self._heartbeats[name].exists()
        address = self._addresses[name]
        with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
            return probe.connect_ex(address) == 0

    async def _tend(self) -> None:
        while True:
            self._supervisor.tend()
            await asyncio.sleep(0.05)


def _victims(part: Part, reach: Reach) -> list[psutil.Process]:
    """The processes to kill. There are none while the part is starting again."""
    if part.process is None or part.process.poll() is not None:
        return []
    top = psutil.Process(part.process.pid)
    if reach is Reach.GROUP:
        return [top]
    descendants = [each for each in top.children(recursive=True) if not is_gone(each)]
    return [top, *descendants] if reach is Reach.TREE else random.sample(descendants, min(1, len(descendants)))


def _python(*arguments: str) -> list[str]:
    return [sys.executable, "-m", *arguments]


def _free_addresses(count: int) -> list[tuple[str, int]]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname() for _ in range(count)]
