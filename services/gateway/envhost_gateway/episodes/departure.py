"""Lets an operation notice that its caller has gone, whichever transport it came by."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from envhost.errors import EnvhostError

T = TypeVar("T")

until_gone: ContextVar[Callable[[], Awaitable[object]]] = ContextVar("until_gone")
"""Waits until the connection of the request that is being handled has closed. Each transport sets it."""


async def unless_gone(work: Coroutine[Any, Any, T]) -> T:
    """The result of `work`, which is cancelled if the caller goes first."""
    working, gone = asyncio.create_task(work), asyncio.ensure_future(until_gone.get()())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            return working.result()
        raise CallerGone("unavailable", "the caller closed its connection", 1)
    finally:
        working.cancel()
        gone.cancel()


class CallerGone(EnvhostError):
    """Nobody will read this error, and it is no failure of the environment."""
