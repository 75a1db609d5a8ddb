"""The stored form of an episode: a header, a record for each step, and a seal if something else ended it.

This is a released format, which later versions must go on reading. Each record states the lowest format that can
express it, so during an upgrade an older process still reads most of them. `envhost_store.decoding` reads them.
"""

from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET, Raw, Struct, UnsetType

from envhost import wire
from envhost.environment import Split

FORMAT = 1
COMPACT_FORMAT = 2
"""The format of a `Delta`, a `Damaged` record and a `LooseTrace`, of a `Header` that inherits steps or has a row or
earlier resets, and of a `StepRecord` that has calls, a snapshot or a trace, or was run by a later version than its
episode's."""
NULL = Raw(b"null")
NO_TRACE = Raw()
PLACEHOLDER = "0"
FORFEITED = "forfeited: "
"""Begins the reason in the seal of an episode that its agent gave up. The cause follows."""
_CALL_BYTES = 160

Status = Literal["live", "finished", "truncated", "abandoned", "lost"]


class Parent(Struct, frozen=True):
    episode_id: str
    step: int


class Resets(Struct, frozen=True, array_like=True):
    """A run of resets that differ only in their seeds, each of which is `stride` more than the one before."""

    first: wire.Spec
    count: int = 1
    stride: int = 0


class Header(Struct, frozen=True, kw_only=True, gc=False):
    """What never changes in an episode. `alias` is the `episode_id` that an OpenEnv client chose.

    The first `inherited` steps are read from the parent. In this episode's own list, each of them is a `PLACEHOLDER`.
    """

    format: int = FORMAT
    episode_id: str
    owner: str
    session_id: str
    created_at: float
    env: str
    env_version: str
    task: str | None
    split: Split
    seed: int
    options: Raw
    labels: dict[str, str] = {}
    graders: list[str] = []
    parent: Parent | None = None
    alias: str | None = None
    inherited: int = 0
    code_digest: str = ""
    """Like `env_version`, it is of the code that ran the reset."""
    row: wire.Row | UnsetType = UNSET
    """The episode's row of its task's data set. It holds the reference answer, so only an admin may see it."""
    earlier_resets: list[Resets] | UnsetType = UNSET
    """What a foreign server that keeps its place on the socket was sent before this episode's reset."""
    traces_from: Parent | UnsetType = UNSET
    """The nearest ancestor whose loose traces a fork shares, up to a step. A fork that has one inherits its steps."""

    @property
    def has_later_fields(self) -> bool:
        """Whether it holds what format 1 would drop, apart from `inherited`."""
        return bool(self.row or self.earlier_resets)

    @property
    def size(self) -> int:
        """The bytes of the parts whose length varies."""
        resets = len(wire.encode(self.earlier_resets)) if self.earlier_resets else 0
        return len(self.options) + (len(self.row.values) if self.row else 0) + resets

    @property
    def spec(self) -> wire.Spec:
        """What the episode's scenario is built from."""
        if self.row:
            return wire.RowSpec(self.task, self.split, self.seed, self.options, self.row)
        return wire.Spec(self.task, self.split, self.seed, self.options)


class StepRecord(Struct, array_like=True, tag="step", omit_defaults=True, gc=False):
    """A step, or with a null action the reset. `token` lets a gateway recognise its own write."""

    format: int
    env_version: str
    token: int
    at: float
    action: Raw
    turn: wire.Turn
    code_digest: str | None = None
    """That of the code which ran this step, if it is not the header's."""

    @staticmethod
    def of(
        env_version: str,
        token: int,
        at: float,
        action: Raw,
        turn: wire.Turn,
        code_digest: str | None = None,
        trace: Raw = NO_TRACE,
    ) -> "StepRecord":
        """A process that knows only format 1 would drop the step's calls, its files and its trace."""
        if trace:
            return TracedStepRecord(COMPACT_FORMAT, env_version, token, at, action, turn, code_digest, trace)
        stated = COMPACT_FORMAT if turn.calls or turn.snapshot else FORMAT
        return StepRecord(stated, env_version, token, at, action, turn, code_digest)

    @property
    def trace(self) -> Raw:
        return NO_TRACE

    @property
    def size(self) -> int:
        """The bytes of the parts whose length varies."""
        turn = self.turn
        results = sum(len(call.result) + _CALL_BYTES for call in turn.calls) if turn.calls else 0
        outcome = len(turn.state) + len(turn.observation) + len(turn.metadata) + results
        return len(self.action) + outcome + len(self.trace)

    def digest_in(self, header: Header) -> str:
        """The digest of the code that ran this step of that episode. It is empty if it is not known."""
        return header.code_digest if self.code_digest is None else self.code_digest


class TracedStepRecord(StepRecord, tag="traced"):
    """A kind of its own, since an array holds every field, and a step without a trace should take no more room."""

    trace: Raw = NULL


class Delta(Struct, array_like=True, tag="delta", gc=False):
    """A `StepRecord`, compressed against the one that comes `distance` steps later. See `envhost_store.deltas`."""

    format: int
    distance: int
    data: bytes


class Damaged(Struct, array_like=True, tag="damaged"):
    """In the archive, the bytes of a record that could not be read."""

    format: int
    data: bytes


class Seal(Struct, array_like=True, tag="seal", gc=False):
    """Ends an episode that the environment did not end. No step can follow it."""

    format: int
    env_version: str
    at: float
    status: Literal["abandoned", "lost"]
    reason: str


class LooseTrace(Struct, array_like=True, tag="trace"):
    """A trace that no step carries. Equal records count as one, so `token` sets apart those that are alike."""

    format: int
    token: str
    proxied: bool
    trace: Raw


class Receipt(Struct, array_like=True):
    """What a request with an id did: `digest` identifies its body, and `episodes` are the ones it began."""

    format: int
    digest: str
    step: int
    episodes: list[tuple[str, str]]
    """Pairs of a session id and an episode id."""


@dataclass(slots=True)
class Episode:
    """A whole episode, or the part of it that starts at step `first`."""

    header: Header
    steps: list[StepRecord]
    seal: Seal | None = None
    first: int = 0
    has_all_states: bool = True
    """A step that is stored as a delta is read without its state, unless it is the first or the last of those read."""
    damage: str | None = None
    """Says which record could not be read, if any. Each such record is replaced by an empty stand-in."""
    inherited_damage: str | None = None
    """As `damage`, for steps that another episode holds. This one can still be played."""

    @property
    def last(self) -> int:
        """The number of the last step held here."""
        return self.first + len(self.steps) - 1

    @property
    def size(self) -> int:
        """The bytes of the header and the steps held here."""
        return self.header.size + sum(step.size for step in self.steps)

    @property
    def status(self) -> Status:
        """Right only if the episode's last step is held here."""
        if self.seal:
            return self.seal.status
        turn = self.steps[-1].turn
        return "truncated" if turn.truncated else "finished" if turn.done else "live"

    @property
    def updated_at(self) -> float:
        return self.seal.at if self.seal else max(self.header.created_at, self.steps[-1].at)
