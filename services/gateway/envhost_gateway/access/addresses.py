"""Identifies the visitors of a public service by their IP addresses, even behind a reverse proxy."""

import logging
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

log = logging.getLogger(__name__)

_IPV6_PREFIX = 64
"""An IPv6 subscriber usually controls a whole /64 network, so that network counts as one address."""


class Addresses:
    def __init__(self, trusted_proxies: Sequence[IPv4Network | IPv6Network]) -> None:
        self._proxies = trusted_proxies
        self._has_warned = False

    def of_visitor(self, peer: str, forwarded_for: str) -> str:
        """Return the IPv4 address or the IPv6 network whose quota a request uses.

        Each proxy appends the address of its own peer to `X-Forwarded-For`, after whatever the client put there. The
        header is therefore read from right to left, and an entry is accepted only if a trusted proxy added it.
        """
        address, hops = _parse(peer), forwarded_for.split(",") if forwarded_for else []
        if hops and address and address.is_private and not self._is_proxy(address):
            self._warn_of_proxy(address)
        while hops and address and self._is_proxy(address):
            address = _parse(hops.pop().strip())
        if isinstance(address, IPv6Address):
            return str(IPv6Network((int(address), _IPV6_PREFIX), strict=False))
        return str(address or "unknown")

    def _is_proxy(self, address: IPv4Address | IPv6Address) -> bool:
        return any(address in network for network in self._proxies)

    def _warn_of_proxy(self, address: IPv4Address | IPv6Address) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s sends X-Forwarded-For, which is ignored, so all visitors behind it count as one; "
                "if it is your proxy, list it in ENVHOST_TRUSTED_PROXIES",
                address,
            )


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    """Parse an address, or return None if it is invalid.

    Some proxies include a port, as in `192.0.2.1:4711` and `[2001:db8::1]:4711`.
    """
    try:
        has_port = text.startswith("[") or text.count(":") == 1
        address = ip_address(urlsplit(f"//{text}").hostname or "" if has_port else text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
