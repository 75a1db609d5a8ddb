"""Runs each request on the gateway that holds its session's lease, and closes sockets that are no longer needed."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.proxy import http_client
from envhost_backends.proxy.audit import Auditor
from envhost_backends.proxy.backend import ProxyBackend
from envhost_backends.proxy.containers import ContainerDirectory, launcher_of
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.mailbox import EvictRequest, Mailbox, ReplayRequest, RoutedRequest, TasksRequest
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.session import ProxySession
from envhost_backends.proxy.slots import SlotAllocator
from envhost_backends.settings import BackendSettings
from envhost_store.history import History
from envhost_store.journal import Journal, layout

log = logging.getLogger(__name__)

_IDLE_BEFORE_EVICTION_S = {"same": 0.05, "unknown": 2.0, "different": math.inf}
_POLL_EVERY_S = 2.0
_SWEEP_EVERY_S = 0.5
_CHECK_EVERY_S = 5.0
_UNCOMMITTED_S = 1.0
_FORGET_AFTER_S = 60.0


class SessionRouter:
    """Routes the requests of foreign environments. Until one has been added, the router only polls the registry."""

    def __init__(self, settings: BackendSettings, journal: Journal, history: History) -> None:
        self.settings = settings
        self.backends = Catalog(settings, journal, self.run)
        self.leases = Leases(journal, settings.foreign_lease_s)
        self.containers = ContainerDirectory(journal)
        self.slots = SlotAllocator(settings, self.leases, self.containers, self._evict)
        self._auditor = Auditor(self.backends, history, self.slots)
        self._journal = journal
        self._history = history
        self._mailbox = Mailbox(journal, self.leases.me)
        self._sessions: dict[str, ProxySession] = {}
        self._tasks: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the router.

        On exit, close the sockets and release the leases, so that other gateways can take over now.
        """
        polling = asyncio.create_task(_every(_POLL_EVERY_S, self._poll_registry))
        try:
            yield
        finally:
            for task in (polling, *self._tasks):
                task.cancel()
            self._auditor.stop()
            with contextlib.suppress(EnvhostError, TimeoutError):
                async with asyncio.timeout(3):
                    await asyncio.gather(*(session.disconnect() for session in self._sessions.values()))
                    await self.leases.release(*self.leases.held)

    def start(self) -> None:
        """Start the background tasks, unless they are running already."""
        self._tasks = self._tasks or [
            asyncio.create_task(self._mailbox.read_forever(self.run)),
            asyncio.create_task(_every(self.settings.foreign_lease_s / 5, self._renew)),
            asyncio.create_task(_every(_SWEEP_EVERY_S, self._sweep)),
            asyncio.create_task(_every(_CHECK_EVERY_S, self._check_servers)),
        ]

    async def run(self, routed: RoutedRequest) -> wire.Answer:
        self.start()
        backend, request = await self.backends.find(routed.env, routed.version), routed.request
        assert isinstance(backend, ProxyBackend)
        if isinstance(request, EvictRequest):
            return _data(await self._evict_here(backend.registration))
        if isinstance(request, ReplayRequest):
            return _data(await self._auditor.grade(backend.registration, request.episode_id))
        if isinstance(request, TasksRequest):
            ask = partial(http_client.task_route, request.route, request.query)
            return _data(await self.slots.on_any_server(backend.registration, ask))
        lease = _lease(routed.session)
        while lease not in self.leases.held and (holder := await self.leases.take(lease)) != self.leases.me:
            if answer := await self._mailbox.ask(holder, routed, partial(self._holds, holder, lease)):
                return answer
        if routed.session not in self._sessions:
            self._sessions[routed.session] = ProxySession(
                routed.session,
                backend.registration,
                self._journal,
                self._history,
                self.slots,
                self.backends,
                self._auditor,
            )
        return await self._sessions[routed.session].run(backend.registration, request, routed.earlier_resets)

    async def _holds(self, holder: str, lease: str) -> bool:
        return await self.leases.holders([lease]) == [holder]

    async def _evict(self, registration: Registration) -> bool:
        """Close an idle session's socket, here or on another gateway.

        That session's next step restores it by a replay.
        """
        # First drop the sessions that have been closed, which would otherwise wait for the next sweep.
        stepped = [each for each in self._idle(0) if each.has_stepped and each.registration.token == registration.token]
        await asyncio.gather(*map(self._drop_if_unneeded, stepped))
        if not all(each.upstream for each in stepped):
            return True
        backend = self.backends.proxies.get(registration.name)
        if backend is None or (backend.registration.replays == "different" and not backend.registration.keeps_place):
            return False
        if await self._evict_here(backend.registration):
            return True
        routed = RoutedRequest(registration.name, backend.description.version, "", EvictRequest())
        for other in set(await self.leases.gateways()) - {self.leases.me}:
            answer = await self._mailbox.ask(other, routed, partial(self.leases.is_present, other))
            if isinstance(answer, wire.Data) and bytes(answer.value) == b"true":
                return True
        return False

    async def _evict_here(self, registration: Registration) -> bool:
        """Evict one of this gateway's sessions, preferring one whose episode has ended, since it needs no replay."""
        known = registration.found if registration.replays == "unknown" else registration.replays
        idle = [*(each for each in self._idle(0) if each.is_over), *self._idle(_IDLE_BEFORE_EVICTION_S[known])]
        connected = [each for each in idle if each.upstream and each.registration.token == registration.token]
        if connected:
            await min(connected, key=lambda each: (not each.is_over, each.used_at)).disconnect()
        return bool(connected)

    def _idle(self, for_s: float) -> list[ProxySession]:
        since = time.monotonic() - for_s
        return [each for each in self._sessions.values() if not each.requests and each.used_at < since]

    async def _poll_registry(self) -> None:
        await self.backends.refresh()
        for backend in self.backends.proxies.values():
            self.start()
            if backend.registration.source.image and self.settings.launcher_flag:
                self.settings.launcher_flag.touch()

    async def _renew(self) -> None:
        await self.leases.renew()
        await self.leases.announce()

    async def _sweep(self) -> None:
        await asyncio.gather(*map(self._drop_if_unneeded, self._idle(_UNCOMMITTED_S)))

    async def _drop_if_unneeded(self, session: ProxySession) -> None:
        used_at = session.used_at
        if await self._is_needed(session) or session.requests or session.used_at != used_at:
            return
        if self._sessions.get(session.name) is not session:  # A sweep and an eviction may both try to drop the session.
            return
        del self._sessions[session.name]
        try:
            await self.leases.release(_lease(session.name))
        finally:  # Close the socket even if this task is cancelled, because nothing else refers to it now.
            await session.disconnect()

    async def _is_needed(self, session: ProxySession) -> bool:
        backend = self.backends.proxies.get(session.registration.name)
        if not backend or backend.registration.token != session.registration.token:
            return False
        if _lease(session.name) not in self.leases.held:
            return False
        if session.upstream is None:
            return time.monotonic() < session.used_at + _FORGET_AFTER_S
        return session.upstream.is_open and bool(await self._journal.ask(layout.session_key(session.name), "EXISTS"))

    async def _check_servers(self) -> None:
        async def check(backend: ProxyBackend) -> None:
            if urls := backend.registration.source.urls:
                backend.is_up = any(await asyncio.gather(*map(http_client.is_healthy, urls)))
            else:
                backend.is_up = not await self.containers.launcher_error(launcher_of(backend.registration))

        await asyncio.gather(*map(check, self.backends.proxies.values()))


def _lease(session: str) -> str:
    return f"session:{session}"


def _data(value: object) -> wire.Data:
    return wire.Data(Raw(wire.encode(value)))


async def _every(pause_s: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except EnvhostError:
            pass  # Redis is down, which `/health` reports.
        except Exception:
            log.exception("a background task for foreign environments failed")
        await asyncio.sleep(pause_s)
