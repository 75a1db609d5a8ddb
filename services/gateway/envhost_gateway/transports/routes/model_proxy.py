"""`/v1/sessions/{id}/openai/{role}/v1`, the base URL of the model proxy."""

import asyncio
import contextlib
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from starlette.types import Receive, Scope, Send

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes import disconnects
from envhost_gateway.episodes.types import SessionRef
from envhost_gateway.model_proxy.upstream import ErrorReply
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import SessionId
from envhost_gateway.transports.web import body_of, caller_of, error_reply, gateway_of, reply

router = APIRouter(prefix="/v1/sessions/{session_id}/openai/{role}/v1", tags=["model proxy"])

Role = Annotated[str, Path(description="A role in envhost.toml that has `proxy = true`.")]

_JSON = "application/json"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


@router.post("/chat/completions", **documented(dict[str, Any], dict[str, Any]))
async def complete(request: Request, session_id: SessionId, role: Role) -> Response:
    """Call a model through the proxy.

    Passes a request in OpenAI's Chat Completions format to the role's model, and returns the model's response. Before
    the response ends, the call is stored in the trace of the session's next step, or of its last step if the episode is
    over.
    """
    return _Relayed(request, SessionRef(caller_of(request), session_id), role)


@router.get("/models", **documented(result=dict[str, Any]))
async def list_models(request: Request, session_id: SessionId, role: Role) -> Response:
    """List the proxy's model.

    Returns the role's model as a list in OpenAI's format.
    """
    _, upstream = await gateway_of(request).model_proxy.admit(SessionRef(caller_of(request), session_id), role)
    return reply({"object": "list", "data": [_model(upstream.config.model)]})


@router.get("/models/{name:path}", include_in_schema=False)
async def one_model(request: Request, session_id: SessionId, role: Role, name: str) -> Response:
    """Report that a model exists. Any name is accepted, because the role decides which model is called."""
    await gateway_of(request).model_proxy.admit(SessionRef(caller_of(request), session_id), role)
    return reply(_model(name))


@router.post("/{other:path}", include_in_schema=False)
async def other_api(other: str) -> Response:
    message = f"the model proxy serves only chat/completions and models, not {other[:100]!r}"
    raise EnvhostError("not_found", f"{message}; set the agent to use the Chat Completions API")


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "envhost"}


class _Relayed(Response):
    """A response that calls the model while it is being sent. If the agent disconnects, the call is cancelled."""

    def __init__(self, request: Request, ref: SessionRef, role: str) -> None:
        super().__init__()
        self._request = request
        self._ref = ref
        self._role = role
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        proxy = gateway_of(self._request).model_proxy
        with contextlib.suppress(_NotReading):
            try:
                async with proxy.call(self._ref, self._role, lambda: body_of(self._request)) as exchange:
                    ending = await disconnects.cancel_on_disconnect(exchange.run(self._send_events))
            except disconnects.CallerDisconnected:
                return
            except ErrorReply as error:
                await self._fail(Response(error.body, error.status, error.headers, _JSON))
            except EnvhostError as error:
                await self._fail(error_reply(error))
            else:
                if ending.is_stream:
                    await self._send_events(ending.body, are_last=True)
                else:
                    await self._answer(Response(ending.body, 200, {"X-Envhost-Capture": ending.level}, _JSON))

    async def _send_events(self, events: bytes, are_last: bool = False) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        try:
            async with asyncio.timeout(limits.PROXIED_UNREAD_S):
                await self._send({"type": "http.response.body", "body": events, "more_body": not are_last})
        except TimeoutError:
            raise _NotReading from None

    async def _fail(self, error: Response) -> None:
        """Send an error.

        If a stream has started, the error is sent as an event and the response is left unfinished. A client that
        ignores the event therefore still sees a failure.
        """
        if self._has_begun:
            return await self._send_events(b"data: %b\n\n" % bytes(error.body))
        return await self._answer(error)

    async def _answer(self, response: Response) -> None:
        await response(self._request.scope, self._request.receive, self._send)


class _NotReading(Exception):
    """The agent has stopped reading the stream, so the response is aborted."""
