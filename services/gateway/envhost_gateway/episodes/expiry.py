"""Closes idle sessions, so that their episodes are archived.

Every gateway runs the sweep. That is safe because a session is closed only if it has not changed since it was read.
"""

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
"""A clock jump smaller than this fraction of the idle timeout is ignored. Such a jump barely shortens a session's life,
and the time that a sweep itself takes would look like one."""
_FIRST_TOUCH_S = 0.5
"""A call that finishes within this time does not write to Redis to mark its session as used."""


class KeepAlive:
    """Keeps a session from expiring during recorded or proxied calls, which may outlast the idle timeout."""

    def __init__(self, journal: Journal, session: str, idle_s: float) -> None:
        self._journal = journal
        self._session = session
        self._idle_s = idle_s
        self._touch_at = time.monotonic() + _FIRST_TOUCH_S

    def start(self) -> asyncio.Task[None]:
        """Start a task that periodically marks the session as used. Cancel the task when the call ends."""
        return asyncio.create_task(self._touch_forever())

    async def _touch_forever(self) -> None:
        while True:
            await asyncio.sleep(self._touch_at - time.monotonic())
            # Otherwise the task of a concurrent call has just touched the session.
            if time.monotonic() >= self._touch_at:
                self._touch_at = time.monotonic() + self._idle_s / 4
                with contextlib.suppress(EnvhostError):
                    await self._journal.touch(self._session, time.time())


async def sweep_forever(journal: Journal, idle_s: float) -> None:
    """Periodically close the sessions that have been idle for `idle_s` seconds.

    After startup, a Redis outage or a clock jump, no session expires during a grace period. Clients could not use their
    sessions in that time, so they need a chance to come back.

    A suspended machine, a paused VM and a clock that was set forward are detected in the same way: the wall clock has
    advanced much further than this loop has slept. The monotonic clock cannot detect all three, because it also jumps
    in a paused VM. For that reason, the grace period is measured by adding up this loop's sleeps, not with a clock.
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
            log.warning("the clock jumped forward by %.0f s, so no session expires for %g s", jump_s, grace_s)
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
    except Exception as error:
        # One unreadable session must not stop the sweep. If Redis is down, `touch` raises too, and the sweep ends.
        await journal.touch(name, max(time.time(), before) + 0.001)
        log.warning("cannot expire a session: %s", error)
        return
    if head is None:
        await journal.unlist(name)
    elif head.episode.updated_at > before:
        await journal.touch(name, head.episode.updated_at + 0.001)
    elif await journal.close(head, "the session expired", idle_since=listed_at):
        session_log.event("a session expired", head.header)
