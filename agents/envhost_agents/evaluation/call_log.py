"""Records an episode's model calls: their usage in the run's progress, and the calls in the episode's traces."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from envhost import AsyncSession, EnvhostError, Result
from envhost.traces import Call, Recorder, TraceError
from envhost_agents.evaluation.policies import Data
from envhost_agents.evaluation.progress import Progress
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST

LAST_STORE_S = 10.0

log = logging.getLogger("envhost.evaluation")


class ActionRefused(Exception):
    """The gateway refused an action. The message is meant for the model."""


class CallLog:
    """The model calls of one episode. A trace that cannot be stored is counted, and does not affect the result."""

    def __init__(self, progress: Progress, index: int) -> None:
        self.earlier: list[Data | None] = []
        """The traces of the steps that the episode already had when this process resumed it."""
        self._progress = progress
        self._index = index
        self._recorder = Recorder()

    def note(self, entry: Mapping[str, Any]) -> None:
        """Record a reply, or the reason why a reply was unusable, in the run's progress."""
        self._progress.note_reply(self._index, entry)

    def record(self, call: Call) -> None:
        """Keep a call for the next trace."""
        try:
            self._recorder.record(call)
        except TraceError as error:
            self._count_untraced(1, error)

    @contextlib.contextmanager
    def open_request(self) -> Iterator[None]:
        """Count a request as unanswered while it is open, so that the count is right if the process is killed."""
        self._progress.note_usage(self._index, unanswered=1)
        try:
            yield
        except Exception:
            self._progress.note_usage(self._index, unanswered=-1)
            raise
        self._progress.note_usage(self._index, unanswered=-1)

    async def step(self, session: AsyncSession, action: Data) -> Result:
        """Take a step, with the calls that led to it as its trace. If it is refused, store the calls separately."""
        try:
            return await session.step(action, trace=self._recorder)
        except EnvhostError as error:
            if error.code in BAD_REQUEST and not await self.store(session):  # The trace may have been the cause.
                return await self.step(session, action)
            if error.code in BAD_ACTION:
                raise ActionRefused(error.message) from None
            raise

    async def store(self, session: AsyncSession) -> bool:
        """Store the calls that were not sent with a step. Return False if the gateway refuses them."""
        try:
            await session.add_trace(self._recorder)
        except EnvhostError as error:
            if error.code not in BAD_REQUEST:
                raise
            self._drop(error)
            return False
        return True

    async def store_last(self, session: AsyncSession) -> None:
        """Store the remaining calls when leaving an episode. This has a short timeout, in case the gateway is down."""
        try:
            async with asyncio.timeout(LAST_STORE_S):
                await session.add_trace(self._recorder)
        except (EnvhostError, TimeoutError) as error:
            self._drop(error)

    def _drop(self, cause: Exception) -> None:
        self._count_untraced(self._recorder.waiting, cause)
        self._recorder = Recorder()

    def _count_untraced(self, calls: int, cause: Exception) -> None:
        log.warning("a trace of episode %s was not stored: %s", self._index, str(cause) or "the gateway is silent")
        self._progress.note_usage(self._index, untraced=calls)
