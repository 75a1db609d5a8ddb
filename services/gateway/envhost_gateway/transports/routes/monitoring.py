"""`/v1/overview` for the dashboard, and `/metrics` for Prometheus. Neither reveals who owns a session."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.gateway import Gateway
from envhost_gateway.monitoring.overview import Overview, overview
from envhost_gateway.monitoring.reports import KEEP_S, REPORT_EVERY_S
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import gateway_of, reply

router = APIRouter(tags=["monitoring"])


@router.get("/v1/overview", **documented(result=Overview))
async def read_overview(
    request: Request,
    window_s: Annotated[
        int, Query(ge=REPORT_EVERY_S, le=KEEP_S, description="The number of recent seconds that the figures cover.")
    ] = 300,
) -> Response:
    """Read the service's overview.

    Returns the current problems, and the recent figures of all gateways together. A service in `public` mode refuses
    this route.
    """
    gateway = _monitored(request)
    state = await gateway.monitor.state()
    return reply(overview(state, gateway.monitor.trends, gateway.backends, window_s, time.time()))


@router.get("/metrics", response_class=Response, **documented())
async def metrics(request: Request) -> Response:
    """Read the Prometheus metrics.

    Returns the metrics in Prometheus's text format. Each gateway has its own counters, so scrape every gateway. A
    service in `public` mode refuses this route.
    """
    gateway = _monitored(request)
    state = await gateway.monitor.state()
    from envhost_gateway.monitoring import exposition  # Imported lazily, because most gateways are never scraped.

    snapshot = exposition.Snapshot(gateway.core.meters, gateway.backends, gateway.sockets, state)
    return Response(await asyncio.to_thread(snapshot.text), media_type=exposition.CONTENT_TYPE)


def _monitored(request: Request) -> Gateway:
    gateway = gateway_of(request)
    if gateway.settings.access == "public":
        raise EnvhostError("forbidden", "a public service shows no figures; run it with ENVHOST_ACCESS=keys for them")
    return gateway
