"""Serves the gateway behind a path prefix, such as `/envhost`, which a proxy may strip or pass on."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send


def without_root(path: str, root: str) -> str:
    """A path with no prefix stays as it is, since workers and probes call the gateway directly."""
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
    """Starlette's own redirect names a host and a whole path, which the gateway cannot know behind a proxy."""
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
