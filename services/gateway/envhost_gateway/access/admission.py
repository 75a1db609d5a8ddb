"""Authenticates callers. Every HTTP request and every WebSocket handshake passes through `Access.admit`."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from envhost.addresses import is_loopback
from envhost.errors import EnvhostError
from envhost_gateway.access.caller import LOCAL, Caller
from envhost_gateway.access.keyring import Keyring
from envhost_gateway.access.visitors import Visitors
from envhost_gateway.settings import Settings
from envhost_store.archive import AsyncArchive
from envhost_store.journal.quotas import Quotas

_NEEDS_NO_KEY = re.compile(r"/livez|/readyz|(/envs/[^/]+)?/health|/|/docs|/ui/.*")
"""The paths that need no key: the health checks, and the dashboard's pages and files, which contain no data."""


class Access:
    def __init__(self, settings: Settings, archive: AsyncArchive, quotas: Quotas) -> None:
        self.keyring = Keyring(archive, quotas)
        self._mode = settings.access
        self._visitors = Visitors(settings, quotas, archive)
        self._hosts = _listed(settings.allowed_hosts)
        self.origins = _listed(settings.allowed_origins)

    async def admit(self, path: str, headers: Mapping[str, str], address: str) -> Caller:
        """Identify the caller of a request.

        Args:
            path: The request's path.
            headers: The request's headers, with lower-case names.
            address: The IP address of the TCP peer.

        Raises:
            EnvhostError: `forbidden` if the origin or the host is not allowed, or `unauthenticated` if a valid key is
                required and missing.
        """
        host = headers.get("host", "").lower()
        self._check_origin(headers.get("origin"), host)
        if self._mode == "public":
            return self._visitors.visitor(address, headers.get("x-forwarded-for", ""))
        if self._mode == "keys" and _NEEDS_NO_KEY.fullmatch(path):
            return self._visitors.visitor("", "")
        if self._mode == "keys":
            return await self.keyring.holder(headers.get("authorization"))
        name = _part_of(f"//{host}", "hostname")
        if not is_loopback(name) and name not in self._hosts:
            raise EnvhostError(
                "forbidden",
                f"Host {host[:100]!r} is not a loopback name; use 127.0.0.1, or run with ENVHOST_ACCESS=keys. "
                "If a private proxy is in front, such as a notebook's, list its name in ENVHOST_ALLOWED_HOSTS",
            )
        return LOCAL

    def _check_origin(self, origin: str | None, host: str) -> None:
        if origin is None or origin.lower() in self.origins or (host and _part_of(origin.lower(), "netloc") == host):
            return
        message = f"pages from {origin[:100]!r} may not call this service; ENVHOST_ALLOWED_ORIGINS lists those that may"
        raise EnvhostError("forbidden", message)


def _listed(text: str) -> set[str]:
    return {item.strip().lower().rstrip("/") for item in text.split(",") if item.strip()}


def _part_of(url: str, part: str) -> str:
    try:
        parts = urlsplit(url)
        return "" if "@" in parts.netloc else getattr(parts, part) or ""
    except ValueError:
        return ""
