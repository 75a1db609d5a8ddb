"""The queue of sampled episodes that wait to be replayed, and the mismatches that their replays found.

These replays are not grades, and users do not see them as jobs. An episode is queued in the transaction that archives
it, and stays queued until its replay has a result, so a worker's death only delays it. Replaying an episode twice is
harmless.
"""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, insert, select, update

from envhost.wire import encode
from envhost_store.archive.database import Database
from envhost_store.archive.entries import DueReplay, Mismatch, MismatchCount, ReplayCount
from envhost_store.archive.tables import EPISODES, MISMATCHES, REPLAYS

MAX_WAITING = 1000

_NEWEST_FIRST = select(REPLAYS.c.episode_id).order_by(REPLAYS.c.queued_at.desc())
_OVERFLOW = select(REPLAYS.c.episode_id).where(REPLAYS.c.episode_id.in_(_NEWEST_FIRST.offset(MAX_WAITING)))
_DROP_OVERFLOW = delete(REPLAYS).where(REPLAYS.c.episode_id.in_(_OVERFLOW.with_for_update(skip_locked=True)))


def queue_replays(connection: Connection, episode_ids: Sequence[str]) -> None:
    """Queue episodes, and drop the oldest if too many are waiting. This never waits for another worker's row lock."""
    now = time.time()
    rows = [{"episode_id": each, "tries": 0, "queued_at": now, "due_at": 0} for each in episode_ids]
    connection.execute(insert(REPLAYS), rows)
    connection.execute(_DROP_OVERFLOW)


class Replays:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, lease_s: float) -> DueReplay | None:
        """Lease the newest due episode for `lease_s`. The newest best reflects the replicas' current behaviour."""
        now, episode, tries = time.time(), EPISODES.c, (REPLAYS.c.tries + 1).label("tries")
        newest = (
            select(episode.episode_id, episode.env, episode.env_version, episode.last_step, tries)
            .join_from(REPLAYS, EPISODES, REPLAYS.c.episode_id == episode.episode_id)
            .where(REPLAYS.c.due_at <= now)
            .order_by(REPLAYS.c.queued_at.desc())
            .limit(1)
        )
        while rows := self._database.rows(newest):
            due = DueReplay(**rows[0]._asdict())
            is_free = (REPLAYS.c.episode_id == due.episode_id, REPLAYS.c.due_at <= now)
            with self._database.writing() as connection:
                taking = update(REPLAYS).where(*is_free).values(tries=due.tries, due_at=now + lease_s)
                if connection.execute(taking).rowcount:
                    return due
        return None

    def postpone(self, due: DueReplay, seconds: float) -> None:
        """Extend the lease, or schedule the next attempt."""
        is_held = (REPLAYS.c.episode_id == due.episode_id, REPLAYS.c.tries == due.tries)
        with self._database.writing() as connection:
            connection.execute(update(REPLAYS).where(*is_held).values(due_at=time.time() + seconds))

    def finish(self, due: DueReplay, mismatch: Mismatch | None = None) -> None:
        """Remove an episode from the queue, and record its mismatch, if any. An earlier mismatch is not overwritten."""
        with self._database.writing() as connection:
            is_kept = select(EPISODES.c.episode_id).where(EPISODES.c.episode_id == due.episode_id).with_for_update()
            if mismatch and connection.execute(is_kept).first():
                row = {name: getattr(due, name) for name in ("episode_id", "env", "env_version")}
                row |= {name: getattr(mismatch, name) for name in ("found_at", "repeatable", "recycled")}
                row["mismatch"] = encode(mismatch).decode()
                connection.execute(self._database.insert(MISMATCHES).on_conflict_do_nothing(), row)
            connection.execute(delete(REPLAYS).where(REPLAYS.c.episode_id == due.episode_id))

    def recycles(self, env: str, version: str, within_s: float) -> list[float]:
        """Return the recent times at which a mismatch made this version's replicas recycle their processes."""
        column = MISMATCHES.c
        recent = select(column.found_at).where(column.found_at > time.time() - within_s, column.recycled)
        return [at for (at,) in self._database.rows(recent.where(column.env == env, column.env_version == version))]

    def count(self, within_s: float) -> ReplayCount:
        """Count the waiting episodes and each environment's recent mismatches, for monitoring."""
        column = MISMATCHES.c
        counts = select(
            column.env, func.count(), *(func.count().filter(each) for each in (column.repeatable, column.recycled))
        )
        with self._database.reading() as connection:
            waiting = connection.execute(select(func.count()).select_from(REPLAYS)).scalar_one()
            rows = connection.execute(counts.where(column.found_at > time.time() - within_s).group_by(column.env)).all()
        return ReplayCount(waiting, {env: MismatchCount(*numbers) for env, *numbers in rows})
