"""Keeps an episode's calls to the model: their cost in the ledger, and the calls themselves in the episode's traces."""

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
    """The gateway did not take an action as a step. The message is for the model."""


class CallLog:
    """A trace that cannot be stored is counted, and never changes how its episode ends."""

    def __init__(self, progress: Progress, index: int) -> None:
        self.earlier: list[Data | None] = []
        """The traces of the steps that the episode had when this process took it up."""
        self._progress = progress
        self._index = index
        self._recorder = Recorder()

    def note(self, entry: Mapping[str, Any]) -> None:
        """Enter a reply, or an objection to one, in the ledger."""
        self._progress.note_reply(self._index, entry)

    def record(self, call: Call) -> None:
        """Keep a call for the next trace."""
        try:
            self._recorder.record(call)
        except TraceError as error:
            self._count_untraced(1, error)

    @contextlib.contextmanager
    def open_request(self) -> Iterator[None]:
        """Count a request as unanswered while it is open, so that it stays so if the process is killed."""
        self._progress.note_usage(self._index, unanswered=1)
        try:
            yield
        except Exception:
            self._progress.note_usage(self._index, unanswered=-1)
            raise
        self._progress.note_usage(self._index, unanswered=-1)

    async def step(self, session: AsyncSession, action: Data) -> Result:
        """Take a step with the calls that led to it. If it is refused, they are stored by themselves."""
        try:
            return await session.step(action, trace=self._recorder)
        except EnvhostError as error:
            if error.code in BAD_REQUEST and not await self.store(session):  # So the trace may have been at fault.
                return await self.step(session, action)
            if error.code in BAD_ACTION:
                raise ActionRefused(error.message) from None
            raise

    async def store(self, session: AsyncSession) -> bool:
        """Store the calls that no step has carried. Return False if the gateway refuses them."""
        try:
            await session.add_trace(self._recorder)
        except EnvhostError as error:
            if error.code not in BAD_REQUEST:
                raise
            self._drop(error)
            return False
        return True

    async def store_last(self, session: AsyncSession) -> None:
        """As `store`, for an episode that is being left, perhaps because the gateway is away."""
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
