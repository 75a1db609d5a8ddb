"""HTTP requests to an OpenEnv server: its health, its schemas, and its own routes for splits and tasks."""

import functools
import ssl
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from envhost import wire
from envhost.errors import EnvhostError, too_large
from envhost_backends.proxy.upstream import Disconnected, may_use_proxy, read_object

_DOCUMENT_BYTES = 1 << 20


class Reply(NamedTuple):
    status: int
    body: bytes


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


async def _fetch(url: str, by_proxy: bool, timeout_s: float | None, max_bytes: int, sent: bytes | None = None) -> Reply:
    """Send a GET, or a POST if `sent` is given. Raise `Disconnected` if the server does not respond."""
    import httpx  # httpx is slow to import, and a gateway without foreign environments never needs it.

    method, headers = ("GET", {}) if sent is None else ("POST", {"Content-Type": "application/json"})
    body = bytearray()
    try:
        async with (
            httpx.AsyncClient(verify=_tls(), trust_env=by_proxy, timeout=timeout_s) as http,
            http.stream(method, url, content=sent, headers=headers) as reply,
        ):
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large("the server's answer", max_bytes)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Disconnected(str(error) or type(error).__name__) from None
    return Reply(reply.status_code, bytes(body))


async def get_json(url: str, by_proxy: bool, timeout_s: float | None) -> dict[str, Any] | None:
    """Return the JSON object at a URL, or None if there is none. Raise `Disconnected` if there is no response."""
    try:
        reply = await _fetch(url, by_proxy, timeout_s, _DOCUMENT_BYTES)
        return read_object(reply.body) if reply.status == 200 else None
    except EnvhostError:
        return None


async def is_healthy(url: str) -> bool:
    try:
        return await get_json(f"{url}/health", may_use_proxy(url), 10) is not None
    except Disconnected:
        return False


async def task_route(route: str, query: dict[str, Any] | None, url: str, by_proxy: bool) -> Any:
    """Return the server's response on one of its task routes, or None if it has no such route."""
    names = await _fetch(f"{url}/list_environments", by_proxy, None, _DOCUMENT_BYTES)
    try:
        name, *_ = msgspec.json.decode(names.body, type=list[str])
    except ValueError:
        return None
    sent = None if query is None else wire.encode(query)
    reply = await _fetch(f"{url}/{quote(name, safe='')}/{route}", by_proxy, None, wire.MAX_OUTCOME_BYTES, sent)
    if reply.status in (404, 501):
        return None
    if reply.status != 200:
        code = {400: "unreadable", 422: "invalid"}.get(reply.status, "environment_failed")
        raise EnvhostError(code, f"the server answered {reply.status}: {reply.body[:2000].decode(errors='replace')}")
    return read_object(b'{"reply":%b}' % reply.body)["reply"]
