"""Serves the dashboard at `/`, at `/docs` and under `/ui`. These routes need no key, so they must not return data.

The handlers are synchronous, so that FastAPI runs them in a thread and reading a file does not block the event loop.
"""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from envhost.errors import EnvhostError
from envhost_gateway.dashboard import assets
from envhost_gateway.transports.web import gateway_of

router = APIRouter(include_in_schema=False)

_PAGES = {
    "/ui/envs": "envs",
    "/ui/envs/{env}": "env",
    "/ui/sessions": "sessions",
    "/ui/stats": "stats",
    "/ui/difference": "difference",
    "/ui/scan": "scan",
    "/ui/episodes": "episodes",
    "/ui/episodes/{episode_id}": "episode",
    "/ui/playground": "playground",
    "/ui/playground/{env}": "playground",
    "/ui/jobs": "jobs",
    "/ui/runs": "runs",
    "/ui/runs/{run_id}": "run",
    "/ui/keys": "keys",
    "/docs": "docs",
}
_MAX_SLASHES = 16
_POLICY = (
    f"default-src 'none'; script-src 'self' '{assets.ADD_SLASH_HASH}'; connect-src 'self'; "
    "style-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'"
)


@router.get("/")
def home(request: Request) -> Response:
    return _page("playground" if gateway_of(request).settings.access == "public" else "overview")(request)


@router.get("/ui/openapi.json")
def api_document(request: Request) -> Response:
    """Return the document that `/docs` shows. `/openapi.json` may need a key, or may describe the root environment."""
    return JSONResponse(request.app.openapi())


@router.get("/ui/static/{name:path}")
def static(request: Request, name: str) -> Response:
    if asset := assets.file(name):
        return _send(request, asset)
    raise EnvhostError("not_found", f"the dashboard has no file {name[:200]!r}")


def could_be_page(path: str) -> bool:
    """Return whether a missing path gets the dashboard's 404 page.

    That page is rendered and cached for each path depth, so the depth is limited.
    """
    return path.startswith("/ui/") and path.count("/") <= _MAX_SLASHES


def missing(request: Request) -> Response:
    """Return the 404 page for an unknown path under `/ui`."""
    response = _page("missing")(request)
    if response.status_code == 200:
        response.status_code = 404
    return response


def _page(name: str) -> Callable[[Request], Response]:
    def serve(request: Request) -> Response:
        root = "/".join([".."] * (request.scope["path"].count("/") - 1)) or "."
        return _send(request, assets.page(name, gateway_of(request).settings.access, root))

    return serve


def _send(request: Request, asset: assets.Asset) -> Response:
    """Return an asset with its security and caching headers.

    A public service may be embedded in another site's frame, as demo hosts require. In the other access modes, the
    pages can act as an admin, so framing is forbidden.
    """
    framing = "" if gateway_of(request).settings.access == "public" else "; frame-ancestors 'none'"
    headers = {
        "Content-Security-Policy": _POLICY + framing,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
        "ETag": asset.etag,
    }
    if request.headers.get("if-none-match") == asset.etag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(asset.gzipped, headers=headers | {"Content-Encoding": "gzip"}, media_type=asset.media_type)
    return Response(asset.plain, headers=headers, media_type=asset.media_type)


for _path, _name in _PAGES.items():
    router.get(_path)(_page(_name))
