"""Lets an operation notice that its caller has gone, whichever transport it came by."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from envhost.errors import EnvhostError

T = TypeVar("T")

wait_for_disconnect: ContextVar[Callable[[], Awaitable[object]]] = ContextVar("wait_for_disconnect")
"""Waits until the connection of the request that is being handled has closed. Each transport sets it."""


async def cancel_on_disconnect(work: Coroutine[Any, Any, T]) -> T:
    """The result of `work`, which is cancelled if the caller goes first."""
    working, gone = asyncio.create_task(work), asyncio.ensure_future(wait_for_disconnect.get()())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            return working.result()
        raise CallerDisconnected("unavailable", "the caller closed its connection", 1)
    finally:
        working.cancel()
        gone.cancel()


class CallerDisconnected(EnvhostError):
    """Nobody will read this error, and it is no failure of the environment."""
