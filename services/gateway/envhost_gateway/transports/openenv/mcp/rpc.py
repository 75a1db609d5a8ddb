"""The JSON-RPC methods of standard MCP and of OpenEnv's dialect, independent of the transport.

A standard client starts with `initialize`. An OpenEnv client starts with `openenv/session/create`, and then sends the
session's id in `params`. Both create an ordinary session, which any gateway can serve.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Raw

from envhost import parsing, wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.tools.calling import MODEL_MISTAKES, UnknownTool, read_arguments
from envhost.tools.listing import NEW_EPISODE, OBSERVE
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages, sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_gateway.transports.openenv import dialect
from envhost_gateway.transports.openenv.mcp import results, tools
from envhost_store.journal import layout

Json = dict[str, Any]
VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, INTERNAL, FULL = -32700, -32600, -32601, -32602, -32603, -32000
STEP_KEY = "envhost/step"
_CODES = {"not_found": INVALID_PARAMS, "invalid": INVALID_PARAMS, "too_large": INVALID_PARAMS, "over_quota": FULL}


@dataclass
class Peer:
    """An MCP client and its session.

    Attributes:
        session_id: The session that the request or the socket refers to. A method that creates a session sets this.
        bound: Whether the session's id is part of the URL. Whoever handed out that URL controls the episodes, so the
            client cannot reset or close the session.
        standard: Whether the client uses standard MCP instead of OpenEnv's dialect.
        begins_on_call: Whether the first tool call creates a session if there is none.
    """

    core: Core
    caller: Caller
    env: str
    session_id: str | None = None
    bound: bool = False
    standard: bool = False
    begins_on_call: bool = False
    display: results.Display = field(default_factory=results.Display)

    def ref(self) -> SessionRef:
        if self.session_id is None:
            message = "this request names no session; call initialize or openenv/session/create, and send back its id"
            raise EnvhostError("invalid", message)
        return SessionRef(self.caller, self.session_id, self.env)

    async def description(self) -> Description:
        return (await self.core.backends.find(self.env)).description

    def tools(self, env: Description) -> dict[str, tools.Tool]:
        return tools.tools_of(env, may_reset=self.may_reset)

    @property
    def may_reset(self) -> bool:
        return self.standard and not self.bound


async def answer(peer: Peer, text: bytes | Raw) -> Json | None:
    """Handle a JSON-RPC message, and return its response. Return None for a notification."""
    try:
        request = parsing.read_object(text, "request", limits.MESSAGE_BYTES)
    except EnvhostError as error:
        return failure(id_of(text), error, PARSE_ERROR if error.code == "unreadable" else INVALID_REQUEST)
    request_id, method, params = request.get("id"), request.get("method"), request.get("params")
    has_id = type(request_id) in (str, int)
    if request.get("jsonrpc") != "2.0" or not isinstance(method, str) or not (has_id or request_id is None):
        malformed = EnvhostError("invalid", "a request needs `jsonrpc` 2.0, a `method`, and a string or integer `id`")
        return failure(request_id if has_id else None, malformed, INVALID_REQUEST)
    if not has_id and method.startswith("notifications/"):
        return None
    if method not in _METHODS:
        unknown = EnvhostError("invalid", f"there is no method {method[:100]!r}; there are {', '.join(_METHODS)}")
        return failure(request_id, unknown, NO_METHOD)
    try:
        if not isinstance(params, dict | None):
            raise EnvhostError("invalid", "params: expected an object")
        return {"jsonrpc": "2.0", "id": request_id, "result": await _METHODS[method](peer, params or {})}
    except EnvhostError as error:
        return failure(request_id, error)


def id_of(text: bytes | Raw) -> str | int | None:
    """Return the id of a request that is refused before it is parsed. Without the id, the client would keep waiting."""
    request_id = messages.id_of(text)
    return request_id if type(request_id) in (str, int) else None


def failure(request_id: object, error: EnvhostError, code: int | None = None) -> Json:
    """Return a JSON-RPC error response. Its `data` is the error in the format of the native routes."""
    body = {"code": code or _CODES.get(error.code, INTERNAL), "message": str(error)}
    return {"jsonrpc": "2.0", "id": request_id, "error": body | {"data": messages.error_body(error)["error"]}}


def _named(peer: Peer, params: Json) -> Peer:
    """Return the peer for the `session_id` in `params`, if there is one. Only OpenEnv's dialect sends it there."""
    session_id = params.get("session_id")
    if session_id is None:
        return peer
    if not isinstance(session_id, str) or (peer.bound and session_id != peer.session_id):
        raise EnvhostError("invalid", "session_id: expected a string, which must match any session id in the URL")
    return replace(peer, session_id=session_id, standard=False, begins_on_call=False)


async def _begin(peer: Peer, reset: Json) -> str:
    """Return the id of the peer's session, and create the session if it does not exist.

    A bound URL that hides rewards is used to evaluate an agent. It never creates a session, because that would give the
    agent a second episode.
    """
    core = peer.core
    if peer.bound and peer.display.hide_rewards:
        return (await core.session_cache.load(peer.ref())).header.session_id
    if peer.session_id is None or not await core.session_cache.find(peer.ref()):
        ref = peer.ref() if peer.bound else SessionRef(peer.caller, layout.new_session_id(), peer.env)
        await core.counted(dialect.reset(core, ref, wire.encode(reset), may_create=True))
        peer.session_id = ref.session_id
    return peer.session_id


async def _initialize(peer: Peer, params: Json) -> Json:
    env, asked = await peer.description(), params.get("protocolVersion")
    await _begin(peer, {})
    peer.standard = True
    return {
        "protocolVersion": asked if asked in VERSIONS else VERSIONS[-1],
        "capabilities": {"tools": {"listChanged": False}},
        "serverInfo": {"name": f"envhost-{env.name}", "version": env.version},
        "instructions": f"{env.instructions or env.description}\n\nCall {OBSERVE} to see the episode.".strip(),
    }


async def _ping(peer: Peer, params: Json) -> Json:
    """Answer a ping, and restart the idle timeout of the peer's session."""
    if peer.session_id is not None:
        await peer.core.counted(sessions.latest(peer.core, peer.ref()))
    return {}


async def _create(peer: Peer, params: Json) -> Json:
    return {"session_id": await _begin(peer, params)}


async def _close(peer: Peer, params: Json) -> Json:
    ref = _named(peer, params).ref()
    if not peer.bound:
        await peer.core.counted(sessions.close(peer.core, ref))
    return {"session_id": ref.session_id, "closed": not peer.bound}


async def _list_tools(peer: Peer, params: Json) -> Json:
    env = await peer.description()
    offered = _named(peer, params).tools(env)
    return {
        "tools": [
            {"name": name, "description": tool.description, "inputSchema": tool.schema}
            | {"annotations": {"readOnlyHint": tools.is_observe(env, name), "openWorldHint": False}}
            for name, tool in offered.items()
        ]
    }


async def _call_tool(peer: Peer, params: Json) -> Json:
    """Call a tool.

    In standard MCP, an invalid call returns a result with `isError`, so that the model can read it. In OpenEnv's
    dialect it returns a JSON-RPC error, because OpenEnv's client would treat any result as a success.
    """
    peer = _named(peer, params)
    if peer.session_id is None and peer.begins_on_call:
        await _begin(peer, {})
    ref, env = peer.ref(), await peer.description()
    try:
        result = await _run_tool(peer, ref, env, params)
    except EnvhostError as error:
        if not peer.standard or error.code not in MODEL_MISTAKES or isinstance(error, UnknownTool):
            raise
        return {"content": [{"type": "text", "text": error.message}], "isError": True}
    is_observe = tools.is_observe(env, params.get("name"))
    display = peer.display._replace(only_new=False) if is_observe else peer.display
    show = results.standard if peer.standard else results.openenv
    return await show(peer.core, result, not is_observe and results.failed(env, result), display)


async def _run_tool(peer: Peer, ref: SessionRef, env: Description, params: Json) -> StepResult:
    name, meta, offered = params.get("name"), params.get("_meta"), peer.tools(env)
    tools.require(env, offered, name)
    if name == NEW_EPISODE and peer.may_reset:
        arguments = read_arguments(params.get("arguments"))
        if unknown := arguments.keys() - offered[NEW_EPISODE].schema["properties"].keys():
            raise EnvhostError("invalid", f"{min(unknown)[:100]}: {name} has no such argument")
        return (await peer.core.counted(dialect.reset(peer.core, ref, wire.encode(arguments), may_create=False)))[0]
    step = meta.get(STEP_KEY) if isinstance(meta, dict) else None
    if step is not None and not (type(step) is int and 0 < step < 2**53):
        raise EnvhostError("invalid", f"_meta.{STEP_KEY}: expected the number that this step will have")
    return await tools.call(peer.core, ref, env, name, params.get("arguments"), step)


_METHODS: dict[str, Callable[[Peer, Json], Awaitable[Json]]] = {
    "initialize": _initialize,
    "ping": _ping,
    "tools/list": _list_tools,
    "tools/call": _call_tool,
    "openenv/session/create": _create,
    "openenv/session/close": _close,
}
