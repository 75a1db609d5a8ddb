"""Finds out whether a server is deterministic, by replaying episodes that have ended.

Replaying part of an episode proves little, because a random choice made at the reset may not have affected any outcome
yet. Actions may have side effects, so an episode is audited automatically only if it has already been replayed once, as
every fork has.
"""

import asyncio
import contextlib
from collections import defaultdict

from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.replay import Diverged, replay
from envhost_backends.proxy.slots import SlotAllocator
from envhost_backends.proxy.upstream import Disconnected, ServerFull
from envhost_store.history import History
from envhost_store.records import Episode

_POLL_EVERY_S = 0.1
_COMMIT_S = 10.0
_MAX_WAITING = 64


class Auditor:
    def __init__(self, catalog: Catalog, history: History, slots: SlotAllocator) -> None:
        self._catalog = catalog
        self._history = history
        self._slots = slots
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()

    async def grade(self, registration: Registration, episode_id: str) -> dict[str, object]:
        """Replay an episode, and return the details of the `replay` grade."""
        episode = await self._history.read(episode_id)
        if episode is None:
            raise EnvhostError("not_found", "the episode is no longer kept")
        return await self._compare(registration, episode, may_queue=True)

    def schedule(self, registration: Registration, episode_id: str, last_reward: float | None) -> None:
        """Schedule an audit of an episode whose last step is about to be committed.

        The audit runs only if it could help to decide whether the server is deterministic, and the server has a free
        slot.
        """
        if registration.needs_match(last_reward) and len(self._tasks) < _MAX_WAITING:
            self._tasks.add(task := asyncio.create_task(self._audit(registration, episode_id, last_reward)))
            task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _audit(self, registration: Registration, episode_id: str, last_reward: float | None) -> None:
        with contextlib.suppress(EnvhostError, TimeoutError):
            async with self._turns[registration.name]:
                episode = await self._wait_until_ended(episode_id)
                backend = self._catalog.proxies.get(registration.name)
                is_served = backend and backend.description.version == episode.header.env_version
                if backend and is_served and backend.registration.needs_match(last_reward):
                    await self._compare(backend.registration, episode, may_queue=False)

    async def _wait_until_ended(self, episode_id: str) -> Episode:
        async with asyncio.timeout(_COMMIT_S):
            while (episode := await self._history.read(episode_id)) is None or episode.status == "live":
                await asyncio.sleep(_POLL_EVERY_S)
        return episode

    async def _compare(self, registration: Registration, episode: Episode, may_queue: bool) -> dict[str, object]:
        try:
            await (await replay(self._slots, registration, episode, may_queue)).close()
        except Diverged as divergence:
            await self._catalog.record_replay(registration, Registration.after_difference)
            return divergence.details
        except (Disconnected, ServerFull):
            raise EnvhostError("environment_failed", "the server closed the socket during the replay") from None
        if (last := episode.steps[-1].turn).done:
            await self._catalog.record_replay(registration, lambda known: known.after_whole_match(last.reward))
        return {"same": True, "steps": episode.last}
