"""Handles one proxied call. The end of the response is sent to the agent only after the call has been stored."""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from envhost import wire
from envhost.calls.completions import read_json
from envhost.calls.failures import ModelFailure
from envhost.calls.server import read_body
from envhost.errors import EnvhostError
from envhost_gateway.episodes import traces
from envhost_gateway.episodes.core import Core
from envhost_gateway.model_proxy.capture import Level, calls_in, level_of
from envhost_gateway.model_proxy.request import ChatRequest, Extra, without_extras
from envhost_gateway.model_proxy.stream import Stream
from envhost_gateway.model_proxy.upstream import ErrorReply, Upstream
from envhost_store.records import Header

if TYPE_CHECKING:
    import aiohttp

SendEvents = Callable[[bytes], Awaitable[None]]


class ResponseEnd(NamedTuple):
    """The data that was held back until the call was stored: a whole response, or the last events of a stream."""

    body: bytes
    is_stream: bool
    level: Level


class Exchange:
    def __init__(self, core: Core, header: Header, upstream: Upstream, request: ChatRequest) -> None:
        self._core = core
        self._header = header
        self._upstream = upstream
        self._request = request
        self._meter = core.meters[header.env].calls_of("proxy", upstream.role)

    async def run(self, send: SendEvents) -> ResponseEnd:
        """Forward the request, store the call, and return the rest of the response.

        If the response is a stream, its events are passed to `send` as they arrive. If the call fails, this method
        raises `ErrorReply` or `EnvhostError`.
        """
        began = time.monotonic()
        try:
            ending = await self._upstream.ask(self._request, functools.partial(self._relay, send))
        except BaseException as error:
            self._meter.failed += 1
            if isinstance(error, ModelFailure):
                message = f"the model {self._upstream.role!r} {error.message}"
                raise EnvhostError("too_large" if error.kind == "rejected" else error.code, message) from None
            raise
        self._meter.made += 1
        self._meter.seconds += time.monotonic() - began
        return ending

    async def _relay(self, send: SendEvents, response: "aiohttp.ClientResponse", extras: set[Extra]) -> ResponseEnd:
        kind = response.content_type
        if kind == "text/event-stream" or (self._request.streams and kind != "application/json"):
            return await self._relay_stream(response, extras, send)
        return await self._relay_whole(response, extras)

    async def _relay_whole(self, response: "aiohttp.ClientResponse", extras: set[Extra]) -> ResponseEnd:
        reply = read_json(body := self._upstream.hide_key(await read_body(response)))
        if reply.get("error") and not reply.get("choices"):
            raise ErrorReply(body, headers=response.headers)
        level = await self._store(reply)
        return ResponseEnd(wire.encode(without_extras(reply, extras)), False, level)

    async def _relay_stream(
        self, response: "aiohttp.ClientResponse", extras: set[Extra], send: SendEvents
    ) -> ResponseEnd:
        stream = Stream(self._request.choices, extras, self._upstream.hide_key)
        while not stream.is_done and (piece := await response.content.readany()):
            if events := stream.feed(piece):
                await send(events)
        level = await self._store(stream.completion())
        return ResponseEnd(b": capture %b\n\n%b" % (level.encode(), bytes(stream.held)), True, level)

    async def _store(self, reply: dict[str, Any]) -> Level:
        calls, usage = calls_in(self._request, reply, self._upstream.role)
        self._meter.input_tokens += usage.prompt_tokens or 0
        self._meter.output_tokens += usage.completion_tokens or 0
        for call in calls:
            await traces.store_call(self._core, self._header, call)
        self._upstream.log_capture_level(level := level_of(calls))
        return level
