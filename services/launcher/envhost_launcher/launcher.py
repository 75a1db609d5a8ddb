"""Keeps a server running for every slot that a gateway holds, and stops all other servers.

The launcher accepts no commands. It only reads the registry and the leases, so it can only ever start a registered
image, or the one folder that its engine was created for.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import Field

from envhost.errors import EnvhostError
from envhost_backends.proxy.containers import IMAGES, ContainerDirectory, ContainerStatus, launcher_of
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.registry import Registration, Registry
from envhost_launcher.engine import Engine, EngineError
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings

log = logging.getLogger(__name__)

_LEASE_S = 5.0
_POLL_EVERY_S = 0.25
_ASK_ENGINE_EVERY_S = 1.0
_FAILURE_SHOWN_S = 5.0


class Settings(StoreSettings):
    launcher_host: str = "127.0.0.1"
    """The address at which gateways reach the launcher, and through it the containers. The launcher's ports need no
    key, so use loopback or a private network."""
    launcher_linger_s: float = Field(default=10.0, ge=0)
    """How many seconds a container without a session is kept. For the servers of an OpenEnv folder, the default is
    60."""


@dataclass
class _Server:
    starting: asyncio.Task[None] | None = None
    server_id: str = ""
    wanted_at: float = field(default_factory=time.monotonic)
    failed_at: float | None = None

    @property
    def is_starting(self) -> bool:
        return self.starting is not None and not self.starting.done()


class Launcher:
    def __init__(self, journal: Journal, engine: Engine, linger_s: float, name: str = IMAGES) -> None:
        """Run the registrations whose `launcher_of` is `name`. Only one launcher with that name is active at a time."""
        self.leases = Leases(journal, _LEASE_S)
        self._engine = engine
        self._linger_s = linger_s
        self._name = name
        self._registry = Registry(journal)
        self._directory = ContainerDirectory(journal)
        self._servers: dict[str, _Server] = {}
        self._is_leader = False
        self._engine_error: str | None = None
        self._engine_asked_at = 0.0

    async def run_forever(self) -> None:
        """Reconcile the servers with the leases until cancelled.

        While Redis is down, the servers are left as they are.
        """
        heartbeat = asyncio.create_task(self._heartbeat())
        try:
            while True:
                with contextlib.suppress(EnvhostError):
                    if self._is_leader:
                        await self._reconcile()
                await asyncio.sleep(_POLL_EVERY_S)
        finally:
            heartbeat.cancel()
            await self._shut_down()

    async def _heartbeat(self) -> None:
        """Renew the lease in a task of its own, so that a slow engine does not make the launcher seem dead."""
        while True:
            with contextlib.suppress(EnvhostError):
                self._is_leader = await self.leases.take(self._name) == self.leases.me
                if self._is_leader and self._engine_error is not None:
                    await self._directory.report(self._name, self._engine_error, _LEASE_S)
            await asyncio.sleep(_POLL_EVERY_S * 2)

    async def _reconcile(self) -> None:
        if time.monotonic() > self._engine_asked_at + _ASK_ENGINE_EVERY_S:
            await self._compare_with_engine()
        settled = self._settled()
        listed = await self._directory.listed()  # Read this first, so that the registry covers every listed server.
        registrations = (await self._registry.all()).values()
        own = [each for each in registrations if launcher_of(each) == self._name]
        others = _server_names(each for each in registrations if launcher_of(each) != self._name)
        for name in listed - self._servers.keys() - others:
            await self._directory.withdraw(name)
        wanted = await self._wanted(own)
        for name in wanted.keys() & settled.keys():
            settled[name].wanted_at = time.monotonic()
        kept = {name for name in listed & _server_names(own) & settled.keys() if not self._has_expired(settled[name])}
        await asyncio.gather(*map(self._drop, settled.keys() - kept))
        for name in wanted.keys() - self._servers.keys():
            server = self._servers[name] = _Server()
            server.starting = asyncio.create_task(self._start(name, server, wanted[name]))

    def _settled(self) -> dict[str, _Server]:
        return {name: each for name, each in self._servers.items() if not each.is_starting}

    async def _wanted(self, registrations: list[Registration]) -> dict[str, Registration]:
        slots = [(slot, name, each) for each in registrations for slot, name in each.slots().items()]
        holders = await self.leases.holders([slot for slot, _, _ in slots])
        return {name: each for (_, name, each), holder in zip(slots, holders, strict=True) if holder}

    def _has_expired(self, server: _Server) -> bool:
        if server.failed_at is not None:
            return time.monotonic() > server.failed_at + _FAILURE_SHOWN_S
        return time.monotonic() > server.wanted_at + self._linger_s + _POLL_EVERY_S

    async def _start(self, name: str, server: _Server, registration: Registration) -> None:
        with contextlib.suppress(EnvhostError):  # If publishing fails, the server is unlisted and gets replaced.
            try:
                server.server_id, status = await self._engine.start(registration)
            except EngineError as error:
                server.failed_at, status = time.monotonic(), ContainerStatus(problem=str(error))
            server.wanted_at = time.monotonic()
            await self._directory.publish(name, status)

    async def _drop(self, name: str) -> None:
        """If the engine cannot remove the server now, `_compare_with_engine` removes it later as an orphan."""
        server = self._servers.pop(name)
        await self._directory.withdraw(name)
        with contextlib.suppress(EngineError):
            await self._remove({server.server_id})

    async def _compare_with_engine(self) -> None:
        settled = self._settled()
        self._engine_asked_at = time.monotonic()
        try:
            ended = await self._engine.servers()
            for name, server in settled.items():
                if server.failed_at is None and ended.get(server.server_id, True):
                    await self._handle_exit(name, server, server.server_id in ended)
            if len(settled) >= len(self._servers):  # The id of a server that is still starting is not known yet.
                await self._remove(ended.keys() - {each.server_id for each in self._servers.values()})
            self._engine_error = ""
        except EngineError as error:
            if str(error) != self._engine_error:
                log.warning("%s", error)
            self._engine_error = str(error)

    async def _handle_exit(self, name: str, server: _Server, exists: bool) -> None:
        """Replace a server that had been working. If it never answered, publish why it exited."""
        if exists and (problem := await self._engine.failure(server.server_id)):
            server.failed_at = time.monotonic()
            await self._directory.publish(name, ContainerStatus(problem=problem))
        else:
            await self._drop(name)

    async def _remove(self, server_ids: set[str]) -> None:
        await asyncio.gather(*(self._engine.remove(each) for each in server_ids if each))

    async def _shut_down(self) -> None:
        with contextlib.suppress(EngineError, EnvhostError, TimeoutError):
            async with asyncio.timeout(10):
                await asyncio.gather(*(each.starting for each in self._servers.values() if each.starting))
                await self._remove({each.server_id for each in self._servers.values()})
                await self.leases.release(self._name)


def _server_names(registrations: Iterable[Registration]) -> set[str]:
    return {name for each in registrations for name in each.slots().values()}
