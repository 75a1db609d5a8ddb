"""Retries a request during an outage. The request itself must be safe to repeat."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from envhost.client.waiting import RetryWarnings
from envhost.errors import EnvhostError

T = TypeVar("T")
TRANSIENT = ("unavailable", "over_quota")
FIRST_PAUSE_S = 0.05
MAX_PAUSE_S = 2.0
MIN_TRY_S = 2.0
WARN_AFTER_S = 1.0
"""A shorter wait, such as for reopening a dropped socket, is not worth a warning."""

log = logging.getLogger("envhost.client")
_jitter = random.Random()  # Drawing from the global generator would disturb a trainer's seeded sequence.


class RetryPolicy:
    """`timeout` limits how long one attempt waits for its reply. `deadline` limits how long the retries continue."""

    def __init__(self, url: str, timeout: float, deadline: float) -> None:
        self.url = url
        self.timeout = timeout
        self.deadline = deadline
        self._warnings = RetryWarnings(url, deadline)

    async def repeat(self, what: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Call `attempt` until it succeeds, fails permanently, or the deadline passes.

        The last attempt starts after the deadline. A caller that blocked its event loop past the deadline therefore
        still gets one more attempt.
        """
        try:
            return await self._repeat(what, attempt)
        finally:
            self._warnings.note_end(attempt)

    async def _repeat(self, what: str, attempt: Callable[[], Awaitable[T]]) -> T:
        began = time.monotonic()
        pause, failure = FIRST_PAUSE_S, None
        while True:
            left = began + self.deadline - time.monotonic()
            limit = min(self.timeout, max(left, MIN_TRY_S))
            try:
                async with asyncio.timeout(limit):
                    return await attempt()
            except TimeoutError:
                if failure is None or limit == self.timeout:  # Keep the earlier cause if the deadline cut this try.
                    failure = EnvhostError("unavailable", f"no reply came within {limit:.3g} s")
            except EnvhostError as error:
                if error.code not in TRANSIENT:
                    raise
                failure = error
            spent = time.monotonic() - began
            if left <= 0:
                message = f"gave up on {what} at {self.url} after {spent:.0f} s: {failure.message}"
                raise EnvhostError(failure.code, message, failure.retry_after) from failure
            log.info("trying %s again: %s", what, failure)
            wait = min(max(failure.retry_after or 0.0, pause * _jitter.uniform(0.5, 1.0)), self.deadline - spent)
            if spent + wait >= WARN_AFTER_S:
                self._warnings.note_wait(attempt, what, failure)
            await asyncio.sleep(wait)
            pause = min(2 * pause, MAX_PAUSE_S)
