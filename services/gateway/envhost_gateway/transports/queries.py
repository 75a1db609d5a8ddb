"""Query parameters: the types that routes share, and the refusal of unknown names. An empty text counts as none."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from fastapi import Query, Request
from fastapi.dependencies.utils import get_flat_params

from envhost.errors import EnvhostError

PRINTABLE = r"^[^\x00-\x1f]*$"

Word = Annotated[str | None, Query(max_length=128, pattern=PRINTABLE)]
Id = Annotated[str | None, Query(pattern="^([0-9a-f]{32})?$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Score = Annotated[float | None, Query(allow_inf_nan=False)]
StepNumber = Annotated[int | None, Query(ge=0, lt=2**53)]
Seed = StepNumber


async def check_names(request: Request) -> None:
    """A route under `/v1` takes only the parameters that it declares, so a misspelt filter is never ignored.

    Other routes stay lenient: browsers, probes and scrapers add parameters of their own.
    """
    if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
        declared = (each.alias for each in get_flat_params(request.scope["route"].dependant))
        refuse_unknown(request.query_params, [name for name in declared if name not in request.path_params])


def refuse_unknown(names: Iterable[str], known: Sequence[str] = ()) -> None:
    if unknown := [repr(name[:100]) for name in names if name not in known]:
        takes = ", ".join(known) or "none"
        raise EnvhostError("invalid", f"unknown query parameter {', '.join(unknown[:10])}; this route takes {takes}")
