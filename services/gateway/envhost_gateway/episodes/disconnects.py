"""Cancels an operation when its client disconnects, on any transport."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from envhost.errors import EnvhostError

T = TypeVar("T")

wait_for_disconnect: ContextVar[Callable[[], Awaitable[object]]] = ContextVar("wait_for_disconnect")
"""A function that waits until the current request's connection has closed. Each transport sets this variable."""


async def cancel_on_disconnect(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. If the client disconnects first, cancel it and raise `CallerDisconnected`."""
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
    """The client disconnected. This error reaches no client, and does not count as a failure of the environment."""
