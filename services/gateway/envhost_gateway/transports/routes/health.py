"""The health checks."""

from fastapi import APIRouter, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import error_reply, gateway_of, reply
from envhost_store.archive.inspection import DAMAGE_REMEDY

router = APIRouter(tags=["health"])


@router.get("/livez", **documented())
async def livez() -> Response:
    """200 while the process runs."""
    return reply({"status": "alive"})


@router.get("/readyz", **documented())
async def readyz(request: Request) -> Response:
    """200 while Redis answers too. Steps go on without the archive, so that does not count."""
    return _health_reply(await _redis_if_silent(request))


@router.get("/health", **documented())
async def health(request: Request) -> Response:
    """200 while Redis and every environment answer and the archive is not damaged; else 503, naming what is wrong."""
    gateway = gateway_of(request)
    silent = await _redis_if_silent(request) + gateway.backends.replicas.silent()
    if "redis" not in silent:
        silent += await gateway.backends.starting()
    return _health_reply(silent, is_damaged=bool(await gateway.archive.damage()))


async def _redis_if_silent(request: Request) -> list[str]:
    return [] if await gateway_of(request).journal.connection.answers() else ["redis"]


def _health_reply(silent: list[str], is_damaged: bool = False) -> Response:
    down, causes = list(silent), [f"no answer from {', '.join(silent)}"] if silent else []
    if is_damaged:
        down.append("archive")
        causes.append(f"the archive is damaged, and {DAMAGE_REMEDY}")
    if not down:
        return reply({"status": "healthy"})
    return error_reply(EnvhostError("unavailable", "; ".join(causes), 1), status="unhealthy", down=down)
