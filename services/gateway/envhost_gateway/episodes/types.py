"""The argument and the result that the episode operations have in common."""

from msgspec import Struct

from envhost import wire
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes.messages import Result
from envhost_store.journal import Head, layout
from envhost_store.records import Header, StepRecord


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
