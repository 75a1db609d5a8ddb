"""Creates, resets, reads and closes sessions."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages, session_log
from envhost_gateway.episodes.calls import StepCalls
from envhost_gateway.episodes.core import MAX_TRIES, Core, contention_error
from envhost_gateway.episodes.disconnects import CallerDisconnected, cancel_on_disconnect
from envhost_gateway.episodes.receipts import digest_of, first_reply, receipt_for
from envhost_gateway.episodes.session_cache import SessionPosition
from envhost_gateway.episodes.step import wait_for_unnumbered_steps
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_store.decoding import is_stand_in
from envhost_store.graders import find_grader
from envhost_store.journal import Head, Position, layout
from envhost_store.records import COMPACT_FORMAT, FORFEITED, NULL, Header, StepRecord


class _Reset:
    """A reset whose options have been checked."""

    def __init__(self, request: messages.ResetBody, alias: str | None) -> None:
        absent = request.options in (wire.EMPTY, NULL)
        self._options = {} if absent else parsing.read_object(request.options, "options", limits.OPTIONS_BYTES)
        self._request = request
        self._alias = alias

    def digest(self, operation: str) -> str:
        asked = self._request
        what = (asked.task, asked.split or "train", asked.seed, self._options, asked.labels or {}, asked.graders or [])
        return digest_of(operation, *what)

    @contextlib.asynccontextmanager
    async def running(
        self, core: Core, ref: SessionRef, env: str, previous: Header | None
    ) -> AsyncIterator[tuple[Header, StepRecord]]:
        """Run the reset on a backend, and yield the new episode's header and step 0. The `with` block commits them."""
        backend = await core.backends.find(env)
        if not backend.description.makes_calls:
            yield await self._run(core, ref, env, backend, previous, None)
            return
        # This reset may make paid model calls. Check the session quota before it runs, and count it as a step.
        if previous is None:
            await ref.caller.admit_sessions([ref.session_id], hold=False)
        await ref.caller.admit_step()
        attempt = digest_of(previous and previous.episode_id, self._request.request_id, self.digest(env))
        calls = StepCalls(core, env, ref.name, core.journal.pending_calls.of_reset(ref.name, attempt))
        try:
            yield await self._run(core, ref, env, backend, previous, calls)
        except EnvhostError as error:
            calls.end(error)
            raise
        calls.end()

    async def _run(
        self, core: Core, ref: SessionRef, env: str, backend: Backend, previous: Header | None, calls: StepCalls | None
    ) -> tuple[Header, StepRecord]:
        request = self._request
        graders = [find_grader(backend.description, name).name for name in dict.fromkeys(request.graders or ())]
        header = Header(
            episode_id=layout.new_episode_id(layout.shard_of(ref.name)),
            owner=ref.caller.owner,
            session_id=ref.session_id,
            created_at=0,
            env=env,
            env_version=backend.description.version,
            task=request.task,
            split=request.split or "train",
            seed=backend.draw_seed(previous) if request.seed is None else request.seed,
            options=Raw(wire.encode(self._options)),
            labels=request.labels or {},
            graders=graders,
            alias=self._alias,
        )
        header = backend.complete(header, previous)
        if graders:
            await ref.caller.admit_grade(header.episode_id)
        asking = backend.ask_and_identify(wire.ResetRequest(header.spec), header.owner, header, calls=calls)
        try:
            # On a stateful backend, cancel the reset if the client disconnects. Otherwise its unused episode would
            # occupy a slot until it expired.
            began, server = await (asking if backend.capabilities.stateless else cancel_on_disconnect(asking))
        except CallerDisconnected:
            raise
        except EnvhostError as error:
            core.meters[env].errors[error.code] += 1
            session_log.failure("reset", ref, env, error)
            await core.failures.record(header, 0, error)
            raise
        header = replace(header, task=began.task, created_at=time.time())
        header = replace(header, env_version=server.version, code_digest=server.code_digest)
        if began.row:
            header = replace(header, format=COMPACT_FORMAT, seed=began.row.index, row=_own_copy(began.row))
        return header, StepRecord.of(header.env_version, next(core.tokens), header.created_at, NULL, began.turn)


def _own_copy(row: wire.Row) -> wire.Row:
    """Copy the row's values. A `Raw` refers to the whole frame that it arrived in, and would keep that in memory."""
    return replace(row, values=row.values.copy())


def _on_started(core: Core, ref: SessionRef, header: Header, first: StepRecord) -> StepResult:
    result = StepResult.of(header, 0, first)
    core.session_cache.put(ref, SessionPosition.of(result, core.backends.serving(header.env, header.env_version)))
    core.meters[header.env].episodes += 1
    session_log.event("an episode began", header)
    return result


async def create(core: Core, caller: Caller, request: messages.CreateBody) -> StepResult:
    """Create a session. A retry returns the original result, if it has the same `session_id` or else `request_id`."""
    session_id = request.session_id or (request.request_id and digest_of(caller.owner, request.request_id))
    ref = SessionRef(caller, messages.check_session_id(session_id or layout.new_session_id()))
    pending = _Reset(request, None)
    for _ in range(MAX_TRIES):
        if session_id and (head := await core.session_cache.find(ref)):
            if head.creation is None or head.creation.digest != pending.digest(request.env):
                message = f"session {session_id!r} exists with a different body; reset it, close it, or use another id"
                raise EnvhostError("conflict", message)
            return await core.result_of(head.creation.episodes[0][1], 0)
        if result := await _create(core, ref, request.env, pending):
            return result
    raise contention_error()


async def _create(core: Core, ref: SessionRef, env: str, pending: _Reset) -> StepResult | None:
    async with pending.running(core, ref, env, None) as (header, first):
        await ref.caller.admit_sessions([ref.session_id])
        if await core.journal.create(header, first, receipt_for(pending.digest(env), 0, [header]), ref.nameless):
            return _on_started(core, ref, header, first)
    return None


async def reset(
    core: Core, ref: SessionRef, request: messages.ResetBody, alias: str | None = None, may_create: bool = False
) -> StepResult:
    """Start a new episode in a session. With `may_create`, a missing session is created in `ref.env`."""
    pending, request_id = _Reset(request, alias), request.request_id
    cached = core.session_cache.get(ref)
    old: Position | None = cached if cached and cached.backend and _can_reset_speculatively(cached.backend) else None
    for _ in range(MAX_TRIES):
        if old is None:
            old = await (core.session_cache.find(ref) if may_create else core.session_cache.load(ref))
            if old and request_id and (receipt := await core.journal.receipt(ref.name, request_id)):
                return (await first_reply(core, receipt, pending.digest("reset")))[0]
        if old is None:
            messages.check_session_id(ref.session_id)
            if result := await _create(core, ref, ref.env or "", pending):
                return result
            continue
        async with pending.running(core, ref, old.header.env, old.header) as (header, first):
            named = (request_id, receipt_for(pending.digest("reset"), 0, [header])) if request_id else None
            if await core.journal.reset(old, header, first, named):
                return _on_started(core, ref, header, first)
        old = None
    raise contention_error()


async def try_reset(core: Core, caller: Caller, backend: Backend, request: messages.ResetBody) -> None:
    """Validate a reset by running it and discarding the result.

    The check is skipped if the backend is down, or if the reset would occupy a slot or make paid calls.
    """
    if backend.replicas and _can_reset_speculatively(backend):
        ref = SessionRef(caller, layout.new_session_id())
        async with _Reset(request, None).running(core, ref, backend.description.name, None):
            return


def _can_reset_speculatively(backend: Backend) -> bool:
    """Return whether it is harmless to run a reset whose result may be discarded, such as a retry.

    On a stateful backend, such a reset would end the live episode. With recorded calls, it would cost money.
    """
    return backend.capabilities.stateless and not backend.description.makes_calls


async def _load_and_touch(core: Core, ref: SessionRef) -> Head:
    head = await core.session_cache.load(ref)
    await core.journal.touch(ref.name, time.time())
    return head


async def latest(core: Core, ref: SessionRef) -> StepResult:
    """Return the session's last step. Reading it restarts the session's idle timeout."""
    return StepResult.latest(await _load_and_touch(core, ref))


async def progress(core: Core, ref: SessionRef) -> tuple[Head, dict[str, Any]]:
    """Return the session, and the fields of its state that the environment makes public.

    A client that lost a response uses this to learn whether its step was applied. It therefore first waits for the
    session's unnumbered steps that are running on this gateway.
    """
    await wait_for_unnumbered_steps(core, ref)
    head = await _load_and_touch(core, ref)
    if is_stand_in(head.episode.steps[-1]):
        return head, {}
    position, header = SessionPosition.at(head), head.header
    backend = await core.backends.find(header.env, head.episode.steps[-1].env_version)
    fields = await backend.ask(wire.ProgressRequest(position.scenario_key, position.state), header.owner, header)
    return head, fields if isinstance(fields, dict) else {}


async def forfeit(core: Core, ref: SessionRef) -> messages.Forfeit:
    """Return the reward for abandoning the session's episode now. The episode is not changed."""
    await wait_for_unnumbered_steps(core, ref)
    head = await _load_and_touch(core, ref)
    position, header, last = SessionPosition.at(head), head.header, head.episode.steps[-1]
    if last.turn.done:
        return messages.Forfeit(0.0)
    backend = await core.backends.find(header.env, last.env_version)
    if is_stand_in(last) or not backend.description.has_abandonment_reward:
        return messages.Forfeit(backend.description.default_forfeit)
    reward = await backend.ask(wire.ForfeitRequest(position.scenario_key, position.state), header.owner, header)
    if not isinstance(reward, float):
        raise EnvhostError("environment_failed", f"{header.env}'s abandonment reward is not a number")
    return messages.Forfeit(reward)


async def close(core: Core, ref: SessionRef, cause: str | None = None) -> None:
    """Close a session if it exists. With a `cause`, an unfinished episode is recorded as forfeited for that cause."""
    reason = FORFEITED + cause if cause else "the session was closed"
    old: Position | None = core.session_cache.get(ref)
    core.session_cache.discard(ref)
    for _ in range(MAX_TRIES):
        old = old or await core.session_cache.find(ref)
        if old is None:
            return
        if await core.journal.close(old, reason):
            session_log.event("a session was closed", old.header)
            return
        old = None
    raise contention_error()
