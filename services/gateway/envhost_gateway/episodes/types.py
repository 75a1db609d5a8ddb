"""The types that episode operations take and return: a reference to a session, and the result of a step."""

from msgspec import Struct

from envhost import wire
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes.messages import Result
from envhost_store.journal import Head, layout
from envhost_store.records import Header, StepRecord


class SessionRef(Struct, gc=False):
    """The session that a request refers to.

    Attributes:
        env: If this is set, the session must belong to that environment.
        nameless: True if the caller did not send the id. OpenEnv's HTTP routes then choose the session by the caller's
            address.
    """

    caller: Caller
    session_id: str
    env: str | None = None
    nameless: bool = False

    @property
    def name(self) -> str:
        """The session's name in the journal, which includes its owner."""
        return layout.session_name(self.caller.owner, self.session_id)


class StepResult(Struct, gc=False):
    """The result of a committed step or reset. `version` is the version of the environment that ran it."""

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
        """Return the result in the form that the native API sends."""
        header, turn = self.header, self.turn
        return Result(
            header.session_id, header.episode_id, self.step, turn.observation, turn.reward, turn.done, turn.truncated,
            turn.score, turn.success, turn.metadata,
        )  # fmt: skip
