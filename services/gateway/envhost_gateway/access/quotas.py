"""Callers that are held to quotas: the holder of a key, and the visitors of a public service."""

import asyncio
import time
from collections.abc import Sequence

from envhost.errors import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_store.archive import AsyncArchive
from envhost_store.journal.quotas import Quotas
from envhost_store.keys import Key

_SHARE_OF_A_SECOND = 0.05
_RECOUNT_EVERY_S = 10.0


class KeyHolder(Caller):
    """One for each key on each gateway. It draws a few steps at a time from the shared bucket, valid for a second."""

    def __init__(self, key: Key, quotas: Quotas, archive: AsyncArchive) -> None:
        super().__init__(key.key_id, key.admin)
        self.revoked = False
        self.steps_unreported = 0
        self._key = key
        self._quotas = quotas
        self._archive = archive
        self._allowance = 0
        self._fresh_until = self._empty_until = self._recount_at = 0.0
        self._waiting = 0
        self._drawing = asyncio.Lock()

    def verify(self) -> None:
        if self.revoked:
            raise EnvhostError("unauthenticated", "this key has been revoked; ask an admin for another")

    def spend_step(self) -> bool:
        if self._key.max_steps_per_s is not None:
            if not self._allowance or time.monotonic() > self._fresh_until:
                return False
            self._allowance -= 1
        self.steps_unreported += 1
        return True

    async def wait_to_step(self) -> None:
        rate = self._key.max_steps_per_s or 1.0
        self._waiting += 1
        try:
            async with self._drawing:
                while not self.spend_step():
                    if time.monotonic() < self._empty_until:
                        raise self._over(f"{rate:g} steps a second", "slow down", max(1 / rate, 0.1))
                    wanted = max(self._waiting, int(rate * _SHARE_OF_A_SECOND))
                    self._allowance = await self._quotas.take_steps(self.owner, rate, wanted)
                    self._fresh_until = time.monotonic() + 1
                    if not self._allowance:
                        self._empty_until = time.monotonic() + _SHARE_OF_A_SECOND
        finally:
            self._waiting -= 1

    async def admit_sessions(self, session_ids: Sequence[str]) -> None:
        most = self._key.max_sessions
        if await self._quotas.reserve_sessions(self.owner, session_ids, most):
            return
        if time.monotonic() > self._recount_at:
            self._recount_at = time.monotonic() + _RECOUNT_EVERY_S
            await self._quotas.recount_sessions(self.owner)
            if await self._quotas.reserve_sessions(self.owner, session_ids, most):
                return
        raise self._over(f"{most} live sessions", "close some, or wait for them to expire", 1)

    async def admit_grade(self) -> None:
        most = self._key.max_queued_grades
        if most is not None and await self._archive.run(lambda sql: sql.keys.queued_grades(self.owner)) >= most:
            raise self._over(f"{most} queued grades", "wait for some to end", 2)

    def _over(self, quota: str, remedy: str, retry_after: float) -> EnvhostError:
        return EnvhostError("over_quota", f"{self._key.name} may have {quota}; {remedy}", retry_after)


class Visitors(KeyHolder):
    """All the visitors of a public service, as one owner. Only the secrecy of ids keeps them apart."""

    def listed_owner(self) -> str | None:
        raise EnvhostError("forbidden", "a public service lists nothing; ask for an episode by its id")
