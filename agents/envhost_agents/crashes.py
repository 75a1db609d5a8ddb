"""Tells an outage from a failure that the policy's action causes, for evaluation, the trainers and the adapters.

The patterns match only the start of an error's message, which the host writes. The rest may quote the action.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from envhost import EnvhostError
from envhost.calls.failures import NO_CREDIT
from envhost.foreign import DROPPED_IN_STEP

T = TypeVar("T")
PAUSES_S = (0.2, 1.0)
"""Before each further try of a request that the environment failed."""

_ENVIRONMENT_FAILURES = ("environment_failed", "environment_timeout")
_LOST_IN_STEP = re.compile(rf"the episode was lost( after step \d+)? \({DROPPED_IN_STEP}")
_ROLE = "the model '[^']*' "
_NO_CREDIT = re.compile(_ROLE + re.escape(NO_CREDIT.partition(" (")[0]))
_MISCONFIGURED = re.compile(
    rf"{_ROLE}(has no key|has a key|answered (3\d\d|40[1345]))|\S+ (may not call the model|calls the role) '"
)
"""A judge or a simulated user that no action could reach."""
_CAUSED_BY_ACTION = re.compile(rf"{_ROLE}(wrote a </think>|declined to answer|was stopped by its provider's filter)")
"""A judge or a simulated user that is up, and has no usable answer to this action."""


class Crash(Exception):
    """The policy's action makes the episode fail whenever it is tried. That must not be better than losing."""


def crash_cause(failure: object) -> str:
    """What the gateway is told of an episode that is given up after a `Crash`."""
    return f"its action broke the episode: {failure}"


class Attempts:
    """The tries of one request that follows from the policy's action."""

    def __init__(self) -> None:
        self._failure: EnvhostError | None = None
        self._pauses = list(PAUSES_S)

    def pause_after(self, error: EnvhostError) -> float:
        """The seconds to wait before the next try, if the environment failed this one.

        Raises:
            Crash: It failed every time, or its failure cost the episode, so that it cannot be tried again.
            EnvhostError: It was refused, or met an outage.
        """
        if error.code == "episode_lost" and (self._failure or _LOST_IN_STEP.match(error.message)):
            raise Crash(str(self._failure or error)) from None
        # The client has repeated this one until its deadline, and then raised from the last answer.
        if isinstance(last := error.__cause__, EnvhostError) and _CAUSED_BY_ACTION.match(last.message):
            raise Crash(last.message) from None
        if error.code not in _ENVIRONMENT_FAILURES or _MISCONFIGURED.match(error.message) or lacks_credit(error):
            raise error
        if not self._pauses:
            raise Crash(str(error)) from None
        self._failure = error
        return self._pauses.pop(0)


async def retry(request: Callable[[], Awaitable[T]]) -> T:
    """Make a request, and repeat it as `Tries` says. It raises what that raises."""
    tries = Attempts()
    while True:
        try:
            return await request()
        except EnvhostError as error:
            pause = tries.pause_after(error)
        await asyncio.sleep(pause)


def retry_blocking(request: Callable[[], T], failure: EnvhostError | None = None) -> T:
    """As `insist`, after a first try's `failure` if one was made. The `__cause__` of a `Crash` is the last error."""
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
    """Whether a judge or a simulated user has run out of credit, which every other episode would meet too."""
    return bool(_NO_CREDIT.match(error.message))
