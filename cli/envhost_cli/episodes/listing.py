"""Pages through the episodes that match a query."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from envhost.client.address import find_address
from envhost.client.asynchronous import DEADLINE_S, TIMEOUT_S
from envhost.client.transport import Transport, route
from envhost_cli.options import FIRST_CONTACT_S


@contextlib.asynccontextmanager
async def connected(url: str | None) -> AsyncIterator[Transport]:
    """Yield a transport. The first request fails quickly if the address is wrong, and later ones wait out outages."""
    address = find_address(url, None)
    first, transport = Transport(address, TIMEOUT_S, FIRST_CONTACT_S), Transport(address, TIMEOUT_S, DEADLINE_S)
    try:
        await first.request("GET", route("envs"))
        yield transport
    finally:
        await first.close()
        await transport.close()


async def pages(transport: Transport, query: dict[str, Any]) -> AsyncIterator[list[dict[str, Any]]]:
    query = query | {"limit": 1000}
    while True:
        page = await transport.request("GET", route("episodes"), query=query)
        yield page["episodes"]
        if not page["next_cursor"]:
            return
        query["cursor"] = page["next_cursor"]
