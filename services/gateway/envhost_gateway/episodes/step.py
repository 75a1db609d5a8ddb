"""The committed step: run it on a replica, append it to the journal, and only then reply.

The usual step is three callbacks, with no task and no read: `__init__`, `answered`, `settled`. Anything else, such as a
retry, a conflict or a cold cache, goes through `_decide`, which asks Redis.
"""

import asyncio
from collections.abc import Callable
from time import time as now

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_backends.replicas.link import Call
from envhost_backends.replicas.pool import Pool, error_of
from envhost_gateway import limits
from envhost_gateway.episodes import events
from envhost_gateway.episodes.core import MOST_TRIES, Core, contended
from envhost_gateway.episodes.cursors import Cursor, Moment, Ref
from envhost_gateway.episodes.messages import checked_actions
from envhost_store.journal import Head, layout
from envhost_store.records import FORMAT, StepRecord
from envhost_store.replays import canonical

_OVERTAKEN_S = 0.5
"""A session that moved this long after a step arrived has a caller who gave that step up. It allows for clock skew."""

Reply = Callable[[Moment | EnvhostError], None]


class Step(Call):
    __slots__ = (
        "_action", "_core", "_count", "_episode_id", "_failures", "_last", "_ref", "_reply", "_started", "_tries",
        "_wanted", "cursor", "key", "number", "records",
    )  # fmt: skip

    _then: list[Raw] | None = None

    def __init__(
        self, core: Core, ref: Ref, action: bytes | Raw, wanted: int | None, episode_id: str | None, reply: Reply
    ) -> None:
        """Begin the step, or raise if it is refused at once. Otherwise `reply` is called exactly once, later."""
        if core.room_for <= 0:
            raise limits.overloaded("operations under way")
        self._action = checked_actions[bytes(action)]
        core.room_for -= 1
        self._core = core
        self._ref = ref
        self._wanted = wanted
        self._episode_id = episode_id
        self._reply = reply
        self._tries = 0
        self._started = now()
        if wanted is None:
            core.unnumbered.add(ref.session_id)
        cursor = core.cursors.guess(ref)
        if not ref.caller.spend_step():
            core.spawn(self._within_quota(), self._decided)
        elif (
            cursor is not None
            and not cursor.over
            and (wanted is None or wanted == cursor.step + 1)
            and (episode_id is None or episode_id == cursor.header.episode_id)
            and (pool := cursor.pool or core.fleet.serving(cursor.header.env, cursor.header.env_version))
            and pool.links
        ):
            self._run(cursor, pool)
        else:
            core.spawn(self._decide(), self._decided)

    def _run(self, cursor: Cursor, pool: Pool) -> None:
        self.cursor = cursor
        self.number = number = cursor.step + 1
        self.affinity = cursor.affinity
        self.request = wire.Step(cursor.scene, cursor.state, self._action, number, self._then)
        cursor.pool = pool
        pool.submit(self)

    def whole_spec(self) -> bytes:
        return self.cursor.header.spec()

    def answered(self, answer: wire.Answer) -> None:
        core, cursor = self._core, self.cursor
        if type(answer) is not wire.Turn or (answer.reward is None and cursor.header.env not in core.fleet.foreign):
            failure = answer if type(answer) is wire.Failure else wire.Failure("environment_failed", "no outcome came")
            core.spawn(self._decide(error_of(failure)), self._decided)
            return
        self._commit([StepRecord(FORMAT, cursor.header.env_version, next(core.tokens), now(), self._action, answer)])

    def _commit(self, records: list[StepRecord]) -> None:
        journal = self._core.journal
        self._last, self._count, self._failures = records[-1], len(records), journal.connection.failures
        if self._last.turn.done:
            self._core.spawn(journal.finish(self.cursor.header, self.number, *records), self.settled)
        else:
            self.key, self.records = self.cursor.key, list(map(encode, records))
            journal.appends.submit(self)

    @property
    def shard(self) -> int:
        return layout.episode_shard(self.cursor.header.episode_id)

    def settled(self, result: bool | EnvhostError) -> None:
        core = self._core
        if result is not True:
            return self._decided(result) if result else core.spawn(self._after_refusal(), self._decided)
        cursor, count, turn = self.cursor, self._count, self._last.turn
        number = self.number + count - 1
        if cursor.step < number:
            state = turn.state.copy()
            if len(state) > len(cursor.state):
                core.cursors.grew(len(state) - len(cursor.state))
            cursor.step, cursor.state, cursor.over = number, state, turn.done
        meter = core.meters[cursor.header.env]
        meter.stepped(now() - self._started, count)
        if turn.done:
            meter.endings += 1
        core.room_for += 1
        if self._wanted is None:
            core.unnumbered.discard(self._ref.session_id)
        return self._reply(Moment(cursor.header, number, turn))

    async def _within_quota(self) -> Moment | None:
        await self._ref.caller.wait_to_step()
        return await self._decide()

    async def _after_refusal(self) -> Moment | None:
        """The commit's condition failed. If Redis was away meanwhile, the record in the way may be this one."""
        if self._core.journal.connection.failures != self._failures:
            last = self.number + self._count - 1
            found = await self._core.history.read(self.cursor.header.episode_id, last, last)
            if found and found.steps and found.steps[0].token == self._last.token:
                self.settled(True)
                return None
        return await self._decide()

    async def _decide(self, failure: EnvhostError | None = None) -> Moment | None:
        """The stored step if this is a repeat; None if the step is running. `failure` is what the last run gave."""
        core = self._core
        head = await core.cursors.load(self._ref)
        header, tried = head.header, self.cursor if failure else None
        self.cursor = Cursor.at(head)
        core.cursors.keep(self._ref, self.cursor)
        if self._episode_id not in (None, header.episode_id):
            raise _conflict(f"the session has been reset, and is in episode {header.episode_id}")
        if self._wanted is not None and self._wanted <= head.step:
            return await self._repeat(head, self._wanted)
        _check_open(head)
        if self._wanted not in (None, head.step + 1):
            raise _conflict(f"step {self._wanted} cannot come yet: the next is {head.step + 1}")
        if failure and tried and (tried.header.episode_id, self.number) == (header.episode_id, head.step + 1):
            raise failure
        if self._wanted is None and self._is_overtaken(head):
            raise _conflict("a later request overtook this step, which has no number and was not applied")
        self._tries += 1
        if self._tries > MOST_TRIES:
            raise contended()
        self._run(self.cursor, await core.fleet.pool(header.env, header.env_version))
        return None

    def _is_overtaken(self, head: Head) -> bool:
        reset_while_running = hasattr(self, "number") and head.header.created_at > self._started
        return reset_while_running or head.episode.updated_at > self._started + _OVERTAKEN_S

    async def _repeat(self, head: Head, number: int) -> Moment:
        episode = head.episode
        if number < head.step:
            episode = await self._core.stored(head.header.episode_id, number, number)
        if canonical(episode.steps[0].action) != canonical(self._action):
            raise _conflict(f"step {number} was taken with another action; the next is {head.step + 1}")
        return Moment(head.header, number, episode.steps[0].turn)

    def _decided(self, result: Moment | EnvhostError | None) -> None:
        if result is None:
            return
        if isinstance(result, EnvhostError):
            env = self.cursor.header.env if hasattr(self, "cursor") else ""
            self._core.meters[env].errors[result.code] += 1
            events.failure("step", self._ref, env, result)
        self._core.room_for += 1
        self._core.unnumbered.discard(self._ref.session_id)
        self._reply(result)


async def take_step(
    core: Core, ref: Ref, action: bytes | Raw, wanted: int | None = None, episode_id: str | None = None
) -> Moment:
    """A `Step` for callers that would rather await."""
    future: asyncio.Future[Moment | EnvhostError] = asyncio.get_running_loop().create_future()
    Step(core, ref, action, wanted, episode_id, future.set_result)
    result = await asyncio.shield(future)
    if isinstance(result, EnvhostError):
        raise result
    return result


def _check_open(head: Head) -> None:
    if seal := head.episode.seal:
        raise EnvhostError("episode_lost", f"the episode was lost after step {head.step} ({seal.reason}); reset")
    if head.over:
        raise EnvhostError("episode_over", f"the episode ended at step {head.step}; reset to begin another")


def _conflict(cause: str) -> EnvhostError:
    return EnvhostError("conflict", f"{cause}; fetch the session's latest result and go on from there")
