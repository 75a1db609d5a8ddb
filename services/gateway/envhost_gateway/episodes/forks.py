"""Forks a step into new sessions. Each gets its own copy of the steps so far, and so outlives its parent."""

import time

from msgspec.structs import replace

from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.core import MOST_TRIES, Core, contended
from envhost_gateway.episodes.cursors import Cursor, SessionRef, StepResult
from envhost_gateway.episodes.receipts import digest_of, first_reply, receipt_for
from envhost_store.journal import layout
from envhost_store.records import Header, Parent, StepRecord

_FIRST_STEPS = 8
_STEPS_AT_ONCE = 64
_PAGE_BYTES = 4 << 20
_SMALL_BYTES = 8 << 20
"""A commit takes several times its history's size in memory, so larger ones go one at a time."""


async def fork_session(core: Core, ref: SessionRef, request: messages.ForkBody) -> list[StepResult]:
    for _ in range(MOST_TRIES):
        head = await core.cursors.load(ref)
        if request.request_id and (receipt := await core.journal.receipt(ref.name, request.request_id)):
            return await first_reply(core, receipt, _digest(request))
        if request.episode_id not in (None, head.header.episode_id):
            message = f"the session has been reset, and is in episode {head.header.episode_id}; fork that one"
            raise EnvhostError("conflict", message)
        await core.journal.touch(ref.name, time.time())
        if forks := await _fork(core, ref.caller, head.header, head.step, request):
            return forks
    raise contended()


async def fork_episode(
    core: Core, caller: Caller, parent: Header, last: int, request: messages.ForkBody
) -> list[StepResult]:
    """Fork an episode of `last` steps that the caller may read, whether or not its session still exists."""
    if request.request_id:
        raise EnvhostError("invalid", "request_id: only the fork of a session can be repeated by its id")
    if forks := await _fork(core, caller, parent, last, request):
        return forks
    raise contended()


def _digest(request: messages.ForkBody) -> str:
    return digest_of("fork", request.step, request.count, request.labels or {})


async def _fork(core: Core, caller: Caller, parent: Header, last: int, request: messages.ForkBody) -> list[StepResult]:
    step = last if request.step is None else request.step
    if step > last:
        raise EnvhostError("invalid", f"step: the episode has no step {step} yet; its last is {last}")
    labels = parent.labels | (request.labels or {})
    if len(labels) > limits.LABELS:
        raise EnvhostError("invalid", f"labels: with the parent's, there would be more than {limits.LABELS}")
    await core.backends.find(parent.env, parent.env_version)
    parent = replace(parent, labels=labels)
    async with core.forking:
        if steps := await _steps_to_copy(core, parent, step, request.count, _SMALL_BYTES):
            return await _copy(core, caller, parent, steps, request)
    async with core.forking_large:
        steps = await _steps_to_copy(core, parent, step, request.count, limits.FORK_BYTES)
        return await _copy(core, caller, parent, steps, request)


async def _copy(
    core: Core, caller: Caller, parent: Header, steps: list[StepRecord], request: messages.ForkBody
) -> list[StepResult]:
    step = len(steps) - 1
    shard = layout.episode_shard(parent.episode_id)
    children = [
        replace(
            parent,
            episode_id=layout.new_episode_id(shard),
            owner=caller.owner,
            session_id=layout.new_session_id(caller.owner, shard),
            created_at=time.time(),
            graders=[],
            parent=Parent(parent.episode_id, step),
            alias=None,
        )
        for _ in range(request.count)
    ]
    await caller.admit_sessions([child.session_id for child in children])
    named = (request.request_id, receipt_for(_digest(request), step, children)) if request.request_id else None
    if not await core.journal.fork(parent, children, steps, named):
        return []
    forks = [StepResult(child, step, steps[-1].turn) for child in children]
    backend = core.backends.serving(parent.env, parent.env_version)
    for fork in forks:
        core.cursors.keep(SessionRef(caller, fork.header.session_id), Cursor.of(fork, backend))
    return forks


async def _steps_to_copy(core: Core, parent: Header, last: int, count: int, most: int) -> list[StepRecord]:
    """Steps 0 to `last`, or an empty list if they have over `most` bytes."""
    steps: list[StepRecord] = []
    size, page = len(parent.options), _FIRST_STEPS
    while (first := len(steps)) <= last:
        part = (await core.stored(parent.episode_id, first, min(last, first + page - 1))).steps
        steps += part
        sizes = [each.size for each in part]
        size += sum(sizes)
        page = min(_STEPS_AT_ONCE, 1 + _PAGE_BYTES // max(sizes))
        if size * count > limits.FORK_BYTES:
            raise too_large(f"the history of {count} forks", limits.FORK_BYTES)
        if size > most:
            return []
    return steps
