"""The health checks."""

from fastapi import APIRouter, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import error_reply, gateway_of, reply
from envhost_store.archive.inspection import DAMAGE_REMEDY

router = APIRouter(tags=["health"])


@router.get("/livez", **documented())
async def livez() -> Response:
    """Check that the gateway is running.

    Returns 200 as long as the process runs. Use it as a liveness probe.
    """
    return reply({"status": "alive"})


@router.get("/readyz", **documented())
async def readyz(request: Request) -> Response:
    """Check that the gateway is ready.

    Returns 200 if Redis answers, and 503 otherwise. The archive is not checked, because steps work without it. Use it
    as a readiness probe.
    """
    return _health_reply(await _redis_if_silent(request))


@router.get("/health", **documented())
async def health(request: Request) -> Response:
    """Check the whole service.

    Returns 200 if Redis and every environment answer and the archive is not damaged. Otherwise it returns 503, and
    `down` lists the parts that are not working.
    """
    gateway = gateway_of(request)
    silent = await _redis_if_silent(request) + gateway.backends.replicas.unresponsive()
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
