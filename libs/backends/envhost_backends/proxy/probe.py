"""Examines an OpenEnv server: its description, whether its reset follows the seed, and how many sessions it accepts.

The probe sends resets, but no step except `list_tools`, because an invented action could have side effects outside the
server.
"""

import contextlib
import functools
import hashlib
import itertools
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.proxy.http_client import get_json
from envhost_backends.proxy.overrides import with_overrides
from envhost_backends.proxy.registry import Registration, Source
from envhost_backends.proxy.upstream import Disconnected, ServerFull, Upstream, may_use_proxy
from envhost_store.replays import canonical
from envhost_store.settings import StoreSettings

_MAX_SLOTS = 8
_REPEATS = 4
_OTHER_SEEDS = 4
_PROBLEM_CHARS = 300
_EPISODE_ID = "00000000-0000-4000-8000-000000000000"
_OPTIONS = {"type": "object", "additionalProperties": True, "description": "Passed to the server's reset."}
_VERSION = re.compile(r"[A-Za-z0-9_.-]{1,40}")

_Connect = Callable[[], Awaitable[Upstream]]


class _Tool(msgspec.Struct):
    name: str
    input_schema: dict[str, Any]
    description: str | None = None


async def examine(
    registration: Registration, settings: StoreSettings, urls: Sequence[str], build_id: str | None
) -> dict[str, Any]:
    """Probe a server, and return the remaining fields of its registration.

    `build_id` identifies the code of a server that a launcher runs. Such a server may still be starting.

    Raises:
        Disconnected: The server is not an OpenEnv server. The message has the cause.
    """
    registration = with_overrides(registration, settings.toml)
    deadline_s = settings.foreign_deadline_s(registration.name)
    by_proxy = {url: build_id is None and may_use_proxy(url) for url in urls}
    connects = [functools.partial(Upstream.open, url, deadline_s, by_proxy[url], deadline_s) for url in urls]
    described: list[tuple[Description, str | None]] = []
    for number, (url, connect) in enumerate(zip(urls, connects, strict=True), 1):
        try:
            schemas = await get_json(f"{url}/schema", by_proxy[url], None if build_id else deadline_s)
            about = await get_json(f"{url}/metadata", by_proxy[url], deadline_s)
            described.append(await _describe(registration, schemas, about or {}, connect, build_id))
        except Disconnected as error:
            raise Disconnected(f"at URL {number}, {error}" if len(urls) > 1 else str(error)) from None
        if described[-1][0].version != described[0][0].version:
            raise EnvhostError(
                "invalid", f"url: the server at URL {number} has another version or schema than the first"
            )
    description, readme = described[0]
    return {
        "description": description.model_dump(mode="json"),
        "readme": readme,
        "image_id": build_id,
        **await _compare_resets(connects, registration.source),
        "slots_each": await _count_slots(connects[0]) if build_id else 1,
    }


async def _describe(
    registration: Registration,
    schemas: dict[str, Any] | None,
    about: dict[str, Any],
    connect: _Connect,
    build_id: str | None,
) -> tuple[Description, str | None]:
    """Return the description and the README. The version includes a digest of all known inputs to the server."""
    if schemas is None or not isinstance(schemas.get("action"), dict):
        raise Disconnected("GET /schema does not give an action's schema, as an OpenEnv server does")
    about = {key: value for key, value in about.items() if isinstance(value, str)}
    kept = {name: schemas[name] for name in ("action", "observation", "state") if isinstance(schemas.get(name), dict)}
    if kept["action"].get("title") == "CallToolAction" and (tools := await _list_tools(connect)):
        kept["tools"] = tools
    digest = hashlib.sha256(canonical([kept, build_id, registration.source.variables]).encode()).hexdigest()[:8]
    own = about.get("version", "")
    description = Description(
        name=registration.name,
        version=f"{own if _VERSION.fullmatch(own) else '0'}+{digest}",
        description=about.get("description", ""),
        schemas=kept | {"options": _OPTIONS},
        rubric=registration.source.rubric,
    )
    return description, about.get("readme_content")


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


class _Start(NamedTuple):
    """A reset's outcome, and the state after it."""

    outcome: str
    state: str
    unseeded: str
    """The outcome and the state without any field named `seed`. A server that only echoes the seed has not used it."""


async def _compare_resets(connects: Sequence[_Connect], source: Source) -> dict[str, Any]:
    """Compare several resets to find out whether the server is deterministic and uses the seed.

    Nothing can be concluded if the server is full, or if its reset needs options that have not been configured.
    """
    in_turn = itertools.cycle(connects)

    async def starts(*seeds: int) -> list[_Start]:
        """Reset one new socket with each seed in turn, and return the results."""
        upstream, found = await next(in_turn)(), []
        try:
            for seed in seeds:
                outcome = await upstream.ask("reset", {"seed": seed, "episode_id": _EPISODE_ID} | source.options)
                state, ignore = await upstream.ask("state"), [*source.ignore, "episode_id"]
                both = canonical([outcome, state], [*ignore, "seed"])
                found.append(_Start(canonical(outcome, source.ignore), canonical(state, ignore), both))
        finally:
            await upstream.close()
        return found

    try:
        [first] = await starts(0)
        for _ in range(max(_REPEATS, len(connects) - 1)):
            if await starts(0) != [first]:
                return {"found": "different"}
        for seed in range(1, 1 + _OTHER_SEEDS):
            if (await starts(seed))[0].unseeded != first.unseeded:
                return {}
        keeps_place = any(each.outcome != first.outcome for each in await starts(*[0] * _REPEATS))
    except ServerFull:
        return {"reset_problem": "it was full"}
    except EnvhostError as error:
        return {"reset_problem": error.message[:_PROBLEM_CHARS]}
    return {"ignores_seed": True, "keeps_place": keeps_place}


async def _count_slots(connect: _Connect) -> int:
    count = 0
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(ServerFull, Disconnected):
            while count < _MAX_SLOTS:
                upstream = await connect()
                stack.push_async_callback(upstream.close)
                with contextlib.suppress(EnvhostError):
                    await upstream.ask("state")
                count += 1
    return max(count, 1)
