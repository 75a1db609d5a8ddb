"""Builds the HTTP application, with its routes, its authentication and its error responses."""

import contextlib
import importlib
import pkgutil
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from envhost.errors import EnvhostError
from envhost_gateway.episodes import disconnects, messages
from envhost_gateway.gateway import Gateway
from envhost_gateway.transports import queries, routes
from envhost_gateway.transports.cors import with_cors
from envhost_gateway.transports.openapi import add_components
from envhost_gateway.transports.openenv import about, dialect, http, splits
from envhost_gateway.transports.openenv.paths import behind_root
from envhost_gateway.transports.root_path import trailing_slash_redirect, with_root_path
from envhost_gateway.transports.routes import dashboard, sessions
from envhost_gateway.transports.web import error_reply, reply

_STEP = re.compile(r"(?:/v1/sessions/(?P<session_id>[^/]+)|/envs/(?P<env>[^/]+)(?:/sessions/(?P<bound>[^/]+))?)/step")


def create_app(gateway: Gateway) -> ASGIApp:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with gateway.running():
            yield {"gateway": gateway}

    app = FastAPI(
        title="envhost", version="1", lifespan=lifespan, docs_url=None, redoc_url=None, redirect_slashes=False
    )
    if root := gateway.settings.root_path:
        app.servers = [{"url": quote(root)}]
    for module in pkgutil.iter_modules(routes.__path__):
        router = importlib.import_module(f"{routes.__name__}.{module.name}").router
        app.include_router(router, dependencies=[Depends(queries.check_names)])
    for router in (http.router, about.router, splits.router):
        for base in ("/envs/{env}", "/envs/{env}/sessions/{session_id}"):
            app.include_router(router, prefix=base, include_in_schema=False)
    add_components(app)
    app.add_middleware(StepShortcut)
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=gateway.settings.trusted_proxies or "127.0.0.1")
    app.add_middleware(Admission, gateway=gateway)
    for kind in (EnvhostError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return with_cors(with_root_path(app, root), gateway.access.origins)


class Admission:
    """Authenticates the caller and stores it in the request's state, or refuses the request."""

    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app = app
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"] = behind_root(scope["path"], self._gateway.settings.root_env)
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            address = scope["client"][0] if scope.get("client") else ""
            try:
                scope["state"]["caller"] = await self._gateway.access.admit(path, headers, address)
            except EnvhostError as error:
                return await error_reply(error)(scope, receive, send)
            disconnects.wait_for_disconnect.set(receive)  # After the body, it returns only the disconnect.
        return await self._app(scope, receive, send)


class StepShortcut:
    """Calls the two step routes directly, because FastAPI's routing takes longer than a quick step does.

    A request with a query takes the usual way, where the query is checked.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = _STEP.fullmatch(scope["path"]) if scope.get("method") == "POST" else None
        if found is None or scope["query_string"]:
            return await self._app(scope, receive, send)
        scope["path_params"] = {"session_id": found["bound"]}
        request = Request(scope, receive)
        try:
            response = await (
                http.step(request, found["env"]) if found["env"] else sessions.step(request, found["session_id"])
            )
        except EnvhostError as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        if error.status_code == 404 and (redirect := trailing_slash_redirect(request)):
            return redirect
        if request.method == "GET" and dashboard.could_be_page(request.scope["path"]):
            return await run_in_threadpool(dashboard.missing, request)
        code = "not_found" if error.status_code in (404, 405) else "unreadable"
        message = f"{error.detail}: {request.method} {request.scope['path'][:200]!r}; /openapi.json lists the routes"
        return reply(messages.error_body(EnvhostError(code, message)), error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors())
        error = EnvhostError("invalid", "; ".join(problems))
    assert isinstance(error, EnvhostError)
    if request.scope["path"].startswith("/envs/"):
        return error_reply(error, detail=dialect.details(error) if error.code == "invalid" else error.message)
    return error_reply(error)
