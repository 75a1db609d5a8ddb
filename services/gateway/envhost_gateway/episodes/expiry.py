"""Closes idle sessions, so that their episodes are archived. Every gateway sweeps; each close is conditional."""

import asyncio
import contextlib
import logging
import random
import time

from envhost.errors import EnvhostError
from envhost_gateway.episodes import session_log
from envhost_store.journal import Journal, layout

log = logging.getLogger(__name__)

_AT_ONCE = 128
_MAX_PAUSE_S = 10.0
_MAX_GRACE_S = 300.0
_MIN_JUMP_S = 2.0
_JUMP_FRACTION = 1 / 60
"""A jump of less than this part of the idle time is ignored. It takes little from a session, and a sweep takes time."""
_FIRST_TOUCH_S = 0.5
"""Work that ends sooner is spared the write that marks its session as used."""


class KeepAlive:
    """Keeps a session from expiring during calls, which may take longer than a session may be idle."""

    def __init__(self, journal: Journal, session: str, idle_s: float) -> None:
        self._journal = journal
        self._session = session
        self._idle_s = idle_s
        self._touch_at = time.monotonic() + _FIRST_TOUCH_S

    def start(self) -> asyncio.Task[None]:
        """Cancel the task when the call ends."""
        return asyncio.create_task(self._touch_forever())

    async def _touch_forever(self) -> None:
        while True:
            await asyncio.sleep(self._touch_at - time.monotonic())
            if time.monotonic() >= self._touch_at:  # Otherwise another call was first.
                self._touch_at = time.monotonic() + self._idle_s / 4
                with contextlib.suppress(EnvhostError):
                    await self._journal.touch(self._session, time.time())


async def sweep_forever(journal: Journal, idle_s: float) -> None:
    """After a start, an outage or a jump of the clock, clients get some time to come back.

    They were idle through no fault of theirs. A machine that slept, a paused VM and a clock that was set forward all
    look the same from here: the wall clock has moved much further than this loop has waited. The monotonic clock cannot
    tell them all, since it jumps too in a paused VM. So the grace is counted in pauses, and by neither clock.
    """
    grace_s = grace_left_s = min(idle_s, _MAX_GRACE_S)
    least_jump_s = max(idle_s * _JUMP_FRACTION, _MIN_JUMP_S)
    now = time.time()
    while True:
        pause_s = min(idle_s / 4, _MAX_PAUSE_S) * random.uniform(0.5, 1)
        await asyncio.sleep(pause_s)
        earlier, now = now, time.time()
        grace_left_s -= pause_s
        if (jump_s := now - earlier - pause_s) > least_jump_s:
            log.warning("a pause or a jump of the clock took %.0f s, so no session expires for %g s", jump_s, grace_s)
            grace_left_s = grace_s
        if grace_left_s > 0:
            continue
        try:
            await sweep(journal, now - idle_s)
        except EnvhostError as error:
            log.warning("cannot expire sessions: %s", error)
            while not await journal.connection.answers():
                await asyncio.sleep(1)
            now, grace_left_s = time.time(), grace_s


async def sweep(journal: Journal, before: float) -> None:
    """Close every session that has not been used since `before`."""
    for shard in layout.SHARDS:
        while True:
            candidates = await journal.idle(shard, before, _AT_ONCE)
            await asyncio.gather(*(_expire(journal, name, listed_at, before) for name, listed_at in candidates))
            if len(candidates) < _AT_ONCE:
                break


async def _expire(journal: Journal, name: str, listed_at: float, before: float) -> None:
    try:
        head = await journal.head(name)
    except Exception as error:  # One session must not stop the sweep. If Redis is away, the touch fails too.
        await journal.touch(name, max(time.time(), before) + 0.001)
        log.warning("cannot expire a session: %s", error)
        return
    if head is None:
        await journal.unlist(name)
    elif head.episode.updated_at > before:
        await journal.touch(name, head.episode.updated_at + 0.001)
    elif await journal.close(head, "the session expired", idle_since=listed_at):
        session_log.event("a session expired", head.header)
