"""Reads targets, and looks up the addresses behind the name of a replica or a sandbox service.

The name of a container that is down can take many seconds to fail. uvloop runs only two look-ups at once, and aiohttp's
connections queue behind them, so here each name gets a thread of its own.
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
    """Read `HOST:PORT` and `unix:PATH`, with commas between, or raise `ValueError`."""
    targets = [each.strip() for each in listed.split(",") if each.strip()]
    for target in targets:
        host, _, port = target.rpartition(":")
        if not (target.startswith("unix:/") or (host and "/" not in host and port.isdecimal() and int(port) < 65536)):
            raise ValueError(f"{target!r} is neither HOST:PORT nor unix:/PATH")
    return targets


async def resolve(place: str) -> list[tuple[str, int]]:
    """The addresses of `HOST:PORT`, or none if that fails. IPv6 addresses count only if there are no others."""
    if (found := _under_way.get(place)) is None:
        found = _under_way[place] = Future()
        found.set_running_or_notify_cancel()  # So that one caller who leaves does not cancel it for the others.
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
