"""Sends requests to the gateway, with retries. Session operations use the WebSocket, and the rest use HTTP."""

import functools
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from envhost.client.address import Address
from envhost.client.channel import Channel
from envhost.client.retry import RetryPolicy
from envhost.client.wire import encode, refusal
from envhost.errors import EnvhostError


def route(*segments: str) -> str:
    """Return a path under /v1. Each segment is escaped, so that it stays one segment whatever it contains."""
    return "/v1/" + "/".join(quote(segment, safe="").replace(".", "%2E") for segment in segments)


class Transport:
    """Connects on first use, and reconnects after every failure."""

    def __init__(self, address: Address, timeout: float, deadline: float) -> None:
        self._address = address
        self._retries = RetryPolicy(address.url, timeout, deadline)
        self._channel: Channel | None = None
        self._http: httpx.AsyncClient | None = None
        self._closed = False

    @property
    def url(self) -> str:
        return self._address.url

    async def operate(
        self, op: str, session_id: str, fields: Mapping[str, Any], may_queue: bool = False
    ) -> dict[str, Any]:
        """Run one operation of the batch route. Every attempt sends the same bytes."""
        body = encode({"op": op, "session_id": session_id, **fields})
        name = f"step {fields['step']}" if op == "step" else f"the {op}"
        attempt = functools.partial(self._call, body, may_queue)
        return await self._retries.repeat(f"{name} of session {session_id}", attempt)

    async def request(self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> Any:
        """Make an HTTP request, and return its JSON."""
        content = None if body is None else encode(body)
        attempt = functools.partial(self._fetch, method, path, content, query)
        return await self._retries.repeat(f"{method} {path}", attempt)

    async def close(self) -> None:
        self._closed = True
        if self._channel:
            await self._channel.close()
        if self._http:
            await self._http.aclose()

    async def _call(self, op: bytes, may_queue: bool) -> dict[str, Any]:
        self._require_open()
        if self._channel is None or not self._channel.usable:
            self._channel = Channel(self._address)
        return await self._channel.call(op, may_queue)

    async def _fetch(self, method: str, path: str, content: bytes | None, query: Mapping[str, Any] | None) -> Any:
        self._require_open()
        if self._http is None:
            headers = {"Content-Type": "application/json", **self._address.headers}
            # Loading certificates takes as long as a short command's work, and plain HTTP needs none.
            tls = self._address.url.startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._http = httpx.AsyncClient(
                headers=headers, timeout=None, verify=tls, trust_env=not self._address.loopback
            )
        try:
            reply = await self._http.request(method, self._address.url + path, content=content, params=query)
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            raise EnvhostError("unavailable", f"cannot connect ({cause}); is `envhost up` running?") from error
        if not reply.is_success:
            raise refusal(reply.status_code, reply.headers, reply.content)
        try:
            return reply.json() if reply.content else None
        except ValueError as error:
            raise EnvhostError("unreadable", f"{self._address.url} does not answer as a gateway does") from error

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("this client is closed")
