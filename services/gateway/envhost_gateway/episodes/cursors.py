"""What this gateway believes about sessions. A belief may start a commit, but only Redis can refuse a request."""

from collections.abc import Sequence

from msgspec import Raw, Struct

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.replicas.pool import Pool
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes.messages import Result
from envhost_store.journal import Head, Journal, layout
from envhost_store.records import Header

_GENERATION_BYTES = 48 << 20
_OVERHEAD_BYTES = 1000


class Ref(Struct, gc=False):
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


class Moment(Struct, gc=False):
    """A step of an episode, as a transport reports it."""

    header: Header
    step: int
    turn: wire.Turn

    def result(self) -> Result:
        return results_of(self.header, self.step, (self.turn,))[0]


def results_of(header: Header, step: int, turns: Sequence[wire.Turn]) -> list[Result]:
    """The results of steps in a row, from `step` on."""
    session_id, episode_id, results = header.session_id, header.episode_id, []
    for turn in turns:
        results.append(
            Result(
                session_id, episode_id, step, turn.observation, turn.reward, turn.done, turn.truncated, turn.score,
                turn.success, turn.metadata,
            )
        )  # fmt: skip
        step += 1
    return results


class Cursor:
    """A session's position, with all that its next step needs."""

    __slots__ = ("affinity", "header", "key", "over", "pool", "scene", "state", "step")

    def __init__(self, header: Header, step: int, state: Raw, over: bool) -> None:
        self.header = header
        self.pool: Pool | None = None
        self.step = step
        self.state = state.copy()
        self.over = over
        self.scene = Raw(wire.scene_of(header.spec()))
        self.key = layout.episode_key(header.episode_id).encode()
        self.affinity = affinity_of(header.episode_id)

    @classmethod
    def at(cls, head: Head) -> "Cursor":
        return cls(head.header, head.step, head.episode.steps[-1].turn.state, head.over)


def affinity_of(episode_id: str) -> int:
    return int(episode_id[-7:], 16)


class Cursors:
    """Two generations: when the young one is full, the old one is dropped. A hit is one dictionary look-up."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._young: dict[str, Cursor] = {}
        self._old: dict[str, Cursor] = {}
        self._young_bytes = 0

    def guess(self, ref: Ref) -> Cursor | None:
        name = f"{ref.caller.owner}/{ref.session_id}"
        cursor = self._young.get(name)
        if cursor is None and (cursor := self._old.pop(name, None)) is not None:
            self.keep(ref, cursor)
        return cursor if cursor is not None and ref.env in (None, cursor.header.env) else None

    def keep(self, ref: Ref, cursor: Cursor) -> None:
        if ref.nameless:  # Its next use may be by id, which Redis must hear of.
            return
        self._young[ref.name] = cursor
        self.grew(len(cursor.state) + len(cursor.header.options) + _OVERHEAD_BYTES)

    def grew(self, size: int) -> None:
        self._young_bytes += size
        if self._young_bytes > _GENERATION_BYTES:
            self._old, self._young, self._young_bytes = self._young, {}, 0

    def forget(self, ref: Ref) -> None:
        self._young.pop(ref.name, None)
        self._old.pop(ref.name, None)

    async def find(self, ref: Ref) -> Head | None:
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

    async def load(self, ref: Ref) -> Head:
        """The session as Redis has it, or `not_found`."""
        head = await self.find(ref)
        if head is None:
            message = f"there is no session {ref.session_id[:128]!r}: it was never made, was closed, or has expired"
            raise EnvhostError("not_found", f"{message}; begin a new one")
        return head
