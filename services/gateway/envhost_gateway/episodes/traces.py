"""Takes traces in: a step's own, one that comes by itself, and a call that passed through the model proxy.

What a trace means is decided in `envhost.traces`. The gateway checks that it agrees with itself, which needs no read.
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
"""A token id takes far more room as a Python object than `Bases.size` counts."""


def checked(text: Raw, caller: Caller) -> Raw:
    """A trace as it is stored. A null counts as none."""
    if text == NULL:
        return NO_TRACE
    trace = parsing.read_object(text, "trace", caller.trace_bytes)
    form.parse(trace)
    return Raw(wire.encode(trace))


async def add(core: Core, ref: SessionRef, request: messages.TraceBody) -> messages.TraceAdded:
    """Store a trace by itself. With an `episode_id` it goes to that episode, even if the session has left it."""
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
        raise EnvhostError("not_found", f"session {ref.session_id[:128]!r} has had no episode {episode_id!r}")
    return episode


async def keep_calls_of_repeat(core: Core, caller: Caller, header: Header, first: Raw, repeated: Raw) -> None:
    """A repeated step keeps its first trace. But a recorder builds on what it sent, so other calls are stored too."""
    if repeated and repeated != first and all(each.id for each in form.parse(msgspec.json.decode(repeated)).entries()):
        record = StandaloneTrace(COMPACT_FORMAT, "", False, repeated)
        await core.standalone_traces.add(header.episode_id, record, caller.standalone_trace_bytes)


async def store_call(core: Core, header: Header, call: Call) -> None:
    """Store a call durably, in the trace of that episode's next step or, if none follows, of its last.

    `header` must be read before the model is asked, as by `core.session_cache.load`, so that the call stays in its episode
    whatever happens to the session meanwhile. Storing counts as using the session, but not as a step of its key's.

    Raises:
        EnvhostError: `invalid` if the call's lengths disagree, `too_large`, or `unavailable`.
    """
    known = core.proxied_calls.get(header.episode_id) or KnownCalls(Bases(), 0, frozenset())
    fresh = list[StoredTrace]()
    with contextlib.suppress(EnvhostError):  # Without the archive, the call only takes more room.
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
    """What a gateway has read of an episode's proxied calls. It learns only from the store, so gateways agree."""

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
