"""Parses the addresses of replicas and sandbox services, and resolves their host names.

A DNS lookup for a container that is down can take many seconds to fail. uvloop runs only two lookups at once, and
aiohttp's connections would queue behind them, so this module resolves each name on its own thread.
"""

import asyncio
import ipaddress
import socket
import threading
from concurrent.futures import Future

_under_way: dict[str, Future[list[tuple[str, int]]]] = {}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def parse_targets(listed: str) -> list[str]:
    """Parse a comma-separated list of `HOST:PORT` and `unix:PATH` targets. Raises `ValueError` if one is invalid."""
    targets = [each.strip() for each in listed.split(",") if each.strip()]
    for target in targets:
        host, _, port = target.rpartition(":")
        if not (target.startswith("unix:/") or (host and "/" not in host and port.isdecimal() and int(port) < 65536)):
            raise ValueError(f"{target!r} is neither HOST:PORT nor unix:/PATH")
    return targets


async def resolve(place: str) -> list[tuple[str, int]]:
    """Resolve `HOST:PORT` to its IPv4 addresses, or to its IPv6 addresses if it has no others.

    Returns an empty list if the lookup fails.
    """
    if (found := _under_way.get(place)) is None:
        found = _under_way[place] = Future()
        # This stops a cancelled caller from cancelling the lookup for the other callers.
        found.set_running_or_notify_cancel()
        threading.Thread(target=_look_up, args=(place, found), daemon=True).start()
    return await asyncio.wrap_future(found)


def _look_up(place: str, result: Future[list[tuple[str, int]]]) -> None:
    host, _, port = place.rpartition(":")
    try:
        found = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)
    except (OSError, ValueError, OverflowError):
        found = []
    family = socket.AF_INET if any(entry[0] == socket.AF_INET for entry in found) else socket.AF_INET6
    _under_way.pop(place, None)
    result.set_result([(str(entry[4][0]), int(port)) for entry in found if entry[0] == family])
