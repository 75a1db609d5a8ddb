"""Distinguishes an outage from a crash, which is a failure that the policy's action causes.

Evaluations, the trainers and the adapters all use this module. Its patterns match only the start of an error's message,
which envhost writes. The rest of the message may quote the action, so it cannot be trusted.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from envhost import EnvhostError
from envhost.calls.failures import NO_CREDIT
from envhost.third_party import DROPPED_IN_STEP

T = TypeVar("T")
PAUSES_S = (0.2, 1.0)
"""The pause before each retry of a request that failed in the environment."""

_ENVIRONMENT_FAILURES = ("environment_failed", "environment_timeout")
_LOST_IN_STEP = re.compile(rf"the episode was lost( after step \d+)? \({DROPPED_IN_STEP}")
_ROLE = "the model '[^']*' "
_NO_CREDIT = re.compile(_ROLE + re.escape(NO_CREDIT.partition(" (")[0]))
_MISCONFIGURED = re.compile(
    rf"{_ROLE}(has no key|has a key|answered (3\d\d|40[1345]))|\S+ (may not call the model|calls the role) '"
)
"""Matches a judge or a simulated user that is configured wrongly, so that every action would fail."""
_CAUSED_BY_ACTION = re.compile(rf"{_ROLE}(wrote a </think>|declined to answer|was stopped by its provider's filter)")
"""Matches a judge or a simulated user that is reachable, but has no usable answer to this action."""


class Crash(Exception):
    """The policy's action fails on every attempt. A crash must never be rewarded more than a loss."""


def crash_cause(failure: object) -> str:
    """Return the cause to send to the gateway when an episode is forfeited after a `Crash`."""
    return f"its action broke the episode: {failure}"


class Attempts:
    """Tracks the attempts at one request that depends on the policy's action."""

    def __init__(self) -> None:
        self._failure: EnvhostError | None = None
        self._pauses = list(PAUSES_S)

    def pause_after(self, error: EnvhostError) -> float:
        """Return how many seconds to wait before retrying a request that failed in the environment.

        Raises:
            Crash: Every attempt failed, or the failure lost the episode, so that no retry is possible.
            EnvhostError: The request was refused, or met an outage.
        """
        if error.code == "episode_lost" and (self._failure or _LOST_IN_STEP.match(error.message)):
            raise Crash(str(self._failure or error)) from None
        # The client has already retried this until its deadline. The cause is the gateway's last response.
        if isinstance(last := error.__cause__, EnvhostError) and _CAUSED_BY_ACTION.match(last.message):
            raise Crash(last.message) from None
        if error.code not in _ENVIRONMENT_FAILURES or _MISCONFIGURED.match(error.message) or lacks_credit(error):
            raise error
        if not self._pauses:
            raise Crash(str(error)) from None
        self._failure = error
        return self._pauses.pop(0)


async def retry(request: Callable[[], Awaitable[T]]) -> T:
    """Make a request, and retry it if the environment fails. It raises what `Attempts.pause_after` raises."""
    tries = Attempts()
    while True:
        try:
            return await request()
        except EnvhostError as error:
            pause = tries.pause_after(error)
        await asyncio.sleep(pause)


def retry_blocking(request: Callable[[], T], failure: EnvhostError | None = None) -> T:
    """The blocking form of `retry`. Pass `failure` if a first attempt has already failed.

    The `__cause__` of a `Crash` is the last error.
    """
    tries = Attempts()
    while True:
        try:
            if failure:
                time.sleep(tries.pause_after(failure))
        except Crash as crash:
            raise crash from failure
        try:
            return request()
        except EnvhostError as error:
            failure = error


def lacks_credit(error: EnvhostError) -> bool:
    """Return whether a judge or a simulated user has run out of credit, which would fail every other episode too."""
    return bool(_NO_CREDIT.match(error.message))
