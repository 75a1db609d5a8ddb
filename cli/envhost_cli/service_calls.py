"""Sends one request to a running service, from a command that has no event loop."""

import asyncio
from typing import Any

from envhost_cli.options import FIRST_CONTACT_S

_ADDING_S = 1000.0


def call_service(gateway: str | None, method: str, *path: str, body: Any = None) -> Any:
    from envhost.client.address import find_address
    from envhost.client.transport import Transport, route

    async def call(method: str, path: str, body: Any, patience_s: float) -> Any:
        transport = Transport(find_address(gateway, None), patience_s, patience_s)
        try:
            return await transport.request(method, path, body)
        finally:
            await transport.close()

    if body is not None:  # Adding an environment may take minutes, so first check that the address is right.
        asyncio.run(call("GET", route("me"), None, FIRST_CONTACT_S))
    return asyncio.run(call(method, route(*path), body, FIRST_CONTACT_S if body is None else _ADDING_S))
