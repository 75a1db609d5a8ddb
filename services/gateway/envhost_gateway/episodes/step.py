"""Runs a step on a backend, commits it to the journal, and only then replies.

An ordinary step passes through the callbacks `start`, `_answered` and `_committed`. It creates no asyncio task and
reads nothing from Redis. Every other case, such as a retry, a conflict, a failure or an uncached session, also passes
through `_check`.
"""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from time import time as now

from msgspec import Raw

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend, Call, error_of
from envhost_gateway import limits
from envhost_gateway.episodes import session_log, traces
from envhost_gateway.episodes.calls import StepCalls
from envhost_gateway.episodes.core import MAX_TRIES, Core, contention_error
from envhost_gateway.episodes.receipts import digest_of
from envhost_gateway.episodes.session_cache import SessionPosition
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_store.decoding import is_stand_in
from envhost_store.journal import Head
from envhost_store.records import COMPACT_FORMAT, NO_TRACE, StepRecord
from envhost_store.replays import canonical

_OVERTAKEN_S = 0.5
"""If the session changed more than this long after an unnumbered step arrived, the client is assumed to have given up
on that step. The margin allows for clock skew between gateways."""

Reply = Callable[[StepResult | EnvhostError], None]


class StepState(Enum):
    NEW = auto()
    CHECKING = auto()
    """The session is being read from Redis. The next state is RUNNING, or DONE for a retry or an error."""
    RUNNING = auto()
    """A backend is running the step. The next state is COMMITTING, or CHECKING if the step fails."""
    COMMITTING = auto()
    """The result is being appended to the journal. The next state is DONE, or CHECKING if the session has changed."""
    DONE = auto()


class Step:
    """One step request in progress.

    `number` and `episode_id` are optional preconditions: the number that the step must have, and the episode that the
    session must be in.
    """

    _position: SessionPosition
    """The session's position at the start of the step's latest attempt."""

    def __init__(
        self,
        core: Core,
        ref: SessionRef,
        action: bytes | Raw,
        number: int | None = None,
        episode_id: str | None = None,
        trace: Raw = NO_TRACE,
    ) -> None:
        self.state = StepState.NEW
        self._core = core
        self._ref = ref
        self._action = Raw(wire.encode(parsing.read_object(action, "action", limits.ACTION_BYTES)))
        self._trace = traces.checked(trace, ref.caller) if trace else NO_TRACE
        self._number = number
        self._episode_id = episode_id
        self._env = ""
        self._runs = 0
        self._calls: StepCalls | None = None

    def start(self, reply: Reply) -> None:
        """Start the step, and call `reply` exactly once when it ends. Raise instead if the gateway is overloaded."""
        core = self._core
        core.begin_operation()
        self._reply, self._arrived_at = reply, now()
        if self._number is None:
            core.unnumbered_steps[self] = self._ref.name
        position = core.session_cache.get(self._ref)
        if not self._ref.caller.spend_step():
            self._begin_check(needs_quota=True)
        elif position and self._is_next(position) and position.backend and position.backend.replicas:
            self._run(position, position.backend)
        else:
            self._begin_check()

    def _is_next(self, position: SessionPosition) -> bool:
        is_in_episode = self._episode_id in (None, position.header.episode_id)
        return is_in_episode and not position.over and self._number in (None, position.step + 1)

    def _run(self, position: SessionPosition, backend: Backend) -> None:
        self.state, self._position, self._env = StepState.RUNNING, position, position.header.env
        self._runs += 1
        request = wire.StepRequest(position.scenario_key, position.state, self._action, position.step + 1)
        if backend.description.makes_calls:
            place = self._ref.name, position.header.episode_id, request.number
            results = self._core.journal.pending_calls.of_step(*place, digest_of(canonical(self._action)))
            self._calls = StepCalls(self._core, self._env, self._ref.name, results, position.snapshot)
        self._call = Call(request, position.header.owner, position.header, self._answered, calls=self._calls)
        self._backend = backend
        backend.submit(self._call)

    def _answered(self, answer: wire.Answer) -> None:
        server = self._call.answered_by or self._backend.description
        del self._call  # The call refers back to this step, so break the reference cycle.
        if type(answer) is wire.Turn:
            self.state, header = StepState.COMMITTING, self._position.header
            answer.snapshot = answer.snapshot or self._position.snapshot
            digest = None if server.code_digest == header.code_digest else server.code_digest
            record = StepRecord.of(
                server.version, next(self._core.tokens), now(), self._action, answer, digest, self._trace
            )
            # Mark the record as format 2. A gateway that knows only format 1 would send this state to the version that
            # started the episode.
            if server.version != header.env_version:
                record.format = COMPACT_FORMAT
            self._record = record
            self._core.journal.append(header, self._position.step + 1, record, self._committed)
        else:
            assert isinstance(answer, wire.Failure)
            failure = error_of(answer)
            if self._calls:
                self._calls.end(failure)
            self._begin_check(failure)

    def _committed(self, stored: bool | EnvhostError) -> None:
        if self._calls:
            self._calls.end(stored if isinstance(stored, EnvhostError) else None)
        if stored is not True:
            return self._finish(stored) if stored else self._begin_check()
        position, turn, version = self._position, self._record.turn, self._record.env_version
        if position.backend and position.backend.description.version == version:
            self._core.session_cache.advance(self._ref, position, turn)
        else:  # Another version ran this step, so the cached backend is wrong for the next step.
            self._core.session_cache.discard(self._ref)
        self._core.meters[self._env].record_step(now() - self._arrived_at, turn.done)
        return self._finish(StepResult(position.header, position.step + 1, turn, version))

    def _finish(self, result: StepResult | EnvhostError) -> None:
        self.state = StepState.DONE
        if isinstance(result, EnvhostError):
            self._core.meters[self._env].errors[result.code] += 1
            session_log.failure("step", self._ref, self._env, result)
        self._core.end_operation()
        self._core.unnumbered_steps.pop(self, None)
        self._reply(result)

    def _begin_check(self, failure: EnvhostError | None = None, needs_quota: bool = False) -> None:
        def checked(result: tuple[SessionPosition, Backend] | StepResult | EnvhostError) -> None:
            self._run(*result) if isinstance(result, tuple) else self._finish(result)

        self.state = StepState.CHECKING
        self._core.spawn(self._check(failure, needs_quota), checked)

    async def _check(
        self, failure: EnvhostError | None, needs_quota: bool
    ) -> tuple[SessionPosition, Backend] | StepResult:
        """Read the session from Redis, and decide what to do with the step.

        Args:
            failure: The error of the previous attempt, if it failed. It is raised only if that attempt ran from the
                session's real position. An attempt that ran from a stale cache entry is retried.
            needs_quota: Whether the step must still be counted against the caller's quota.

        Returns:
            The position and the backend to run the step with, or the stored result if the step is a retry.
        """
        if needs_quota:
            await self._ref.caller.wait_to_step()
        head = await self._core.session_cache.load(self._ref)
        header, self._env, version = head.header, head.header.env, head.episode.steps[-1].env_version
        position = SessionPosition.at(head, self._core.backends.serving(header.env, version))
        self._core.session_cache.put(self._ref, position)
        if self._episode_id not in (None, header.episode_id):
            raise _conflict(f"the session has been reset, and is in episode {header.episode_id}")
        if self._number is not None and self._number <= head.step:
            return await self._repeat(head, self._number)
        _check_open(head)
        if self._number not in (None, head.step + 1):
            raise _conflict(f"step {self._number} is out of order: the next is {head.step + 1}")
        if failure and (self._position.header.episode_id, self._position.step) == (header.episode_id, head.step):
            await self._core.failures.record(header, head.step + 1, failure)
            raise failure
        if self._number is None and self._is_overtaken(head):
            raise _conflict("a later request overtook this step, which has no number and was not applied")
        if self._runs >= MAX_TRIES:
            raise contention_error()
        return position, position.backend or await self._core.backends.find(header.env, version)

    def _is_overtaken(self, head: Head) -> bool:
        """Return whether a later request has changed the session since this step arrived.

        An update time in the future is ignored, because it means that the clock has been set back.
        """
        reset_while_running = self._runs > 0 and head.header.created_at > self._arrived_at
        return reset_while_running or self._arrived_at < head.episode.updated_at - _OVERTAKEN_S < now()

    async def _repeat(self, head: Head, number: int) -> StepResult:
        """Return the stored result of a retried step. Raise `conflict` if the stored step has a different action."""
        episode = head.episode
        if number < head.step:
            episode = await self._core.stored(head.header.episode_id, number, number)
        if is_stand_in(episode.steps[0]):
            _check_open(head)
        if canonical(episode.steps[0].action) != canonical(self._action):
            raise _conflict(f"step {number} was already taken with a different action; the next is {head.step + 1}")
        await traces.keep_calls_of_repeat(
            self._core, self._ref.caller, head.header, episode.steps[0].trace, self._trace
        )
        return StepResult.of(head.header, number, episode.steps[0])


async def take_step(
    core: Core,
    ref: SessionRef,
    action: bytes | Raw,
    number: int | None = None,
    episode_id: str | None = None,
    trace: Raw = NO_TRACE,
) -> StepResult:
    """Run a `Step` and return its result. The step continues even if the awaiting task is cancelled."""
    future: asyncio.Future[StepResult | EnvhostError] = asyncio.get_running_loop().create_future()
    Step(core, ref, action, number, episode_id, trace).start(future.set_result)
    result = await asyncio.shield(future)
    if isinstance(result, EnvhostError):
        raise result
    return result


async def wait_for_unnumbered_steps(core: Core, ref: SessionRef) -> None:
    """Wait for the session's unnumbered steps that are currently running on this gateway."""
    session = ref.name
    for step in [step for step, name in core.unnumbered_steps.items() if name == session]:
        while step.state is not StepState.DONE:
            await asyncio.sleep(0.01)


def _check_open(head: Head) -> None:
    if seal := head.episode.seal:
        raise EnvhostError("episode_lost", f"the episode was lost after step {head.step} ({seal.reason}); reset")
    if head.over:
        raise EnvhostError("episode_over", f"the episode ended at step {head.step}; reset to begin another")


def _conflict(cause: str) -> EnvhostError:
    return EnvhostError("conflict", f"{cause}; fetch the session's latest result and continue from there")
