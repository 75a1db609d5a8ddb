"""Caches each session's latest position, so that most steps need no read from Redis.

An entry may be stale, because another gateway may have changed the session. It is still safe to run a step from it,
because the commit fails unless the episode is at the expected step. A request is never refused on the basis of the
cache alone: Redis is always checked first.
"""

from msgspec import Raw, Struct
from msgspec.structs import replace

from envhost import wire
from envhost.cache import BoundedCache
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_store.journal import Head, Journal
from envhost_store.records import Header

_GENERATION_BYTES = 48 << 20
_OVERHEAD_BYTES = 1000


class SessionPosition(Struct, gc=False):
    """A session's episode and step number, with everything that is needed to run its next step.

    `backend` is None until a backend that is up has been found. It serves the version that wrote `state`, because the
    version that started the episode may not understand that state.
    """

    header: Header
    step: int
    state: Raw
    snapshot: str | None
    over: bool
    scenario_key: Raw
    backend: Backend | None

    @classmethod
    def of(cls, result: StepResult, backend: Backend | None) -> "SessionPosition":
        key, turn = Raw(wire.scenario_key(wire.encode(result.header.spec))), result.turn
        return cls(result.header, result.step, turn.state.copy(), turn.snapshot, turn.done, key, backend)

    @classmethod
    def at(cls, head: Head, backend: Backend | None = None) -> "SessionPosition":
        return replace(cls.of(StepResult.latest(head), backend), over=head.over)


class SessionCache:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._recent = BoundedCache[str, SessionPosition](_GENERATION_BYTES)

    def get(self, ref: SessionRef) -> SessionPosition | None:
        """Return the cached position, which may be stale, or None."""
        position = self._recent.get(ref.name)
        return position if position is not None and ref.env in (None, position.header.env) else None

    def put(self, ref: SessionRef, position: SessionPosition, growth: int | None = None) -> None:
        # A nameless session is not cached. The next request may use its id, and `find` must then record that in Redis.
        if not ref.nameless:
            size = len(position.state) + position.header.size + _OVERHEAD_BYTES
            self._recent.put(ref.name, position, size, size if growth is None else growth)

    def advance(self, ref: SessionRef, position: SessionPosition, turn: wire.Turn) -> None:
        """Move the entry past a committed step, unless the entry has changed since the step started from `position`."""
        known = self._recent.get(ref.name)
        if known and known.step == position.step and known.header.episode_id == position.header.episode_id:
            moved = replace(
                position, step=position.step + 1, state=turn.state.copy(), snapshot=turn.snapshot, over=turn.done
            )
            self.put(ref, moved, max(0, len(moved.state) - len(position.state)))

    def discard(self, ref: SessionRef) -> None:
        self._recent.discard(ref.name)

    async def find(self, ref: SessionRef) -> Head | None:
        """Read the session from Redis. Return None if it does not exist."""
        head = await self._journal.head(ref.name)
        if head is None or (ref.nameless and not head.nameless):
            self.discard(ref)
            return None
        if ref.env not in (None, head.header.env):
            message = f"session {ref.session_id!r} belongs to {head.header.env}, not {ref.env}; use another id"
            raise EnvhostError("conflict", message)
        if head.nameless and not ref.nameless:
            await self._journal.claim(ref.name)
        return head

    async def load(self, ref: SessionRef) -> Head:
        """Read the session from Redis. Raise `not_found` if it does not exist."""
        head = await self.find(ref)
        if head is None:
            message = f"there is no session {ref.session_id[:128]!r}: it was never created, was closed, or has expired"
            raise EnvhostError("not_found", f"{message}; begin a new one")
        return head
