"""Helpers for HTTP routes: they find the caller, read a body within the limits, and build JSON responses."""

import asyncio
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from envhost import parsing, wire
from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.gateway import Gateway

T = TypeVar("T")
_decoder_of: Callable[[type], Any] = functools.cache(msgspec.json.Decoder)


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.scope["state"]["gateway"]
    return gateway


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["state"]["caller"]
    return caller


def admin_of(request: Request) -> Caller:
    caller = caller_of(request)
    if not caller.admin:
        raise EnvhostError("forbidden", "only an admin may do this; `envhost keys create --admin` makes such a key")
    return caller


async def body_of(request: Request) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limits.MESSAGE_BYTES:
        raise too_large("the body", limits.MESSAGE_BYTES)
    budget, body, reserved = gateway_of(request).budget, bytearray(), 0
    try:
        async with asyncio.timeout(limits.LARGE_ARRIVAL_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.MESSAGE_BYTES:
                    raise too_large("the body", limits.MESSAGE_BYTES)
                if len(body) > limits.LARGE_BYTES:
                    budget.reserve(len(body) - reserved)
                    reserved = len(body)
    except (TimeoutError, ClientDisconnect):
        raise EnvhostError("unreadable", "the body was incomplete or too slow to arrive; send it again") from None
    finally:
        budget.release(reserved)
    return bytes(body)


async def read_body(request: Request, kind: type[T]) -> T:
    """Parse the body as JSON of the type `kind`, whatever its content type is. An empty body counts as `{}`."""
    decoder: msgspec.json.Decoder[T] = _decoder_of(kind)
    return parsing.read(decoder, await body_of(request) or b"{}")


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(wire.encode(content), status, headers, "application/json")


def error_reply(error: EnvhostError, **more: Any) -> Response:
    headers = {} if error.retry_after is None else {"Retry-After": str(math.ceil(error.retry_after))}
    if error.code == "unauthenticated":
        headers["WWW-Authenticate"] = "Bearer"
    return reply(messages.error_body(error) | more, error.status, headers)
