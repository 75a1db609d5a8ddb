"""Finds a free slot for a socket on a foreign server or in an image's containers, and queues when there is none.

A server at a URL reports when it is full. An image's slots are leases, from which the launcher learns which
containers to run.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from envhost.errors import EnvhostError
from envhost_backends.proxy.containers import ContainerDirectory, ContainerStatus
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.upstream import Disconnected, ServerFull, Upstream, may_use_proxy
from envhost_backends.settings import BackendSettings

_RETRY_S = 0.2
_STUCK_S = 5.0

Evict = Callable[[Registration], Awaitable[bool]]
_Release = Callable[[], Awaitable[None]]
Opened = tuple[Upstream, dict[str, Any]]


class _Queue:
    """The requests that wait for a slot on one server. The one that holds `lock` is at the front."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.freed = asyncio.Event()


class SlotAllocator:
    def __init__(self, settings: BackendSettings, leases: Leases, containers: ContainerDirectory, evict: Evict) -> None:
        """`evict` tries to free a slot by closing an idle session's socket, and says whether it did."""
        self._settings = settings
        self._leases = leases
        self._containers = containers
        self._evict = evict
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    async def begin(self, registration: Registration, reset: dict[str, Any]) -> Opened:
        """Open a socket, and return it with its answer to the reset."""
        wait_s = self._settings.foreign_wait_s
        try:
            async with asyncio.timeout(wait_s):
                if url := registration.source.url:
                    return await self._at_url(registration, url, reset)
                return await self._in_container(registration, reset)
        except TimeoutError:
            message = f"{registration.name} is full or still starting, and took no session in {wait_s:g} s; try again"
        except Disconnected as error:
            message = f"the server of {registration.name} does not answer ({error}); try again"
        raise EnvhostError("unavailable", message, 1)

    async def wait_for_container(self, container: str) -> ContainerStatus:
        """Wait until the launcher has started a container. The caller must hold one of its slots."""
        give_up = time.monotonic() + self._settings.outage_patience_s
        while (status := await self._containers.status(container)) is None:
            if (launcher_error := await self._containers.launcher_error()) and time.monotonic() > give_up:
                raise Disconnected(launcher_error)
            await asyncio.sleep(0.1)
        if status.problem:
            raise Disconnected(status.problem)
        return status

    async def _at_url(self, registration: Registration, url: str, reset: dict[str, Any]) -> Opened:
        queue = self._queues[registration.token]

        async def attempt() -> Opened:
            give_up = time.monotonic() + self._settings.outage_patience_s
            while True:
                try:
                    return await self._reset(url, reset, may_use_proxy(url), partial(self._release, queue))
                except Disconnected:
                    if time.monotonic() > give_up:
                        raise
                await asyncio.sleep(_RETRY_S)

        if not queue.lock.locked():
            with contextlib.suppress(ServerFull):
                return await attempt()
        async with queue.lock:
            while True:
                with contextlib.suppress(ServerFull):
                    return await attempt()
                await self._make_room(registration, queue)

    async def _in_container(self, registration: Registration, reset: dict[str, Any]) -> Opened:
        queue, slots = self._queues[registration.token], registration.slots()
        async with queue.lock:
            while (slot := await self._leases.take_first(list(slots))) is None:
                await self._make_room(registration, queue)
        release = partial(self._release, queue, slot)
        try:
            return await self._once_started(slots[slot], reset, release)
        except BaseException:
            await release()
            raise

    async def _once_started(self, container: str, reset: dict[str, Any], release: _Release) -> Opened:
        """If the container stays full although we hold a slot, a session in it has hung, so have it replaced."""
        full_since = None
        while True:
            status = await self.wait_for_container(container)
            try:
                return await self._reset(status.url, reset, False, release)
            except Disconnected:
                if await self._containers.launcher_error():  # The address is that of a launcher that has died.
                    await self._containers.withdraw(container)
            except ServerFull:
                full_since = full_since or time.monotonic()
                if time.monotonic() > full_since + _STUCK_S:
                    full_since = None
                    await self._containers.withdraw(container)
            await asyncio.sleep(_RETRY_S)

    async def _reset(self, url: str, reset: dict[str, Any], by_proxy: bool, release: _Release) -> Opened:
        upstream = await Upstream.open(url, self._settings.step_deadline_s, by_proxy)
        try:
            data = await upstream.ask("reset", reset)
        except BaseException:
            await upstream.close()
            raise
        upstream.on_close = release
        return upstream, data

    async def _make_room(self, registration: Registration, queue: _Queue) -> None:
        """Try to evict an idle session, or else wait briefly for a slot to be released."""
        if not await self._evict(registration):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(queue.freed.wait(), _RETRY_S)
        queue.freed.clear()

    async def _release(self, queue: _Queue, *slot: str) -> None:
        with contextlib.suppress(EnvhostError):  # If Redis is down, the lease expires by itself.
            await self._leases.release(*slot)
        queue.freed.set()
