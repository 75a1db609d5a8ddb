"""This gateway's cache of where each session is.

An entry is only a guess. A step may run on it, because the commit's condition catches a wrong guess. A request is
refused only after Redis has been asked.
"""

from msgspec import Raw, Struct
from msgspec.structs import replace

from envhost import wire
from envhost.errors import EnvhostError
from envhost.recent import Recent
from envhost_backends.interface import Backend
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes.messages import Result
from envhost_store.journal import Head, Journal, layout
from envhost_store.records import Header, StepRecord

_GENERATION_BYTES = 48 << 20
_OVERHEAD_BYTES = 1000


class SessionRef(Struct, gc=False):
    """How a request names a session.

    With `env`, the session must be of that environment. `nameless` says that the caller never sent the id.
    """

    caller: Caller
    session_id: str
    env: str | None = None
    nameless: bool = False

    @property
    def name(self) -> str:
        return layout.session_name(self.caller.owner, self.session_id)


class StepResult(Struct, gc=False):
    """A step of an episode, as a transport reports it. `version` is that of the environment which ran it."""

    header: Header
    step: int
    turn: wire.Turn
    version: str

    @classmethod
    def of(cls, header: Header, step: int, record: StepRecord) -> "StepResult":
        return cls(header, step, record.turn, record.env_version)

    @classmethod
    def latest(cls, head: Head) -> "StepResult":
        return cls.of(head.header, head.step, head.episode.steps[-1])

    def body(self) -> Result:
        header, turn = self.header, self.turn
        return Result(
            header.session_id, header.episode_id, self.step, turn.observation, turn.reward, turn.done, turn.truncated,
            turn.score, turn.success, turn.metadata,
        )  # fmt: skip


class Cursor(Struct, gc=False):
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
    def of(cls, result: StepResult, backend: Backend | None) -> "Cursor":
        key, turn = Raw(wire.scenario_key(wire.encode(result.header.spec))), result.turn
        return cls(result.header, result.step, turn.state.copy(), turn.snapshot, turn.done, key, backend)

    @classmethod
    def at(cls, head: Head, backend: Backend | None = None) -> "Cursor":
        return replace(cls.of(StepResult.latest(head), backend), over=head.over)


class Cursors:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._recent = Recent[str, Cursor](_GENERATION_BYTES)

    def guess(self, ref: SessionRef) -> Cursor | None:
        cursor = self._recent.get(ref.name)
        return cursor if cursor is not None and ref.env in (None, cursor.header.env) else None

    def keep(self, ref: SessionRef, cursor: Cursor, growth: int | None = None) -> None:
        if not ref.nameless:  # A nameless session's next use may be by its id, and Redis must hear of that.
            size = len(cursor.state) + cursor.header.size + _OVERHEAD_BYTES
            self._recent.put(ref.name, cursor, size, size if growth is None else growth)

    def advance(self, ref: SessionRef, cursor: Cursor, turn: wire.Turn) -> None:
        """Record that the step after `cursor` has been committed, unless something later is already known."""
        known = self._recent.get(ref.name)
        if known and known.step == cursor.step and known.header.episode_id == cursor.header.episode_id:
            moved = replace(
                cursor, step=cursor.step + 1, state=turn.state.copy(), snapshot=turn.snapshot, over=turn.done
            )
            self.keep(ref, moved, max(0, len(moved.state) - len(cursor.state)))

    def forget(self, ref: SessionRef) -> None:
        self._recent.discard(ref.name)

    async def find(self, ref: SessionRef) -> Head | None:
        """The session as Redis has it."""
        head = await self._journal.head(ref.name)
        if head is None or (ref.nameless and not head.nameless):
            self.forget(ref)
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
