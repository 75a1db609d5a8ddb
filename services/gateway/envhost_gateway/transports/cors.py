"""Adds CORS headers, so that pages from the allowed origins can call the gateway and read its responses.

This module does not enforce anything. `Access.admit` refuses requests from other origins, including their preflights.
"""

import logging
import re
from collections.abc import Set

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

log = logging.getLogger(__name__)

_EXPOSED = (
    "Retry-After",
    "WWW-Authenticate",
    "X-Session-Id",
    "Mcp-Session-Id",
    "X-Envhost-Warning",
    "X-Envhost-Capture",
)
_ORIGIN = re.compile(r"null|(?!http://.*:80$|https://.*:443$)[a-z][a-z0-9+.-]*://[^/*\s]+")
"""Matches the values that a browser can send as `Origin`. Browsers omit a default port."""


def with_cors(app: ASGIApp, origins: Set[str]) -> ASGIApp:
    """Wrap the whole application, so that preflights need no key and even a 500 response has the CORS headers."""
    usable = set(filter(_ORIGIN.fullmatch, origins))
    for entry in sorted(origins - usable):
        log.warning(
            "ENVHOST_ALLOWED_ORIGINS: %r matches no page; write each origin in full, such as https://example.com or "
            "http://localhost:3000, with no wildcard, path or default port",
            entry,
        )
    if not usable:
        return app
    cors = CORSMiddleware(
        app, usable, allow_methods=["*"], allow_headers=["*"], allow_private_network=True, expose_headers=_EXPOSED
    )

    async def by_origin(scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = scope["type"] == "http" and Headers(scope=scope).get("origin") in usable
        await (cors if is_allowed else app)(scope, receive, send)

    return by_origin
