"""Retries a call after a temporary failure."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from envhost.errors import EnvhostError

T = TypeVar("T")
RETRIES = 2
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10.0
_PATIENT_PAUSES_S = 0.5, 60.0
_jitter = random.Random()


async def retrying(attempt: Callable[[], Awaitable[T]], retries: int = RETRIES, patient: bool = False) -> T:
    """Call `attempt`, and retry it up to `retries` times if it raises the error `unavailable`.

    The pause is the error's `retry_after`, or else an exponential backoff. `patient` allows longer pauses.
    """
    first_s, longest_s = _PATIENT_PAUSES_S if patient else (_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
    for number in range(retries):
        try:
            return await attempt()
        except EnvhostError as error:
            if error.code != "unavailable":
                raise
            pause_s = error.retry_after or first_s * 2 ** min(number, 6) * _jitter.uniform(0.5, 1)
        await asyncio.sleep(min(pause_s, longest_s))
    return await attempt()
