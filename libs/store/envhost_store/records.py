"""The stored form of an episode: a header, a record for each step, and a seal if the environment did not end it.

This is a released format, which later versions must continue to read. Each record is written in the lowest format that
can express it, so an older process can still read most records during an upgrade. `envhost_store.decoding` reads them.
"""

from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET, Raw, Struct, UnsetType

from envhost import wire
from envhost.environment import Split

FORMAT = 1
COMPACT_FORMAT = 2
"""The format number of the records that format 1 cannot express.

- A `Delta`, a `Damaged` record or a `StandaloneTrace`.
- A `Header` that inherits steps, or has a row or earlier resets.
- A `StepRecord` that has calls, a snapshot or a trace, or was run by a later version than its episode's.
"""
NULL = Raw(b"null")
NO_TRACE = Raw()
PLACEHOLDER = "0"
FORFEITED = "forfeited: "
"""The prefix of the seal's reason for an episode that its agent forfeited. The cause follows the prefix."""
_CALL_BYTES = 160

Status = Literal["live", "finished", "truncated", "abandoned", "lost"]


class Parent(Struct, frozen=True):
    episode_id: str
    step: int


class Resets(Struct, frozen=True, array_like=True):
    """A run of resets that differ only in their seeds. Each seed is `stride` more than the previous one."""

    first: wire.Spec
    count: int = 1
    stride: int = 0


class Header(Struct, frozen=True, kw_only=True, gc=False):
    """The immutable fields of an episode. `alias` is the `episode_id` that an OpenEnv client chose.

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
    """The digest of the code that ran the reset. `env_version` is the version of that same code."""
    row: wire.Row | UnsetType = UNSET
    """The episode's row of its task's data set. It contains the reference answer, so only an admin may see it."""
    earlier_resets: list[Resets] | UnsetType = UNSET
    """The resets that preceded this episode on its socket, for a foreign server whose episodes depend on them."""
    traces_from: Parent | UnsetType = UNSET
    """The nearest ancestor whose standalone traces this fork shares, up to a step. Such a fork inherits its steps."""

    @property
    def has_later_fields(self) -> bool:
        """Whether the header has fields that format 1 would drop, other than `inherited`."""
        return bool(self.row or self.earlier_resets)

    @property
    def size(self) -> int:
        """The size in bytes of the variable-length fields."""
        resets = len(wire.encode(self.earlier_resets)) if self.earlier_resets else 0
        return len(self.options) + (len(self.row.values) if self.row else 0) + resets

    @property
    def spec(self) -> wire.Spec:
        """The inputs from which the episode's scenario is built."""
        if self.row:
            return wire.RowSpec(self.task, self.split, self.seed, self.options, self.row)
        return wire.Spec(self.task, self.split, self.seed, self.options)


class StepRecord(Struct, array_like=True, tag="step", omit_defaults=True, gc=False):
    """A step, or the reset if the action is null. `token` lets a gateway recognise its own write."""

    format: int
    env_version: str
    token: int
    at: float
    action: Raw
    turn: wire.Turn
    code_digest: str | None = None
    """The digest of the code that ran this step, if it differs from the header's."""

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
        """Build a record. One with calls, files or a trace has format 2, since a format-1 reader would drop those."""
        if trace:
            return TracedStepRecord(COMPACT_FORMAT, env_version, token, at, action, turn, code_digest, trace)
        stated = COMPACT_FORMAT if turn.calls or turn.snapshot else FORMAT
        return StepRecord(stated, env_version, token, at, action, turn, code_digest)

    @property
    def trace(self) -> Raw:
        return NO_TRACE

    @property
    def size(self) -> int:
        """The size in bytes of the variable-length fields."""
        turn = self.turn
        results = sum(len(call.result) + _CALL_BYTES for call in turn.calls) if turn.calls else 0
        outcome = len(turn.state) + len(turn.observation) + len(turn.metadata) + results
        return len(self.action) + outcome + len(self.trace)

    def digest_in(self, header: Header) -> str:
        """Return the digest of the code that ran this step, or an empty string if it is not known."""
        return header.code_digest if self.code_digest is None else self.code_digest


class TracedStepRecord(StepRecord, tag="traced"):
    """A step with a trace. It has its own tag so that steps without a trace need no extra field in their arrays."""

    trace: Raw = NULL


class Delta(Struct, array_like=True, tag="delta", gc=False):
    """A `StepRecord`, compressed against the one that comes `distance` steps later. See `envhost_store.deltas`."""

    format: int
    distance: int
    data: bytes


class Damaged(Struct, array_like=True, tag="damaged"):
    """The archive's wrapper for the bytes of a record that could not be decoded."""

    format: int
    data: bytes


class Seal(Struct, array_like=True, tag="seal", gc=False):
    """Ends an episode that the environment did not end. No step can follow it."""

    format: int
    env_version: str
    at: float
    status: Literal["abandoned", "lost"]
    reason: str


class StandaloneTrace(Struct, array_like=True, tag="trace"):
    """A trace that is stored separately from any step. Equal records are deduplicated, so `token` tells them apart."""

    format: int
    token: str
    proxied: bool
    trace: Raw


class Receipt(Struct, array_like=True):
    """The result of a request that had an id. `digest` identifies its body, and `episodes` are those that it began."""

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
    """False if some states were dropped.

    A delta is read without its state, unless it is the first or last step read.
    """
    damage: str | None = None
    """A message about the record that could not be decoded, if any. Each such record is replaced by a stand-in."""
    inherited_damage: str | None = None
    """Like `damage`, but for inherited steps. The episode itself can still be played."""

    @property
    def last(self) -> int:
        """The number of the last step in `steps`."""
        return self.first + len(self.steps) - 1

    @property
    def size(self) -> int:
        """The size in bytes of the header and `steps`."""
        return self.header.size + sum(step.size for step in self.steps)

    @property
    def status(self) -> Status:
        """The episode's status. It is correct only if `steps` includes the episode's last step."""
        if self.seal:
            return self.seal.status
        turn = self.steps[-1].turn
        return "truncated" if turn.truncated else "finished" if turn.done else "live"

    @property
    def updated_at(self) -> float:
        return self.seal.at if self.seal else max(self.header.created_at, self.steps[-1].at)
