"""Finds out what an OpenEnv server is: its description, whether a seed fixes its reset, and how many sessions it takes.

It resets, and takes no step but `list_tools`.
"""

import contextlib
import functools
import hashlib
import re
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import msgspec

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.proxy.registry import Determinism, Registration
from envhost_backends.proxy.upstream import Disconnected, ServerFull, Upstream, may_use_proxy, read_object
from envhost_store.replays import canonical

_DOCUMENT_BYTES = 1 << 20
_MOST_SLOTS = 8
_RESET = {"seed": 0, "episode_id": "00000000-0000-4000-8000-000000000000"}
_OPTIONS = {"type": "object", "additionalProperties": True, "description": "Passed to the server's reset."}
_VERSION = re.compile(r"[A-Za-z0-9_.-]{1,40}")

_Connect = Callable[[], Awaitable[Upstream]]


class _Tool(msgspec.Struct):
    name: str
    input_schema: dict[str, Any]
    description: str | None = None


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


async def _fetch(url: str, by_proxy: bool, timeout_s: float | None) -> dict[str, Any] | None:
    """The JSON object at a URL, or None if there is none. Raises `Disconnected` if nothing answers."""
    body = bytearray()
    try:
        async with (
            httpx.AsyncClient(verify=_tls(), trust_env=by_proxy, timeout=timeout_s) as http,
            http.stream("GET", url) as reply,
        ):
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > _DOCUMENT_BYTES:
                    return None
        return read_object(bytes(body)) if reply.status_code == 200 else None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Disconnected(str(error) or type(error).__name__) from None
    except EnvhostError:
        return None


async def answers(url: str) -> bool:
    try:
        return await _fetch(f"{url}/health", may_use_proxy(url), 10) is not None
    except Disconnected:
        return False


async def examine(registration: Registration, url: str, image_id: str | None, deadline_s: float) -> dict[str, Any]:
    """The registration's remaining fields. Raises `Disconnected`, with the cause, if this is no OpenEnv server."""
    by_proxy = image_id is None and may_use_proxy(url)
    schemas = await _fetch(f"{url}/schema", by_proxy, None if image_id else deadline_s)
    if schemas is None or not isinstance(schemas.get("action"), dict):
        raise Disconnected("GET /schema does not give an action's schema, as an OpenEnv server does")
    about = await _fetch(f"{url}/metadata", by_proxy, deadline_s) or {}
    about = {key: value for key, value in about.items() if isinstance(value, str)}
    connect = functools.partial(Upstream.open, url, deadline_s, by_proxy)
    kept = {name: schemas[name] for name in ("action", "observation", "state") if isinstance(schemas.get(name), dict)}
    if kept["action"].get("title") == "CallToolAction" and (tools := await _list_tools(connect)):
        kept["tools"] = tools
    return {
        "description": _describe(registration, kept, about, image_id).model_dump(mode="json"),
        "readme": about.get("readme_content"),
        "image_id": image_id,
        "found": await _compare_resets(connect, registration.source.ignore),
        "slots_each": await _count_slots(connect) if image_id else 1,
    }


def _describe(
    registration: Registration, schemas: dict[str, Any], about: dict[str, str], image_id: str | None
) -> Description:
    """The version includes a digest of everything that is known to affect the server's behaviour."""
    digest = hashlib.sha256(canonical([schemas, image_id, registration.source.variables]).encode()).hexdigest()[:8]
    own = about.get("version", "")
    return Description(
        name=registration.name,
        version=f"{own if _VERSION.fullmatch(own) else '0'}+{digest}",
        description=about.get("description", ""),
        schemas=schemas | {"options": _OPTIONS},
        rubric=registration.source.rubric,
    )


async def _list_tools(connect: _Connect) -> dict[str, Any]:
    upstream = await connect()
    try:
        listed = msgspec.convert(
            (await upstream.ask("step", {"type": "list_tools"}))["observation"]["tools"], list[_Tool]
        )
    except ServerFull:
        raise Disconnected("it is full, and so cannot list its tools") from None
    except (EnvhostError, KeyError, TypeError, msgspec.ValidationError):
        return {}
    finally:
        await upstream.close()
    return {tool.name: {"description": tool.description or "", "input_schema": tool.input_schema} for tool in listed}


async def _compare_resets(connect: _Connect, ignore: list[str]) -> Determinism:
    """Compare two resets with one seed. The result is `unknown` if the server is full or its reset needs options."""
    seen = set()
    for _ in range(2):
        upstream = await connect()
        try:
            first, state = await upstream.ask("reset", _RESET), await upstream.ask("state")
        except (ServerFull, EnvhostError):
            return "unknown"
        finally:
            await upstream.close()
        seen.add(wire.encode([canonical(first, ignore), canonical(state, [*ignore, "episode_id"])]))
    return "unknown" if len(seen) == 1 else "different"


async def _count_slots(connect: _Connect) -> int:
    count = 0
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(ServerFull, Disconnected):
            while count < _MOST_SLOTS:
                upstream = await connect()
                stack.push_async_callback(upstream.close)
                with contextlib.suppress(EnvhostError):
                    await upstream.ask("state")
                count += 1
    return max(count, 1)
