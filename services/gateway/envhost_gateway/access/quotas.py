"""Enforces a key's quotas on steps, sessions and grading jobs."""

import asyncio
import time
from collections.abc import Sequence

from envhost.errors import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_store.archive import AsyncArchive
from envhost_store.journal.quotas import Quotas, Reservation, Share
from envhost_store.keys import Key

_DRAW_INTERVAL_S = 0.05
"""One draw takes the steps that the quota allows in this time. An empty bucket is checked again after this time."""
_RECOUNT_EVERY_S = 10.0
_HOW_TO_CLOSE = (
    "close some, or wait for them to expire. If a program that died left them open, `envhost sessions list` shows "
    "them, and `envhost sessions close --label NAME=VALUE` (or `--all`) closes them"
)


class StepAllowance:
    """This gateway's local share of a token bucket in Redis, with one token for each step.

    Tokens are drawn several at a time, so that most steps need no request to Redis. They expire after one second.
    """

    def __init__(self, quotas: Quotas, bucket: str, who: str, rate: float) -> None:
        self._quotas = quotas
        self._bucket = bucket
        self._who = who
        self._rate = rate
        self._left = self._waiting = 0
        self._fresh_until = self._empty_until = 0.0
        self._drawing = asyncio.Lock()

    def spend(self) -> bool:
        """Use one local token. Return False if there is none."""
        if not self._left or time.monotonic() > self._fresh_until:
            return False
        self._left -= 1
        return True

    def refund(self) -> None:
        self._left += 1

    async def draw_and_spend(self) -> None:
        """Use one token, drawing more from Redis if necessary. Raise `over_quota` if the bucket is empty."""
        self._waiting += 1
        try:
            async with self._drawing:
                while not self.spend():
                    if time.monotonic() < self._empty_until:
                        quota = f"{self._rate:g} steps a second"
                        raise over_quota(self._who, quota, "slow down", max(1 / self._rate, 0.1))
                    wanted = max(self._waiting, int(self._rate * _DRAW_INTERVAL_S))
                    self._left = await self._quotas.take_steps(self._bucket, self._rate, wanted)
                    self._fresh_until = time.monotonic() + 1
                    if not self._left:
                        self._empty_until = time.monotonic() + _DRAW_INTERVAL_S
        finally:
            self._waiting -= 1


class KeyHolder(Caller):
    """A caller that authenticated with a key. A gateway has one instance for each key."""

    def __init__(self, key: Key, quotas: Quotas, archive: AsyncArchive) -> None:
        super().__init__(key.key_id, key.admin)
        self.key = key
        self.revoked = False
        self.steps_unreported = 0
        self._quotas = quotas
        self._archive = archive
        self._steps = StepAllowance(quotas, key.key_id, key.name, key.max_steps_per_s) if key.max_steps_per_s else None
        self._recount_at = 0.0

    def verify(self) -> None:
        if self.revoked:
            raise EnvhostError("unauthenticated", "this key has been revoked; ask an admin for another")

    def spend_step(self) -> bool:
        if self._steps and not self._steps.spend():
            return False
        self.steps_unreported += 1
        return True

    async def wait_to_step(self) -> None:
        if self._steps:
            await self._steps.draw_and_spend()
        self.steps_unreported += 1

    async def admit_sessions(self, session_ids: Sequence[str], hold: bool = True) -> None:
        if not await self.reserve_sessions(session_ids, None, hold):
            raise too_many_sessions(self.key.name, self.key.max_sessions, len(session_ids), _HOW_TO_CLOSE)

    async def reserve_sessions(self, session_ids: Sequence[str], share: Share | None, hold: bool) -> Reservation:
        """Reserve places for sessions. If the quota seems full, recount the key's sessions and try once more."""
        outcome = await self._quotas.reserve_sessions(self.owner, session_ids, self.key.max_sessions, share, hold)
        if outcome or time.monotonic() < self._recount_at:
            return outcome
        self._recount_at = time.monotonic() + _RECOUNT_EVERY_S
        await self._quotas.recount_sessions(self.owner)
        return await self._quotas.reserve_sessions(self.owner, session_ids, self.key.max_sessions, share, hold)

    async def admit_grade(self, episode_id: str | None = None) -> None:
        if not await self.allowed_grades(1):
            raise over_quota(self.key.name, f"{self.key.max_queued_grades} queued grades", "wait for some to end", 2)

    async def allowed_grades(self, wanted: int) -> int:
        if (most := self.key.max_queued_grades) is None:
            return wanted
        return max(0, min(wanted, most - await self._archive.run(lambda sql: sql.keys.queued_grades(self.owner))))


def over_quota(who: str, quota: str, remedy: str, retry_after: float) -> EnvhostError:
    return EnvhostError("over_quota", f"{who} may have {quota}; {remedy}", retry_after)


def too_many_sessions(who: str, most: int | None, wanted: int, remedy: str) -> EnvhostError:
    if most is not None and wanted > most:
        remedy = f"{wanted} at once can never fit, so request fewer"
    return over_quota(who, f"{most} live sessions", remedy, 1)
