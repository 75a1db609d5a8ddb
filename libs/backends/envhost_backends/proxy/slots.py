"""Finds a free slot for a socket on a foreign environment's servers, and queues the request when there is none.

A server at a URL reports for itself that it is full. The slots of an image or a folder are leases, and a launcher reads
those leases to decide which servers to run.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from envhost.errors import EnvhostError
from envhost_backends.proxy.containers import ContainerDirectory, ContainerStatus, launcher_of
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.upstream import Disconnected, ServerFull, Upstream, may_use_proxy
from envhost_backends.settings import BackendSettings

_RETRY_S = 0.2
_STUCK_S = 5.0
_FULL_FOR_S = 1.0
_CONNECT_S = 3.0
"""The connection timeout for each URL, when there are several URLs."""

T = TypeVar("T")
Evict = Callable[[Registration], Awaitable[bool]]
_Release = Callable[[], Awaitable[None]]
Opened = tuple[Upstream, dict[str, Any]]


class _Queue:
    """The requests that wait for a slot on one server. The one that holds `lock` is at the front."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.freed = asyncio.Event()
        self.turns = itertools.count()
        self.full_at = -math.inf


class SlotAllocator:
    def __init__(self, settings: BackendSettings, leases: Leases, containers: ContainerDirectory, evict: Evict) -> None:
        """`evict` tries to free a slot by closing an idle session's socket, and returns whether it did."""
        self._settings = settings
        self._leases = leases
        self._containers = containers
        self._evict = evict
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    async def begin(self, registration: Registration, reset: dict[str, Any], may_queue: bool = True) -> Opened:
        """Open a socket, and return it with its reply to the reset. Without `may_queue`, neither wait nor evict."""
        async with self._waiting_for_slot(registration):
            if may_queue or not self.is_full(registration):
                with contextlib.suppress(ServerFull):
                    if registration.source.urls:
                        return await self._at_urls(registration, reset, may_queue)
                    return await self._in_container(registration, reset, may_queue)
        raise self.full(registration)

    def is_full(self, registration: Registration) -> bool:
        """Return whether a request is already waiting for a slot."""
        queue = self._queues[registration.token]
        return queue.lock.locked() and time.monotonic() < queue.full_at + _FULL_FOR_S

    def full(self, registration: Registration) -> EnvhostError:
        source = registration.source
        more = "add another --url" if source.urls else "raise --containers" if source.image else "raise `processes`"
        return EnvhostError("unavailable", f"{registration.name} is full; try again, close a session, or {more}", 1)

    async def on_any_server(self, registration: Registration, ask: Callable[[str, bool], Awaitable[T]]) -> T:
        """Call `ask` with the URL of a responding server, and whether an HTTP proxy may be used to reach it."""
        async with self._waiting_for_slot(registration):
            if urls := registration.source.urls:
                for url in urls[:-1]:
                    with contextlib.suppress(Disconnected):
                        return await ask(url, may_use_proxy(url))
                return await ask(urls[-1], may_use_proxy(urls[-1]))
            queue, slots, slot = self._queues[registration.token], registration.slots(), None
            if not self.is_full(registration):
                async with queue.lock:
                    slot = await self._leases.take_first(list(slots))
            try:
                while True:  # If no slot was free, every server is already running.
                    status = await self.wait_for_container(registration, slots[slot or next(iter(slots))])
                    with contextlib.suppress(Disconnected):
                        return await ask(status.url, False)
                    await asyncio.sleep(_RETRY_S)
            finally:
                if slot:
                    await self._release(queue, slot)

    @contextlib.asynccontextmanager
    async def _waiting_for_slot(self, registration: Registration) -> AsyncIterator[None]:
        name, wait_s = registration.name, self._settings.foreign_wait_s
        try:
            async with asyncio.timeout(wait_s):
                yield
        except TimeoutError:
            message = f"{name} is full or still starting, and took no session in {wait_s:g} s; try again"
            raise EnvhostError("unavailable", message, 1) from None
        except Disconnected as error:
            raise EnvhostError("unavailable", f"the server of {name} does not answer ({error}); try again", 1) from None

    async def wait_for_container(self, registration: Registration, container: str) -> ContainerStatus:
        """Wait until the launcher has started a container. The caller must hold one of its slots."""
        give_up = time.monotonic() + self._settings.outage_patience_s
        while (status := await self._containers.status(container)) is None:
            launcher_error = await self._containers.launcher_error(launcher_of(registration))
            if launcher_error and time.monotonic() > give_up:
                raise Disconnected(launcher_error)
            await asyncio.sleep(0.1)
        if status.problem:
            raise Disconnected(status.problem)
        return status

    async def _at_urls(self, registration: Registration, reset: dict[str, Any], may_queue: bool) -> Opened:
        queue = self._queues[registration.token]
        if not queue.lock.locked():
            with contextlib.suppress(ServerFull):
                return await self._at_any_url(registration, reset, queue)
        async with queue.lock:
            while True:
                with contextlib.suppress(ServerFull):
                    return await self._at_any_url(registration, reset, queue)
                await self._make_room(registration, queue, may_queue)

    async def _at_any_url(self, registration: Registration, reset: dict[str, Any], queue: _Queue) -> Opened:
        """Try every URL, starting round-robin. Raise `ServerFull` if all the servers that respond are full."""
        urls, release = registration.source.urls, partial(self._release, queue)
        give_up = time.monotonic() + self._settings.outage_patience_s
        first, connect_s = next(queue.turns) % len(urls), _CONNECT_S if len(urls) > 1 else None
        while True:
            errors: list[Exception] = []
            for url in urls[first:] + urls[:first]:
                try:
                    return await self._reset(registration, url, reset, release, connect_s)
                except (ServerFull, Disconnected) as error:
                    errors.append(error)
            if any(isinstance(each, ServerFull) for each in errors):
                raise ServerFull
            if time.monotonic() > give_up:
                raise errors[0]
            await asyncio.sleep(_RETRY_S)

    async def _in_container(self, registration: Registration, reset: dict[str, Any], may_queue: bool) -> Opened:
        queue, slots = self._queues[registration.token], registration.slots()
        async with queue.lock:
            while (slot := await self._leases.take_first(list(slots))) is None:
                await self._make_room(registration, queue, may_queue)
        release = partial(self._release, queue, slot)
        try:
            return await self._reset_once_started(registration, slots[slot], reset, release)
        except BaseException:
            await release()
            raise

    async def _reset_once_started(
        self, registration: Registration, container: str, reset: dict[str, Any], release: _Release
    ) -> Opened:
        """Wait for the container to start, and send the reset.

        If the container stays full although this gateway holds one of its slots, a session in it has hung. The launcher
        is then made to replace the container.
        """
        full_since = None
        while True:
            status = await self.wait_for_container(registration, container)
            try:
                return await self._reset(registration, status.url, reset, release)
            except Disconnected:
                if await self._containers.launcher_error(launcher_of(registration)):
                    await self._containers.withdraw(container)  # The launcher that published this address has died.
            except ServerFull:
                full_since = full_since or time.monotonic()
                if time.monotonic() > full_since + _STUCK_S:
                    full_since = None
                    await self._containers.withdraw(container)
            await asyncio.sleep(_RETRY_S)

    async def _reset(
        self,
        registration: Registration,
        url: str,
        reset: dict[str, Any],
        release: _Release,
        connect_s: float | None = None,
    ) -> Opened:
        by_proxy = url in registration.source.urls and may_use_proxy(url)
        upstream = await Upstream.open(url, self._settings.foreign_deadline_s(registration.name), by_proxy, connect_s)
        async with upstream.closed_on_error():
            data = await upstream.ask("reset", reset)
        upstream.on_close = release
        return upstream, data

    async def _make_room(self, registration: Registration, queue: _Queue, may_queue: bool) -> None:
        """Try to evict an idle session, or else wait briefly for a slot to be released."""
        if not may_queue:
            raise ServerFull
        queue.full_at = time.monotonic()
        if not await self._evict(registration):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_S):  # Python 3.11's `wait_for` can swallow a cancellation.
                    await queue.freed.wait()
        queue.freed.clear()

    async def _release(self, queue: _Queue, *slot: str) -> None:
        with contextlib.suppress(EnvhostError):  # If Redis is down, the lease expires by itself.
            await self._leases.release(*slot)
        queue.freed.set()
