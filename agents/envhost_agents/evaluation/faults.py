"""Tells an outage from a failure that the policy's action causes.

The patterns match only the start of an error's message, which the host writes. The rest may quote the action.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from envhost import EnvhostError
from envhost.calls.failures import NO_CREDIT
from envhost.foreign import DROPPED_IN_STEP
from envhost_agents.evaluation.policies import Crash
from envhost_agents.evaluation.settings import EvaluationError
from envhost_agents.runs import BAD_REQUEST

T = TypeVar("T")
PAUSES_S = (0.2, 1.0)
"""Before each further try of a request that the environment failed."""

_ENVIRONMENT_FAILURES = ("environment_failed", "environment_timeout")
_LOST_IN_STEP = re.compile(rf"the episode was lost( after step \d+)? \({DROPPED_IN_STEP}")
_ROLE = "the model '[^']*' "
_NO_CREDIT = re.compile(_ROLE + re.escape(NO_CREDIT.partition(" (")[0]))
_BADLY_SET_UP = re.compile(
    rf"{_ROLE}(has no key|has a key|answered (3\d\d|40[1345]))|\S+ (may not call the model|calls the role) '"
)
"""A judge or a simulated user that no action could reach."""
_PROVOKED = re.compile(rf"{_ROLE}(wrote a </think>|declined to answer|was stopped by its provider's filter)")
"""A judge or a simulated user that is up, and has no usable answer to this action."""


async def insist(request: Callable[[], Awaitable[T]]) -> T:
    """Make a request that follows from the policy's action, and repeat it if the environment fails it.

    Raises:
        Crash: It failed every time, or its failure cost the episode, so that it cannot be tried again.
        EnvhostError: It was refused, or met an outage.
    """
    failure, pauses = None, list(PAUSES_S)
    while True:
        try:
            return await request()
        except EnvhostError as error:
            if error.code == "episode_lost" and (failure or _LOST_IN_STEP.match(error.message)):
                raise Crash(str(failure or error)) from None
            # The client has repeated this one until its deadline, and then raised from the last answer.
            if isinstance(last := error.__cause__, EnvhostError) and _PROVOKED.match(last.message):
                raise Crash(last.message) from None
            is_set_up = not (_BADLY_SET_UP.match(error.message) or _NO_CREDIT.match(error.message))
            if not (error.code in _ENVIRONMENT_FAILURES and is_set_up):
                raise
            if not pauses:
                raise Crash(str(error)) from None
            failure = error
        await asyncio.sleep(pauses.pop(0))


def raise_if_fatal(error: EnvhostError, is_reset: bool) -> None:
    """End the run for an error that every other episode would meet too."""
    if isinstance(error, EvaluationError) or (is_reset and error.code in BAD_REQUEST):
        raise error
    if _NO_CREDIT.match(error.message):
        raise EvaluationError(f"add credit, then resume the run: {error.message}") from None
