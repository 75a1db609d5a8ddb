"""Creates sessions that continue from a step of an existing episode.

If the parent's history is short, each fork stores its own copy. Otherwise a fork stores only the step that it starts
from, and reads the earlier steps from its parent. Retention keeps the parent for as long as such a fork exists. A fork
also inherits its steps if the parent has traces that are stored outside of steps, because those are never copied.
"""

import time

from msgspec.structs import replace

from envhost.errors import EnvhostError, too_large
from envhost.third_party import FORK_LABEL
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.core import MAX_TRIES, Core, contention_error
from envhost_gateway.episodes.receipts import digest_of, first_reply, receipt_for
from envhost_gateway.episodes.session_cache import SessionPosition
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_store.archive.entries import Summary, summary_of
from envhost_store.journal import layout
from envhost_store.records import COMPACT_FORMAT, FORMAT, Header, Parent, StepRecord

_COPIED_BYTES = 64 << 10
_COPIED_STEPS = 128
_STEPS_AT_ONCE = 16
_PLACEHOLDER_BYTES = 2


async def fork_session(core: Core, ref: SessionRef, request: messages.ForkBody) -> list[StepResult]:
    """Fork a session's current episode. A request with a known `request_id` returns the original forks."""
    for _ in range(MAX_TRIES):
        head = await core.session_cache.load(ref)
        if request.request_id and (receipt := await core.journal.receipt(ref.name, request.request_id)):
            return await first_reply(core, receipt, _digest(request))
        if request.episode_id not in (None, head.header.episode_id):
            message = f"the session has been reset, and is in episode {head.header.episode_id}; fork that one"
            raise EnvhostError("conflict", message)
        await core.journal.touch(ref.name, time.time())
        if forks := await _fork(core, ref.caller, summary_of(head.episode), request):
            return forks
    raise contention_error()


async def fork_episode(core: Core, caller: Caller, parent: Summary, request: messages.ForkBody) -> list[StepResult]:
    """Fork an episode, even if its session no longer exists. The caller must be allowed to read the episode."""
    if request.request_id:
        raise EnvhostError("invalid", "request_id: this route does not support it; fork the session instead")
    if forks := await _fork(core, caller, parent, request):
        return forks
    raise contention_error()


def reply_to(forks: list[StepResult]) -> messages.Forks:
    header, reply = forks[0].header, messages.Forks([each.body() for each in forks])
    if FORK_LABEL in header.labels:
        reply.warning = (
            f"These forks of {header.env} are unverified: if it has hidden randomness that ignores the seed, each "
            "fork is a different game. Host it as `deterministic` if you know that it has no such randomness."
        )
    return reply


def _digest(request: messages.ForkBody) -> str:
    """Return the digest that identifies a fork request in its receipt.

    The default value of `inherit_labels` is omitted, so that the digest matches the receipts of released versions.
    """
    later_fields = () if request.inherit_labels else ({"inherit_labels": False},)
    return digest_of("fork", request.step, request.count, request.labels or {}, *later_fields)


async def _fork(core: Core, caller: Caller, summary: Summary, request: messages.ForkBody) -> list[StepResult]:
    """Create the forks. Return an empty list if the parent's session changed in the meantime."""
    step = summary.last_step if request.step is None else request.step
    if step > summary.last_step:
        raise EnvhostError("invalid", f"step: the episode has no step {step} yet; its last is {summary.last_step}")
    inherited_labels = {  # A fork of an unverified fork is unverified too.
        name: value for name, value in summary.labels.items() if request.inherit_labels or name == FORK_LABEL
    }
    labels = inherited_labels | (request.labels or {})
    backend = core.backends.serving(summary.env, summary.env_version)
    backend = backend or await core.backends.find(summary.env, (await core.result_of(summary.episode_id, step)).version)
    if len(labels.keys() - {FORK_LABEL}) > limits.LABELS:
        raise EnvhostError("invalid", f"labels: with its parent's labels, a fork would have more than {limits.LABELS}")
    if not backend.forks_are_verified():
        labels[FORK_LABEL] = "unverified"
    ended_at = time.time() if summary.status == "live" else summary.updated_at
    async with core.forking:
        start = await core.stored(summary.episode_id, step, step)
        parent = start.header
        traces_from = await core.standalone_traces.source_for_fork(parent, step)
        steps = (None if traces_from else await _short_history(core, parent, step, start.steps[0])) or start.steps
        inherited = step + 1 - len(steps)
        size = parent.size + inherited * _PLACEHOLDER_BYTES + sum(each.size for each in steps)
        if size * request.count > limits.FORK_BYTES:
            raise too_large(f"the data that {request.count} forks would copy", limits.FORK_BYTES)
        shared = replace(
            parent,
            format=COMPACT_FORMAT if inherited or parent.has_later_fields else FORMAT,
            owner=caller.owner,
            labels=labels,
            graders=[],
            parent=Parent(parent.episode_id, step),
            alias=None,
            inherited=inherited,
            traces_from=traces_from,
        )
        children = [_with_new_ids(shared) for _ in range(request.count)]
        await caller.admit_sessions([child.session_id for child in children])
        named = (request.request_id, receipt_for(_digest(request), step, children)) if request.request_id else None
        if await core.journal.fork(parent, children, steps, named, ended_at):
            return _cache_forks(core, caller, [StepResult.of(child, step, steps[-1]) for child in children])
    # A live episode has not expired, even if this attempt took longer than a very short retention period.
    if summary.status == "live":
        ended_at = time.time()
    if inherited and await core.journal.is_past_retention(parent.episode_id, ended_at):
        raise EnvhostError("not_found", f"episode {parent.episode_id} is past its retention period; begin a new one")
    return []


async def _short_history(core: Core, parent: Header, last: int, record: StepRecord) -> list[StepRecord] | None:
    """Return steps 0 to `last`, or None if they are too many or too large to copy. `record` is step `last`."""
    steps, size = list[StepRecord](), record.size
    while (first := len(steps)) < last <= _COPIED_STEPS and size <= _COPIED_BYTES:
        part = await core.stored(parent.episode_id, first, min(last, first + _STEPS_AT_ONCE) - 1)
        if not part.has_all_states:
            return None
        steps += part.steps
        size += sum(each.size for each in part.steps)
    return [*steps, record] if len(steps) == last and size <= _COPIED_BYTES else None


def _with_new_ids(child: Header) -> Header:
    shard = layout.episode_shard(child.episode_id)
    episode_id, session_id = layout.new_episode_id(shard), layout.new_session_id(child.owner, shard)
    return replace(child, episode_id=episode_id, session_id=session_id, created_at=time.time())


def _cache_forks(core: Core, caller: Caller, forks: list[StepResult]) -> list[StepResult]:
    position = SessionPosition.of(forks[0], core.backends.serving(forks[0].header.env, forks[0].version))
    for fork in forks:
        core.session_cache.put(SessionRef(caller, fork.header.session_id), replace(position, header=fork.header))
    return forks
