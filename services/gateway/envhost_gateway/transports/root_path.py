"""Serves the gateway under a path prefix, such as `/envhost`. A reverse proxy may either strip or keep the prefix."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send


def without_root(path: str, root: str) -> str:
    """Remove the prefix from a path. A path without it is unchanged, because workers and probes bypass the proxy."""
    return path.removeprefix(root) if path.startswith(f"{root}/") else path


def with_root_path(app: ASGIApp, root: str) -> ASGIApp:
    if not root:
        return app

    async def behind_prefix(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if scope["path"] == root:
                return await _redirect(scope, f"./{_last_part(root)}/")(scope, receive, send)
            scope["path"] = without_root(scope["path"], root)
        return await app(scope, receive, send)

    return behind_prefix


def trailing_slash_redirect(request: Request) -> Response | None:
    """Return a relative redirect to the path without its trailing slashes, or None if that is not a route.

    Starlette's own redirect uses an absolute URL, which the gateway cannot know behind a proxy.
    """
    path = request.scope["path"]
    shorter = {**request.scope, "path": path.rstrip("/")}
    slashes = len(path) - len(shorter["path"])
    if slashes and any(route.matches(shorter)[0] is not Match.NONE for route in request.app.routes):
        return _redirect(request.scope, "../" * slashes + _last_part(shorter["path"]))
    return None


def _last_part(path: str) -> str:
    return quote(path.rpartition("/")[2], safe=":@")


def _redirect(scope: Scope, relative: str) -> Response:
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{relative}?{query}" if query else relative)
