"""Runs each errand on the gateway that holds its session's lease, and closes the sockets that are no longer needed."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.proxy import probe
from envhost_backends.proxy.backend import ProxyBackend
from envhost_backends.proxy.containers import Containers
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.mailbox import Errand, Mailbox, Replay, Vacate
from envhost_backends.proxy.registry import Registration, Replays
from envhost_backends.proxy.replay import Diverged, replay
from envhost_backends.proxy.session import Session, Surroundings
from envhost_backends.proxy.slots import Seats
from envhost_backends.proxy.upstream import Dropped, Full
from envhost_backends.settings import BackendSettings
from envhost_store.history import History
from envhost_store.journal import Journal, layout

log = logging.getLogger(__name__)

_IDLE_BEFORE_VACATING_S = {"same": 0.05, "unknown": 2.0, "different": math.inf}
_SWEEP_EVERY_S = 0.5
_CHECK_EVERY_S = 5.0
_UNCOMMITTED_S = 1.0
_FORGET_AFTER_S = 60.0


class Keeper:
    def __init__(self, settings: BackendSettings, journal: Journal, history: History, backends: Catalog) -> None:
        self.leases = Leases(journal, settings.foreign_lease_s)
        self.containers = Containers(journal)
        self.seats = Seats(settings, self.leases, self.containers)
        self._journal = journal
        self._history = history
        self._backends = backends
        self._mailbox = Mailbox(journal, self.leases.me)
        self._around = Surroundings(journal, history, self.seats, self._vacate, self._learn)
        self._sessions: dict[str, Session] = {}
        self._tasks = [
            asyncio.create_task(self._mailbox.read_for_ever(self.run)),
            asyncio.create_task(_every(settings.foreign_lease_s / 5, self._renew)),
            asyncio.create_task(_every(_SWEEP_EVERY_S, self._sweep)),
            asyncio.create_task(_every(_CHECK_EVERY_S, self._check_servers)),
        ]

    async def close(self) -> None:
        """Others need not wait for the leases to run out."""
        for task in self._tasks:
            task.cancel()
        with contextlib.suppress(EnvhostError, TimeoutError):
            async with asyncio.timeout(3):
                await asyncio.gather(*(session.hang_up() for session in self._sessions.values()))
                await self.leases.give_back(*self.leases.held)

    async def run(self, errand: Errand) -> wire.Answer:
        backend, request = await self._backends.find(errand.env, errand.version), errand.request
        assert isinstance(backend, ProxyBackend)
        if isinstance(request, Vacate):
            return _data(await self._vacate_here(backend.registration))
        if isinstance(request, Replay):
            return _data(await self._grade(backend.registration, request.episode_id))
        lease = _lease(errand.session)
        while lease not in self.leases.held and (holder := await self.leases.take(lease)) != self.leases.me:
            if answer := await self._mailbox.ask(holder, errand, partial(self._holds, holder, lease)):
                return answer
        if errand.session not in self._sessions:
            self._sessions[errand.session] = Session(errand.session, backend.registration, self._around)
        return await self._sessions[errand.session].run(backend.registration, request)

    async def _holds(self, holder: str, lease: str) -> bool:
        return await self.leases.holders([lease]) == [holder]

    async def _grade(self, registration: Registration, episode_id: str) -> dict[str, object]:
        episode = await self._history.read(episode_id)
        if episode is None:
            raise EnvhostError("not_found", "the episode is no longer kept")
        try:
            await (await replay(self.seats, registration, episode, partial(self._vacate, registration))).close()
        except Diverged as divergence:
            await self._learn(registration, "different")
            return divergence.details
        except (Dropped, Full):
            raise EnvhostError("environment_failed", "the server closed the socket during the replay") from None
        return {"same": True, "steps": episode.last}

    async def _learn(self, registration: Registration, found: Replays) -> None:
        if registration.found not in (found, "different"):
            await self._backends.registry.learn(registration, found)
            await self._backends.refresh()

    async def _vacate(self, registration: Registration) -> bool:
        """Close an idle session's socket, here or on another gateway. Its next step will replay it."""
        backend = self._backends.proxies.get(registration.name)
        if backend is None or backend.registration.replays == "different":
            return False
        if await self._vacate_here(backend.registration):
            return True
        errand = Errand(registration.name, backend.description.version, "", Vacate())
        for other in set(await self.leases.gateways()) - {self.leases.me}:
            answer = await self._mailbox.ask(other, errand, partial(self.leases.is_present, other))
            if isinstance(answer, wire.Data) and bytes(answer.value) == b"true":
                return True
        return False

    async def _vacate_here(self, registration: Registration) -> bool:
        seated = self._idle(_IDLE_BEFORE_VACATING_S[registration.replays])
        seated = [each for each in seated if each.upstream and each.registration.token == registration.token]
        if seated:
            await min(seated, key=lambda each: each.used_at).hang_up()
        return bool(seated)

    def _idle(self, for_s: float) -> list[Session]:
        since = time.monotonic() - for_s
        return [each for each in self._sessions.values() if not each.requests and each.used_at < since]

    async def _renew(self) -> None:
        await self.leases.renew()
        await self.leases.announce()

    async def _sweep(self) -> None:
        await asyncio.gather(*map(self._drop_if_unneeded, self._idle(_UNCOMMITTED_S)))

    async def _drop_if_unneeded(self, session: Session) -> None:
        used_at = session.used_at
        if await self._is_needed(session) or session.requests or session.used_at != used_at:
            return
        del self._sessions[session.name]
        await asyncio.gather(self.leases.give_back(_lease(session.name)), session.hang_up())

    async def _is_needed(self, session: Session) -> bool:
        backend = self._backends.proxies.get(session.registration.name)
        if not backend or backend.registration.token != session.registration.token:
            return False
        if _lease(session.name) not in self.leases.held:
            return False
        if session.upstream is None:
            return time.monotonic() < session.used_at + _FORGET_AFTER_S
        return session.upstream.is_open and bool(await self._journal.ask(layout.session_key(session.name), "EXISTS"))

    async def _check_servers(self) -> None:
        async def check(backend: ProxyBackend) -> None:
            url = backend.registration.source.url
            backend.is_up = await probe.answers(url) if url else not await self.containers.obstacle()

        await asyncio.gather(*map(check, self._backends.proxies.values()))


def _lease(session: str) -> str:
    return f"session:{session}"


def _data(value: object) -> wire.Data:
    return wire.Data(Raw(wire.encode(value)))


async def _every(pause_s: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except EnvhostError:
            pass  # Redis is away, which `/health` reports.
        except Exception:
            log.exception("the upkeep of foreign environments failed")
        await asyncio.sleep(pause_s)
