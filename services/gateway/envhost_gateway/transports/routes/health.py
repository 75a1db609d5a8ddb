"""The health checks."""

from fastapi import APIRouter, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import error_reply, gateway_of, reply

router = APIRouter(tags=["health"])


@router.get("/livez", **documented())
async def livez() -> Response:
    """200 while the process runs."""
    return reply({"status": "alive"})


@router.get("/readyz", **documented())
async def readyz(request: Request) -> Response:
    """200 while Redis answers too."""
    return _health_reply(await _stores_down(request))


@router.get("/health", **documented())
async def health(request: Request) -> Response:
    """200 while Redis and every environment answer; else 503, naming what does not."""
    return _health_reply(await _stores_down(request) + gateway_of(request).backends.replicas.silent())


async def _stores_down(request: Request) -> list[str]:
    return [] if await gateway_of(request).journal.connection.answers() else ["redis"]


def _health_reply(down: list[str]) -> Response:
    if not down:
        return reply({"status": "healthy"})
    error = EnvhostError("unavailable", f"no answer from {', '.join(down)}", 1)
    return error_reply(error, status="unhealthy", down=down)
