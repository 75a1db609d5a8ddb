"""Keeps a container running for every slot that a gateway holds, and no other container.

It accepts no commands. It only reads the registry and the leases, so it can only ever start a registered image.
"""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass, field

from pydantic import Field

from envhost.errors import EnvhostError
from envhost_backends.proxy.containers import ContainerDirectory, ContainerStatus
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.registry import Registration, Registry
from envhost_launcher.engine import Engine, EngineError
from envhost_launcher.tunnel import Tunnel
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings

log = logging.getLogger(__name__)

_POLL_EVERY_S = 0.25
_ASK_DOCKER_EVERY_S = 1.0
_FAILURE_SHOWN_S = 5.0
_LEASE_S = 5.0


class Settings(StoreSettings):
    launcher_host: str = "127.0.0.1"
    """The address at which gateways reach the containers, through this process."""
    launcher_linger_s: float = Field(default=10.0, ge=0)
    """How long a container with no session is kept for the next."""


@dataclass
class _Container:
    starting: asyncio.Task[None] | None = None
    container_id: str = ""
    tunnel: Tunnel | None = None
    wanted_at: float = field(default_factory=time.monotonic)
    failed_at: float | None = None

    @property
    def is_starting(self) -> bool:
        return self.starting is not None and not self.starting.done()


class Launcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._journal = Journal(settings.journal, settings.outage_patience_s)
        self._registry = Registry(self._journal)
        self._leases = Leases(self._journal, _LEASE_S)
        self._directory = ContainerDirectory(self._journal)
        self._containers: dict[str, _Container] = {}
        self._engine: Engine | None = None
        self._is_leader = False
        self._launcher_error: str | None = None
        self._docker_asked_at = 0.0

    async def run_for_ever(self) -> None:
        """Only one launcher works at a time. While Redis is down, the containers are left as they are."""
        heartbeat = asyncio.create_task(self._heartbeat())
        try:
            while True:
                with contextlib.suppress(EnvhostError):
                    if self._is_leader:
                        self._engine = self._engine or Engine(await self._directory.installation(self._leases.me))
                        await self._reconcile(self._engine)
                await asyncio.sleep(_POLL_EVERY_S)
        finally:
            heartbeat.cancel()
            await self._shut_down()

    async def _heartbeat(self) -> None:
        """Renew the lease in a task of its own, so that a slow Docker does not make the launcher seem dead."""
        while True:
            with contextlib.suppress(EnvhostError):
                self._is_leader = await self._leases.take("launcher") == self._leases.me
                if self._is_leader and self._launcher_error is not None:
                    await self._directory.report(self._launcher_error, _LEASE_S)
            await asyncio.sleep(_POLL_EVERY_S * 2)

    async def _reconcile(self, engine: Engine) -> None:
        if time.monotonic() > self._docker_asked_at + _ASK_DOCKER_EVERY_S:
            await self._compare_with_docker(engine)
        registrations = [each for each in (await self._registry.all()).values() if each.source.image]
        wanted = await self._wanted(registrations)
        settled = {name: each for name, each in self._containers.items() if not each.is_starting}
        listed = await self._directory.listed()
        for name in listed - self._containers.keys():
            await self._directory.withdraw(name)
        registered = {name for each in registrations for name in each.slots().values()}
        for name in wanted.keys() & settled.keys():
            settled[name].wanted_at = time.monotonic()
        kept = {name for name in listed & registered & settled.keys() if not self._has_expired(settled[name])}
        await asyncio.gather(*(self._drop(engine, name) for name in settled.keys() - kept))
        for name in wanted.keys() - self._containers.keys():
            container = self._containers[name] = _Container()
            container.starting = asyncio.create_task(self._start(engine, name, container, wanted[name]))

    async def _wanted(self, registrations: list[Registration]) -> dict[str, Registration]:
        slots = [(slot, name, each) for each in registrations for slot, name in each.slots().items()]
        holders = await self._leases.holders([slot for slot, _, _ in slots])
        return {name: each for (_, name, each), holder in zip(slots, holders, strict=True) if holder}

    def _has_expired(self, container: _Container) -> bool:
        if container.failed_at is not None:
            return time.monotonic() > container.failed_at + _FAILURE_SHOWN_S
        return time.monotonic() > container.wanted_at + self._settings.launcher_linger_s + _POLL_EVERY_S

    async def _start(self, engine: Engine, name: str, container: _Container, registration: Registration) -> None:
        try:
            started = await asyncio.to_thread(engine.start, registration)
            container.container_id, container.tunnel = started.container_id, Tunnel(engine, started)
            status = ContainerStatus(await container.tunnel.listen(self._settings.launcher_host), started.image_id)
        except (EngineError, OSError) as error:
            container.failed_at, status = time.monotonic(), ContainerStatus(problem=str(error))
        container.wanted_at = time.monotonic()
        with contextlib.suppress(EnvhostError):  # A container that is not listed is replaced.
            await self._directory.publish(name, status)

    async def _drop(self, engine: Engine, name: str) -> None:
        """If Docker cannot remove the container now, `_compare_with_docker` removes it later as an orphan."""
        container = self._containers.pop(name)
        if container.tunnel:
            container.tunnel.close()
        await self._directory.withdraw(name)
        with contextlib.suppress(EngineError):
            await _remove(engine, {container.container_id})

    async def _compare_with_docker(self, engine: Engine) -> None:
        settled = {name: each for name, each in self._containers.items() if not each.is_starting}
        self._docker_asked_at = time.monotonic()
        try:
            ended = await asyncio.to_thread(engine.containers)
            for name, container in settled.items():
                if container.failed_at is None and ended.get(container.container_id, True):
                    await self._handle_exit(engine, name, container, container.container_id in ended)
            if len(settled) >= len(self._containers):  # A container that is starting has no known id yet.
                await _remove(engine, ended.keys() - {each.container_id for each in self._containers.values()})
            self._launcher_error = ""
        except EngineError as error:
            if str(error) != self._launcher_error:
                log.warning("%s", error)
            self._launcher_error = str(error)

    async def _handle_exit(self, engine: Engine, name: str, container: _Container, exists: bool) -> None:
        """Replace a container that had been working. If it never answered, publish why it exited."""
        if not exists or (container.tunnel and container.tunnel.has_answered):
            await self._drop(engine, name)
        else:
            problem = await asyncio.to_thread(engine.exit_reason, container.container_id)
            container.failed_at = time.monotonic()
            await self._directory.publish(name, ContainerStatus(problem=problem))

    async def _shut_down(self) -> None:
        with contextlib.suppress(EngineError, EnvhostError, TimeoutError):
            async with asyncio.timeout(10):
                await asyncio.gather(*(each.starting for each in self._containers.values() if each.starting))
                if self._engine:
                    await _remove(self._engine, {each.container_id for each in self._containers.values()})
                await self._leases.release("launcher")
        await self._journal.connection.close()


async def _remove(engine: Engine, container_ids: set[str]) -> None:
    await asyncio.gather(*(asyncio.to_thread(engine.remove, each) for each in container_ids if each))
