"""Moves ended episodes from the journal's outbox to the archive. Redis is trimmed only after SQL has committed."""

import asyncio
import random

from envhost_store.archive import AsyncArchive
from envhost_store.archive.chunks import Packed
from envhost_store.journal import Journal
from envhost_store.journal.outbox import Outbox
from envhost_store.journal.standalone_traces import StoredTrace

_FROM_EACH_SHARD = 128
_BATCH_EPISODES = 512
_CHECKED_AT_ONCE = 500
_BATCH_BYTES = 16 << 20


class Archiver:
    def __init__(self, journal: Journal, archive: AsyncArchive, replay_share: float = 0.0) -> None:
        self._journal = journal
        self._archive = archive
        self._replay_share = replay_share
        self._outbox = Outbox(journal)
        self._failures_when_checked = -1

    async def drain(self) -> bool:
        """Archive the episodes that have waited longest. Return True if more are waiting."""
        if self._failures_when_checked != (failures := self._journal.connection.failures):
            await self._quarantine_revived_episodes()
            self._failures_when_checked = failures
        shards = await self._outbox.waiting(_FROM_EACH_SHARD)
        random.shuffle(shards)  # So that several workers seldom do the same work.
        batch: list[Packed] = []
        size = 0
        for episode_ids in filter(None, shards):
            more = await self._outbox.read(episode_ids)
            await self._move_traces(set(episode_ids).difference(each.tail.header.episode_id for each in more))
            batch += more
            size += sum(chunk.size for each in more for chunk in each.chunks)
            if len(batch) >= _BATCH_EPISODES or size >= _BATCH_BYTES:
                await self._move(batch)
                batch, size = [], 0
        if batch:
            await self._move(batch)
        return any(len(episode_ids) >= _FROM_EACH_SHARD for episode_ids in shards)

    async def _quarantine_revived_episodes(self) -> None:
        """Quarantine episodes that are live in Redis but already archived.

        That happens if Redis restarts without its last writes. The archive would never store such an episode's further
        steps, so they must not be acknowledged.
        """
        before = None
        while episode_ids := await self._journal.episode_ids(before, _CHECKED_AT_ONCE):
            before = episode_ids[-1]
            async for tail in self._journal.tails(await self._archived(episode_ids)):
                if tail.status == "live":
                    tail.damage = "Redis has lost its last writes, but the archive has this episode to its end"
                    await self._journal.quarantine(tail)

    async def _archived(self, episode_ids: list[str]) -> list[str]:
        return await self._archive.run(lambda sql: sql.episodes.known(episode_ids))

    async def _move(self, batch: list[Packed]) -> None:
        sample = sample_of(batch, self._replay_share)
        await self._archive.run(lambda sql: sql.episodes.store(batch, to_replay=sample))
        await self._journal.trim(*(each.tail for each in batch))

    async def _move_traces(self, episode_ids: set[str]) -> None:
        """Archive the standalone traces of archived episodes. An episode is in the outbox for as long as it has any."""
        held, taken = self._journal.standalone_traces, dict[str, list[StoredTrace]]()
        for episode_id in episode_ids:
            page, is_here = await held.page(episode_id, 0)
            if page.traces and not is_here:
                taken[episode_id] = page.traces
            if sum(len(each.record) for traces in taken.values() for each in traces) >= _BATCH_BYTES:
                break
        if taken:
            await self._archive.run(lambda sql: sql.standalone_traces.store(taken))
            await asyncio.gather(*(held.remove(*each) for each in taken.items()))


def sample_of(batch: list[Packed], share: float) -> set[str]:
    """Choose a random sample to replay, which no caller can predict.

    Lost episodes may be incomplete, and are skipped.
    """
    return {each.tail.header.episode_id for each in batch if each.tail.status != "lost" and random.random() < share}
