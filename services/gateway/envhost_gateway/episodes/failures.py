"""Stores each environment's latest failed steps and resets, with their tracebacks, for an admin to read.

A failed step leaves its episode unchanged, so it is not stored with the episode. Failures are kept in Redis, where
every gateway can read them.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.interface import TracedError
from envhost_store.journal import Journal, layout
from envhost_store.journal.transactions import Transaction
from envhost_store.records import Header

KEPT_PER_ENV = 100
KEPT_S = 86_400
_CODES = ("environment_failed", "environment_timeout")
_WRITE_TIMEOUT_S = 2.0


class FailedStep(msgspec.Struct):
    """A step or a reset that failed in the environment."""

    at: Annotated[float, Meta(description="The Unix time of the failure.")]
    env: Annotated[str, Meta(description="The name of the environment.")]
    owner: Annotated[str, Meta(description="The owner of the session.")]
    session_id: Annotated[str, Meta(description="The id of the session.")]
    episode_id: Annotated[str | None, Meta(description="The id of the episode, or null for a reset.")]
    task: Annotated[str | None, Meta(description="The episode's task.")]
    split: Annotated[str, Meta(description="The episode's split.")]
    seed: Annotated[int, Meta(description="The episode's seed.")]
    step: Annotated[int, Meta(description="The number that the step would have had, or 0 for a reset.")]
    code: Annotated[str, Meta(description="The error code that the caller received.")]
    message: Annotated[str, Meta(description="The error message that the caller received.")]
    traceback: Annotated[
        str, Meta(description="The environment's traceback. It is empty if the environment raised no exception.")
    ]


class Failures:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def record(self, header: Header, step: int, error: EnvhostError) -> None:
        """Store the error if it came from the environment or from one of its recorded calls.

        If Redis is full or down, the error is not stored, and appears only in the log.
        """
        traceback = error.traceback if isinstance(error, TracedError) else ""
        if error.code not in _CODES and not traceback:
            return
        failure = FailedStep(
            at=time.time(),
            env=header.env,
            owner=header.owner,
            session_id=header.session_id,
            episode_id=header.episode_id if step else None,
            task=header.task,
            split=header.split,
            seed=header.seed,
            step=step,
            code=error.code,
            message=error.message[: wire.MAX_TRACEBACK_CHARS],
            traceback=traceback[-wire.MAX_TRACEBACK_CHARS :],
        )
        key = layout.failures_key(header.env)
        change = Transaction(layout.shard_of(header.env)).do("LPUSH", key, wire.encode(failure).decode())
        change.do("LTRIM", key, 0, KEPT_PER_ENV - 1).do("EXPIRE", key, KEPT_S)
        with contextlib.suppress(EnvhostError, TimeoutError):
            await asyncio.wait_for(self._journal.transactions.commit(change), _WRITE_TIMEOUT_S)

    async def latest(self, envs: Iterable[str]) -> list[FailedStep]:
        """Return the failures of these environments in the last day, newest first."""
        found = []
        for env in envs:
            for stored in await self._journal.ask(layout.failures_key(env), "LRANGE", 0, -1):
                with contextlib.suppress(ValueError):
                    found.append(msgspec.json.decode(stored, type=FailedStep))
        return sorted((each for each in found if each.at > time.time() - KEPT_S), key=lambda each: -each.at)
