"""This gateway's cache of where each session is.

An entry is only a guess. A step may run on it, because the commit's condition catches a wrong guess. A request is
refused only after Redis has been asked.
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
    """A session's position, with all that its next step needs. `backend` is known once one has been found up.

    The next step goes to the version that wrote the state, since the one that began the episode may not understand it.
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
        position = self._recent.get(ref.name)
        return position if position is not None and ref.env in (None, position.header.env) else None

    def put(self, ref: SessionRef, position: SessionPosition, growth: int | None = None) -> None:
        if not ref.nameless:  # A nameless session's next use may be by its id, and Redis must hear of that.
            size = len(position.state) + position.header.size + _OVERHEAD_BYTES
            self._recent.put(ref.name, position, size, size if growth is None else growth)

    def advance(self, ref: SessionRef, position: SessionPosition, turn: wire.Turn) -> None:
        """Record that the step after `position` has been committed, unless something later is already known."""
        known = self._recent.get(ref.name)
        if known and known.step == position.step and known.header.episode_id == position.header.episode_id:
            moved = replace(
                position, step=position.step + 1, state=turn.state.copy(), snapshot=turn.snapshot, over=turn.done
            )
            self.put(ref, moved, max(0, len(moved.state) - len(position.state)))

    def discard(self, ref: SessionRef) -> None:
        self._recent.discard(ref.name)

    async def find(self, ref: SessionRef) -> Head | None:
        """The session as Redis has it."""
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
        """The session as Redis has it, or `not_found`."""
        head = await self.find(ref)
        if head is None:
            message = f"there is no session {ref.session_id[:128]!r}: it was never made, was closed, or has expired"
            raise EnvhostError("not_found", f"{message}; begin a new one")
        return head
