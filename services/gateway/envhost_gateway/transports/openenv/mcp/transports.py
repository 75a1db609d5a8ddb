"""Serves `/mcp` over HTTP and over a WebSocket.

The HTTP route implements MCP's Streamable HTTP, with JSON responses and no event stream. The socket carries plain
JSON-RPC messages.
"""

import contextlib
import re

from fastapi import APIRouter, Request, Response

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.transports.openenv.mcp import results, rpc
from envhost_gateway.transports.sockets.connection import MessageHandler, Socket
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, reply

router = APIRouter()

HEADER = "mcp-session-id"


async def _peer(request: Request, env: str) -> rpc.Peer:
    core, bound = gateway_of(request).core, request.path_params.get("session_id")
    if env not in core.backends.names():
        await core.backends.find(env)
    named = bound or request.headers.get(HEADER)
    session_id = named or request.headers.get("x-session-id")
    display = results.read_display(request.url.query)
    return rpc.Peer(core, caller_of(request), env, session_id, bool(bound), standard=bool(named), display=display)


@router.post("/mcp")
async def post(request: Request, env: str) -> Response:
    """Send an MCP message.

    The body is a JSON-RPC request. An error has the status 200, as in OpenEnv. The exception is a standard MCP session
    that no longer exists, which gets 404.
    """
    peer, body = await _peer(request, env), await body_of(request)
    if refusal := _version_refusal(request, body):
        return refusal
    answer = await rpc.answer(peer, body)
    if answer is None:
        return Response(status_code=202)
    if HEADER in request.headers and "error" in answer and answer["error"]["data"]["code"] == "not_found":
        return reply(answer, 404)
    return reply(answer, headers={HEADER: peer.session_id} if peer.session_id and _is_new(request, peer) else None)


def _version_refusal(request: Request, body: bytes = b"") -> Response | None:
    """Return the 400 response that MCP requires for an unsupported `MCP-Protocol-Version`. The header is optional."""
    version = request.headers.get("mcp-protocol-version")
    if version is None or version in rpc.VERSIONS or _proposes_newer(body, version):
        return None
    message = f"MCP-Protocol-Version: {version[:100]!r} is not one of {', '.join(rpc.VERSIONS)}; initialize chooses one"
    return reply(rpc.failure(rpc.id_of(body), EnvhostError("unreadable", message), rpc.INVALID_REQUEST), 400)


def _proposes_newer(body: bytes, version: str) -> bool:
    """Return whether this is an `initialize` request whose header repeats the newer version that it proposes.

    Such a request is accepted, and the response tells the client which version the gateway supports.
    """
    with contextlib.suppress(EnvhostError):
        match parsing.read_object(body, "request", limits.MESSAGE_BYTES):
            case {"method": "initialize", "params": {"protocolVersion": proposed}} if proposed == version:
                return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", version)) and version > rpc.VERSIONS[-1]
    return False


def _is_new(request: Request, peer: rpc.Peer) -> bool:
    return peer.standard and not peer.bound and peer.session_id != request.headers.get(HEADER)


@router.delete("/mcp")
async def delete(request: Request, env: str) -> Response:
    """Close an MCP session.

    Closes the session that the header `Mcp-Session-Id` names. A session that is named in the URL stays open.
    """
    peer = await _peer(request, env)
    if refusal := _version_refusal(request):
        return refusal
    if not peer.bound:
        await peer.core.counted(sessions.close(peer.core, peer.ref()))
    return Response(status_code=204)


class McpHandler(MessageHandler):
    """Handles an MCP socket. Its session outlives the connection, and `?session_id=` resumes it."""

    subprotocol = "mcp"

    def __init__(
        self,
        socket: Socket,
        caller: Caller,
        core: Core,
        env: str,
        bound: str | None,
        resumed: str | None,
        display: results.Display,
    ) -> None:
        super().__init__(socket, caller)
        self._peer = rpc.Peer(
            core, caller, env, bound or resumed, bound=bool(bound), begins_on_call=True, display=display
        )

    def received(self, text: bytes) -> None:
        def send(answer: rpc.Json | EnvhostError | None) -> None:
            if isinstance(answer, EnvhostError):
                self.socket.reply(self.refusal(answer, text))
            else:
                self.socket.reply(None if answer is None else wire.encode(answer))

        self._peer.core.spawn(rpc.answer(self._peer, text), send)

    def refusal(self, error: EnvhostError, text: bytes) -> bytes:
        return wire.encode(rpc.failure(rpc.id_of(text), error))
