"""What every grader is given, and how it says that it has no number."""

from dataclasses import dataclass
from typing import TypeVar

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.replicas.pool import Pool
from envhost_store.archive.entries import Setback
from envhost_store.records import Episode

AnswerT = TypeVar("AnswerT", bound=wire.Answer)


class NoGrade(Exception):
    """A try gave no value. `setback` decides whether there will be another."""

    def __init__(self, setback: Setback, reason: str) -> None:
        super().__init__(reason)
        self.setback = setback


@dataclass(slots=True)
class Subject:
    """An ended episode, and the replicas of its environment's version."""

    episode: Episode
    pool: Pool
    spec: bytes
    scene: Raw

    @classmethod
    def of(cls, episode: Episode, pool: Pool) -> "Subject":
        spec = episode.header.spec()
        return cls(episode, pool, spec, Raw(wire.scene_of(spec)))

    async def ask(self, request: wire.Request, expected: type[AnswerT], deadline_s: float | None = None) -> AnswerT:
        """Ask a replica, in a process that no step waits for."""
        answer = await self.pool.ask_alone(request, self.spec, deadline_s)
        if not isinstance(answer, expected):
            raise EnvhostError("environment_failed", f"{self.episode.header.env} gave an answer of the wrong kind")
        return answer
