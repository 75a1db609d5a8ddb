"""Creates, resets, reads and closes sessions."""

import asyncio
import secrets
import time
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.backend import FOREIGN_SEEDS, ForeignPool
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import events, messages
from envhost_gateway.episodes.core import MOST_TRIES, Core, contended
from envhost_gateway.episodes.cursors import Cursor, Moment, Ref, affinity_of
from envhost_gateway.episodes.receipts import digest_of, first_reply, receipt_for
from envhost_store.graders import find_grader
from envhost_store.journal import Head, Position, layout
from envhost_store.records import FORMAT, NULL, Header, StepRecord


class _Beginning:
    """A reset, checked, and with its seed drawn."""

    def __init__(self, request: messages.Reset, alias: str | None) -> None:
        absent = request.options in (wire.EMPTY, NULL)
        options = {} if absent else messages.read_object(request.options, "options", limits.OPTIONS_BYTES)
        self.request = request
        self.alias = alias
        self.seed = secrets.randbits(53) if request.seed is None else request.seed
        self.spec = wire.Spec(request.task, request.split or "train", self.seed, Raw(wire.encode(options)))
        self._asked = (
            request.task,
            self.spec.split,
            request.seed,
            options,
            request.labels or {},
            request.graders or [],
        )

    def digest(self, *more: str) -> str:
        return digest_of(*more, *self._asked)

    async def run(self, core: Core, ref: Ref, env: str) -> tuple[Header, StepRecord]:
        pool = await core.fleet.pool(env)
        if isinstance(pool, ForeignPool) and self.request.seed is None:
            self.seed = self.spec.seed = self.seed % FOREIGN_SEEDS
        graders = [find_grader(pool.description, name).name for name in dict.fromkeys(self.request.graders or ())]
        if graders:
            await ref.caller.admit_grade()
        episode_id = layout.new_episode_id(layout.shard_of(ref.name))
        try:
            began = await pool.ask(wire.Reset(self.spec), affinity=affinity_of(episode_id), session=ref.name)
            if not isinstance(began, wire.Began):
                raise EnvhostError("environment_failed", f"{env} did not answer the reset with a first step")
        except EnvhostError as error:
            core.meters[env].errors[error.code] += 1
            events.failure("reset", ref, env, error)
            raise
        header = Header(
            episode_id=episode_id,
            owner=ref.caller.owner,
            session_id=ref.session_id,
            created_at=time.time(),
            env=env,
            env_version=pool.description.version,
            task=began.task,
            split=self.spec.split,
            seed=self.seed,
            options=self.spec.options,
            labels=self.request.labels or {},
            graders=graders,
            alias=self.alias,
        )
        return header, StepRecord(FORMAT, header.env_version, next(core.tokens), header.created_at, NULL, began.turn)


def _begun(core: Core, ref: Ref, header: Header, first: StepRecord) -> Moment:
    core.cursors.keep(ref, Cursor(header, 0, first.turn.state, over=False))
    core.meters[header.env].episodes += 1
    events.note("an episode began", header)
    return Moment(header, 0, first.turn)


async def create(core: Core, caller: Caller, request: messages.Create) -> Moment:
    """Begin a session. A repeat, known by its `session_id` or else its `request_id`, returns the first result."""
    session_id = request.session_id or (request.request_id and digest_of(caller.owner, request.request_id))
    ref = Ref(caller, messages.check_session_id(session_id or layout.new_session_id()))
    beginning = _Beginning(request, None)
    for _ in range(MOST_TRIES):
        if session_id and (head := await core.cursors.find(ref)):
            if head.creation is None or head.creation.digest != beginning.digest(request.env):
                message = f"session {session_id!r} was made with another body; reset it, close it, or use another id"
                raise EnvhostError("conflict", message)
            return await core.moment(head.creation.episodes[0][1], 0)
        if moment := await _create(core, ref, request.env, beginning):
            return moment
    raise contended()


async def _create(core: Core, ref: Ref, env: str, beginning: _Beginning) -> Moment | None:
    header, first = await beginning.run(core, ref, env)
    await ref.caller.admit_sessions([ref.session_id])
    creation, failures = receipt_for(beginning.digest(env), 0, [header]), core.journal.connection.failures
    if await core.journal.create(header, first, creation, ref.nameless) or await core.wrote(header, failures):
        return _begun(core, ref, header, first)
    return None


async def reset(
    core: Core, ref: Ref, request: messages.Reset, alias: str | None = None, may_create: bool = False
) -> Moment:
    """Begin another episode. With `may_create`, a session that does not exist is made, in `ref.env`."""
    beginning, request_id = _Beginning(request, alias), request.request_id
    old: Position | None = core.cursors.guess(ref)
    if old and old.header.env in core.fleet.foreign:  # There, running a repeat would cost the live episode its socket.
        old = None
    for _ in range(MOST_TRIES):
        if old is None:
            old = await (core.cursors.find(ref) if may_create else core.cursors.load(ref))
            if old and request_id and (receipt := await core.journal.receipt(ref.name, request_id)):
                return (await first_reply(core, receipt, beginning.digest("reset")))[0]
        if old is None:
            messages.check_session_id(ref.session_id)
            if moment := await _create(core, ref, ref.env or "", beginning):
                return moment
            continue
        header, first = await beginning.run(core, ref, old.header.env)
        named = (request_id, receipt_for(beginning.digest("reset"), 0, [header])) if request_id else None
        failures = core.journal.connection.failures
        if await core.journal.reset(old, header, first, named) or await core.wrote(header, failures):
            return _begun(core, ref, header, first)
        old = None
    raise contended()


async def _look_at(core: Core, ref: Ref) -> Head:
    head = await core.cursors.load(ref)
    await core.journal.touch(ref.name, time.time())
    return head


async def latest(core: Core, ref: Ref) -> Moment:
    """The session's last step. Asking counts as using the session."""
    head = await _look_at(core, ref)
    return Moment(head.header, head.step, head.episode.steps[-1].turn)


async def progress(core: Core, ref: Ref) -> tuple[Head, dict[str, Any]]:
    """The session, and what its environment shows of its state.

    This is how a caller who lost a reply learns whether its step was applied, so it waits for one that is under way.
    """
    while ref.session_id in core.unnumbered:
        await asyncio.sleep(0.01)
    head = await _look_at(core, ref)
    cursor = Cursor.at(head)
    pool = await core.fleet.pool(head.header.env, head.header.env_version)
    answer = await pool.ask(wire.Progress(cursor.scene, cursor.state), head.header.spec(), cursor.affinity, ref.name)
    fields = data_of(answer)
    return head, fields if isinstance(fields, dict) else {}


async def close(core: Core, ref: Ref) -> None:
    """End a session, if there is one."""
    old: Position | None = core.cursors.guess(ref)
    core.cursors.forget(ref)
    for _ in range(MOST_TRIES):
        old = old or await core.cursors.find(ref)
        if old is None:
            return
        if await core.journal.close(old, "the session was closed"):
            events.note("a session was closed", old.header)
            return
        old = None
    raise contended()


def data_of(answer: wire.Answer) -> Any:
    try:
        if isinstance(answer, wire.Data):
            return msgspec.json.decode(answer.value)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    raise EnvhostError("environment_failed", "the environment's answer cannot be read")
