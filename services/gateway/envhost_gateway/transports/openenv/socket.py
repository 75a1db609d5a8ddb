"""Serves OpenEnv's `/ws`. Messages are answered one at a time and in order, and the gateway sends no other messages."""

import re
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from msgspec import Raw

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.step import Step
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_gateway.transports.openenv import dialect
from envhost_gateway.transports.openenv.mcp import rpc, steps
from envhost_gateway.transports.sockets.connection import NORMAL, MessageHandler, Socket
from envhost_store.journal import layout


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: str
    data: Raw = Raw()


_envelopes = msgspec.json.Decoder(_Envelope)
_needs_translation: Callable[[Any], object] = re.compile(rb'_tool|"metadata"').search
"""Searches for the markers of OpenEnv's additions. An action without them is passed to the environment unchanged."""


class OpenEnvHandler(MessageHandler):
    """Handles an OpenEnv socket. The URL decides which session it uses.

    By default, the first reset creates a session, and a `close` message closes it. A session whose id is in the path is
    created by the first reset if necessary. A session in `?session_id=` must already exist. In these two cases, `close`
    closes only the socket.
    """

    def __init__(
        self, socket: Socket, caller: Caller, core: Core, env: str, bound: str | None, resumed: str | None
    ) -> None:
        super().__init__(socket, caller)
        named = bound or resumed
        self._core = core
        self._env = env
        self._ref = None if named is None else SessionRef(caller, named, env)
        self._owns_session = named is None
        self._may_create = bound is not None or resumed is None

    def received(self, text: bytes) -> None:
        message = parsing.read(_envelopes, text)
        kind, data = message.type, message.data
        if kind == "step":
            self._step(data)
        elif kind == "reset":
            self._answer(self._reset(data))
        elif kind == "state":
            self._answer(self._state())
        elif kind == "mcp":
            self._answer(self._mcp(data))
        elif kind == "close":
            self._core.spawn(self._close(), lambda _: self.socket.close(NORMAL))
        else:
            error = EnvhostError("invalid", f"type: {kind[:50]!r} is not reset, step, state, mcp or close")
            self.socket.reply(dialect.error_frame(error, "UNKNOWN_TYPE"))

    def refusal(self, error: EnvhostError, text: bytes) -> bytes:
        return dialect.error_frame(error)

    def _step(self, data: Raw) -> None:
        if not data:
            raise EnvhostError("invalid", "data: a step needs the action as its data")
        action: bytes | Raw = data
        if _needs_translation(data):
            if request := steps.tool_request(self._core, self._env, data):
                return self._answer(self._tool_step(request))
            action = dialect.bare_action(self._core, self._env, data)
        Step(self._core, self._session(), action).start(self._stepped)
        return None

    def _stepped(self, result: StepResult | EnvhostError) -> None:
        if isinstance(result, StepResult):
            self.socket.reply(wire.encode({"type": "observation", "data": dialect.outcome(result)}))
        else:
            self.socket.reply(dialect.error_frame(result))

    def _session(self) -> SessionRef:
        if self._ref is None:
            raise EnvhostError(
                "not_found",
                "this socket has no episode. If an earlier one dropped, its episode is safe: to resume it, connect to "
                f"/envs/{self._env}/sessions/ID, with the session_id from any reply's metadata. Otherwise reset first",
            )
        return self._ref

    def _answer(self, work: Coroutine[Any, Any, dict[str, Any]]) -> None:
        def send(result: dict[str, Any] | EnvhostError) -> None:
            self.socket.reply(dialect.error_frame(result) if isinstance(result, EnvhostError) else wire.encode(result))

        self._core.spawn(self._core.counted(work), send)

    async def _reset(self, data: Raw) -> dict[str, Any]:
        ref = self._ref or SessionRef(self.caller, layout.new_session_id(), self._env)
        result, extra = await dialect.reset(self._core, ref, data, self._may_create)
        self._ref = ref
        return {"type": "observation", "data": dialect.outcome(result, extra)}

    async def _state(self) -> dict[str, Any]:
        return {"type": "state", "data": await dialect.state(self._core, self._session())}

    async def _tool_step(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["type"] == "list_tools":
            return {"type": "observation", "data": await steps.list_tools(self._core, self._env)}
        return {"type": "observation", "data": await steps.call_tool(self._core, self._session(), request)}

    async def _mcp(self, data: Raw) -> dict[str, Any]:
        session_id = self._ref.session_id if self._ref else None
        peer = rpc.Peer(
            self._core, self.caller, self._env, session_id, bound=self._may_create and not self._owns_session
        )
        answer = await rpc.answer(peer, data)
        self._ref = peer.ref() if peer.session_id else None
        return {"type": "mcp", "data": answer}

    async def _close(self) -> None:
        if self._owns_session and self._ref:
            await sessions.close(self._core, self._ref)
