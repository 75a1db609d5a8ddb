"""Query parameters: the types that routes share, and the refusal of unknown names. An empty text counts as none."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.dependencies.utils import get_flat_params

from envhost.errors import EnvhostError
from envhost_store.ordering import CURSOR_PATTERN

PRINTABLE = r"^[^\x00-\x1f]*$"

Word = Annotated[str | None, Query(max_length=128, pattern=PRINTABLE)]
Id = Annotated[str | None, Query(pattern="^([0-9a-f]{32})?$")]
EpisodeCursor = Annotated[str | None, Query(pattern=CURSOR_PATTERN)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Score = Annotated[float | None, Query(allow_inf_nan=False)]
StepNumber = Annotated[int | None, Query(ge=0, lt=2**53)]
Seed = StepNumber

_REPEATABLE = {"label", "status"}


async def check_names(request: Request) -> None:
    """Under `/v1`, a parameter that would be ignored is refused, so that a misspelt filter never gives a wrong answer.

    Other routes stay lenient, as does a GET that takes no parameter: browsers, probes and proxies add their own.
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
            raise EnvhostError("invalid", f"{name}: it was given several values, and takes one")
