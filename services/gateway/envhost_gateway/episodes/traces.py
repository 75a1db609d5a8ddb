"""Validates and stores traces: those sent with a step, those sent separately, and the model proxy's calls.

`envhost.traces` defines the format. The gateway checks only that a trace is internally consistent, because that check
needs no read from the store.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Raw

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost.traces import Call, form, reading
from envhost.traces.recorder import Bases, WholeCall
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import SessionRef
from envhost_store import decoding
from envhost_store.archive.entries import Summary, summary_of
from envhost_store.journal import layout
from envhost_store.journal.standalone_traces import AFTER_ARCHIVING, StoredTrace
from envhost_store.records import COMPACT_FORMAT, NO_TRACE, NULL, Header, StandaloneTrace

_READ_AT_ONCE = 64
_MEMORY_PER_BYTE = 4
"""Converts `Bases.size` to memory use. A token id is much larger as a Python object than that size assumes."""


def checked(text: Raw, caller: Caller) -> Raw:
    """Validate a trace, and return it in its stored form. JSON null is treated as no trace."""
    if text == NULL:
        return NO_TRACE
    trace = parsing.read_object(text, "trace", caller.trace_bytes)
    form.parse(trace)
    return Raw(wire.encode(trace))


async def add(core: Core, ref: SessionRef, request: messages.TraceBody) -> messages.TraceAdded:
    """Store a trace without a step. With an `episode_id`, store it in that episode even if the session was reset."""
    if not (trace := checked(request.trace, ref.caller)):
        raise EnvhostError("invalid", "trace: Expected `object`, got `null`")
    await ref.caller.admit_step()
    episode = await _episode_of(core, ref, request.episode_id)
    record = StandaloneTrace(COMPACT_FORMAT, request.request_id or secrets.token_hex(8), False, trace)
    step, _ = await asyncio.gather(
        core.standalone_traces.add(episode.episode_id, record, ref.caller.standalone_trace_bytes),
        core.journal.touch(ref.name, time.time()),
    )
    is_over = episode.status != "live" or step == AFTER_ARCHIVING
    return messages.TraceAdded(episode.episode_id, min(step, episode.last_step + 1) if is_over else step)


async def _episode_of(core: Core, ref: SessionRef, episode_id: str | None) -> Summary:
    if episode_id is None:
        return summary_of((await core.session_cache.load(ref)).episode)
    if (head := await core.session_cache.find(ref)) and head.header.episode_id == episode_id:
        return summary_of(head.episode)
    episode = await core.history.summary(episode_id)
    if episode is None or (episode.owner, episode.session_id) != (ref.caller.owner, ref.session_id):
        raise EnvhostError("not_found", f"session {ref.session_id[:128]!r} has no episode {episode_id!r}")
    return episode


async def keep_calls_of_repeat(core: Core, caller: Caller, header: Header, first: Raw, repeated: Raw) -> None:
    """Store the trace of a retried step separately, if it differs from the trace of the first attempt.

    The step's record keeps the first trace. But a client's recorder may refer to the retry's calls in later traces, so
    those calls must be stored too.
    """
    if repeated and repeated != first and all(each.id for each in form.parse(msgspec.json.decode(repeated)).entries()):
        record = StandaloneTrace(COMPACT_FORMAT, "", False, repeated)
        await core.standalone_traces.add(header.episode_id, record, caller.standalone_trace_bytes)


async def store_call(core: Core, header: Header, call: Call) -> None:
    """Store a proxied call durably in the trace of the episode's next step, or of its last step if none follows.

    Read `header` before calling the model, for example with `core.session_cache.load`. The call then stays in that
    episode even if the session is reset or closed meanwhile. Storing a call restarts the session's idle timeout, but
    does not count against the step quota.

    Raises:
        EnvhostError: `invalid` if the call's lengths are inconsistent, `too_large`, or `unavailable`.
    """
    known = core.proxied_calls.get(header.episode_id) or KnownCalls(Bases(), 0, frozenset())
    fresh = list[StoredTrace]()
    # If the earlier calls cannot be read, this call is still stored, but less compactly.
    with contextlib.suppress(EnvhostError):
        async for stored in core.standalone_traces.read(header, known.position):
            fresh.append(stored)
            if len(fresh) >= _READ_AT_ONCE or len(stored.record) > limits.LARGE_BYTES:
                known, fresh = await asyncio.to_thread(known.with_traces, fresh), []

    def encode_call() -> tuple[KnownCalls, Raw]:
        caught_up = known.with_traces(fresh)
        trace = wire.encode(caught_up.bases.encode(WholeCall.of(call, proxied=True))[0])
        parsing.read_object(trace, "the call", reading.CALL_BYTES)
        return caught_up, Raw(trace)

    known, trace = await asyncio.to_thread(encode_call)
    size = _MEMORY_PER_BYTE * known.bases.size + 100 * len(known.digests) + 1000
    core.proxied_calls.put(header.episode_id, known, size, _MEMORY_PER_BYTE * len(trace))
    await asyncio.gather(
        core.standalone_traces.add(
            header.episode_id, StandaloneTrace(COMPACT_FORMAT, "", True, trace), limits.STANDALONE_TRACE_BYTES
        ),
        core.journal.touch(layout.session_name(header.owner, header.session_id), time.time()),
    )


class KnownCalls(NamedTuple):
    """The proxied calls of an episode that this gateway has read, against which it encodes new calls.

    It is built only from stored traces, so a new call never refers to data that another gateway cannot read.
    """

    bases: Bases
    position: int
    digests: frozenset[str]

    def with_traces(self, traces: Iterable[StoredTrace]) -> "KnownCalls":
        bases, position, digests = self.bases, self.position, set(self.digests)
        for stored in traces:
            if (
                stored.digest not in digests
                and (record := decoding.read_standalone_trace(stored.record))
                and record.proxied
            ):
                bases = bases.after_stored(msgspec.json.decode(record.trace))
            position = max(position, stored.position)
            digests.add(stored.digest)
        return KnownCalls(bases, position, frozenset(digests))
