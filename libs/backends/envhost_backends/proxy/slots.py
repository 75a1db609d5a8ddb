"""Finds room for one more socket on a foreign server, or in the containers of an image, and queues when there is none.

A server at a URL says by itself when it is full. An image's seats are leases, from which the launcher learns which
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
from envhost_backends.proxy.containers import Containers, Place
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.upstream import Dropped, Full, Upstream, may_use_proxy
from envhost_backends.settings import BackendSettings

_ASK_AGAIN_S = 0.2
_STUCK_S = 5.0

Vacate = Callable[[], Awaitable[bool]]
Seated = tuple[Upstream, dict[str, Any]]


class _Queue:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.freed = asyncio.Event()

    async def wait(self, vacate: Vacate) -> None:
        """What the one at the front does between its tries."""
        if not await vacate():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.freed.wait(), _ASK_AGAIN_S)
        self.freed.clear()


class Seats:
    def __init__(self, settings: BackendSettings, leases: Leases, containers: Containers) -> None:
        self._settings = settings
        self._leases = leases
        self._containers = containers
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    async def begin(self, registration: Registration, reset: dict[str, Any], vacate: Vacate) -> Seated:
        """A new socket, and its answer to the reset. `vacate` tries to make room."""
        queue, wait_s = self._queues[registration.token], self._settings.foreign_wait_s
        try:
            async with asyncio.timeout(wait_s):
                if url := registration.source.url:
                    return await self._at_url(url, reset, queue, vacate)
                return await self._in_container(registration, reset, queue, vacate)
        except TimeoutError:
            message = f"{registration.name} is full or still starting, and took no session in {wait_s:g} s; try again"
        except Dropped as error:
            message = f"the server of {registration.name} does not answer ({error}); try again"
        raise EnvhostError("unavailable", message, 1)

    async def place(self, container: str) -> Place:
        """Where a container is, once the launcher has started it. A seat in it must be held."""
        give_up = time.monotonic() + self._settings.outage_patience_s
        while (place := await self._containers.place(container)) is None:
            if (obstacle := await self._containers.obstacle()) and time.monotonic() > give_up:
                raise Dropped(obstacle)
            await asyncio.sleep(0.1)
        if place.problem:
            raise Dropped(place.problem)
        return place

    async def _at_url(self, url: str, reset: dict[str, Any], queue: _Queue, vacate: Vacate) -> Seated:
        async def attempt() -> Seated:
            give_up = time.monotonic() + self._settings.outage_patience_s
            while True:
                try:
                    return await self._reset(url, reset, may_use_proxy(url), partial(self._leave, queue))
                except Dropped:
                    if time.monotonic() > give_up:
                        raise
                await asyncio.sleep(_ASK_AGAIN_S)

        if not queue.turn.locked():
            with contextlib.suppress(Full):
                return await attempt()
        async with queue.turn:
            while True:
                with contextlib.suppress(Full):
                    return await attempt()
                await queue.wait(vacate)

    async def _in_container(
        self, registration: Registration, reset: dict[str, Any], queue: _Queue, vacate: Vacate
    ) -> Seated:
        seats = registration.seats()
        async with queue.turn:
            while (seat := await self._leases.take_first(list(seats))) is None:
                await queue.wait(vacate)
        leave = partial(self._leave, queue, seat)
        try:
            return await self._once_started(seats[seat], reset, leave)
        except BaseException:
            await leave()
            raise

    async def _once_started(
        self, container: str, reset: dict[str, Any], leave: Callable[[], Awaitable[None]]
    ) -> Seated:
        """A container that stays full although the seat is ours has a session that hangs, and is replaced."""
        full_since = None
        while True:
            place = await self.place(container)
            try:
                return await self._reset(place.url, reset, False, leave)
            except Dropped:
                if await self._containers.obstacle():  # The address is that of a launcher that has died.
                    await self._containers.withdraw(container)
            except Full:
                full_since = full_since or time.monotonic()
                if time.monotonic() > full_since + _STUCK_S:
                    full_since = None
                    await self._containers.withdraw(container)
            await asyncio.sleep(_ASK_AGAIN_S)

    async def _reset(
        self, url: str, reset: dict[str, Any], by_proxy: bool, leave: Callable[[], Awaitable[None]]
    ) -> Seated:
        upstream = await Upstream.open(url, self._settings.step_deadline_s, by_proxy)
        try:
            data = await upstream.ask("reset", reset)
        except BaseException:
            await upstream.close()
            raise
        upstream.on_close = leave
        return upstream, data

    async def _leave(self, queue: _Queue, *seat: str) -> None:
        with contextlib.suppress(EnvhostError):  # While Redis is away, the lease runs out by itself.
            await self._leases.give_back(*seat)
        queue.freed.set()
