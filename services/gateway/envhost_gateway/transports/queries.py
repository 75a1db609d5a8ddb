"""Declares the parameters that routes share, and refuses unknown query parameters. An empty value counts as absent."""

from typing import Annotated, Any

from fastapi import Path, Query, Request
from fastapi.dependencies.utils import get_flat_params

from envhost.errors import EnvhostError
from envhost_store.queries.pagination import CURSOR_PATTERN

PRINTABLE = r"^[^\x00-\x1f]*$"

_CURSOR = "The `next_cursor` of the previous page. Omit it for the first page."


def word(description: str) -> Any:
    """Declare a query parameter that holds a short name."""
    return Query(max_length=128, pattern=PRINTABLE, description=description)


def hex_id(description: str) -> Any:
    """Declare a query parameter that holds the id of an episode or a job."""
    return Query(pattern="^([0-9a-f]{32})?$", description=description)


def natural(description: str) -> Any:
    """Declare a query parameter that holds a step number or a seed."""
    return Query(ge=0, lt=2**53, description=description)


def page_cursor(pattern: str) -> Any:
    """Declare the query parameter that continues a list."""
    return Query(pattern=pattern, description=_CURSOR)


SessionId = Annotated[str, Path(description="The id of the session.")]
EpisodeId = Annotated[str, Path(description="The id of the episode.")]
EnvFilter = Annotated[str | None, word("Selects only those of this environment.")]
EpisodeCursor = Annotated[str | None, page_cursor(CURSOR_PATTERN)]
JobCursor = Annotated[str | None, hex_id(_CURSOR)]
Limit = Annotated[int, Query(ge=1, le=1000, description="The maximum number of entries to return.")]

_REPEATABLE = {"label", "status"}


async def check_names(request: Request) -> None:
    """Refuse unknown or repeated query parameters under `/v1`, so that a misspelt filter is never silently ignored.

    Other paths, and GET routes without query parameters, accept any query. Browsers, health probes and proxies add
    parameters of their own to those.
    """
    if not (request.scope["query_string"] and request.scope["path"].startswith("/v1/")):
        return
    query, declared = request.query_params, get_flat_params(request.scope["route"].dependant)
    known = [each.alias for each in declared if each.alias not in request.path_params]
    if not known and request.method == "GET":
        return
    if unknown := [repr(name[:100]) for name in query if name not in known]:
        takes = ", ".join(known) or "none"
        raise EnvhostError("invalid", f"unknown query parameter {', '.join(unknown[:10])}; this route takes {takes}")
    for name in query.keys() - _REPEATABLE:
        if len(set(query.getlist(name))) > 1:
            raise EnvhostError("invalid", f"{name}: it takes one value, but several were given")
